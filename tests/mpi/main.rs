//! Training under a real `mpirun`, on this machine alone: `make test-mpi`.

mod checkpoints;
mod failures;
mod job;
mod matching;
#[path = "../../benches/mpi/mpirun.rs"]
mod mpirun;
mod problem;
