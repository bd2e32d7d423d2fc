//! `mpirun` for the tests and the bench: on this machine alone, and as root if need be.

use std::path::Path;
use std::process::Command;

/// Only a job that hangs takes this long. `mpirun` then ends it and says so.
const SECONDS_OF_PATIENCE: &str = "300";

/// For ranks that run beside other tests, perhaps in a container with fewer cores than ranks.
pub const CROWDED: &str = "--oversubscribe --bind-to none --mca mpi_yield_when_idle 1 \
                           --mca btl_vader_single_copy_mechanism none";

/// It lacks only the program.
pub fn mpirun(ranks: usize, options: &str, folder: &Path) -> Command {
    let mut command = Command::new("mpirun");
    command
        .args(["--allow-run-as-root", "--timeout", SECONDS_OF_PATIENCE])
        .args(["--host", &format!("localhost:{ranks}"), "-n", &ranks.to_string()])
        .args(options.split_whitespace());
    confine(&mut command, folder);
    command
}

/// Keeps Open MPI to shared memory and loopback, and its files in `folder`, apart from other jobs'.
pub fn confine(command: &mut Command, folder: &Path) {
    command
        .envs([("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,vader")])
        .env("OMPI_MCA_oob_tcp_if_include", "127.0.0.1/8")
        .env("TMPDIR", folder);
}
