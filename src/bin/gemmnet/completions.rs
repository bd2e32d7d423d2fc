//! `gemmnet completions`: a script that completes subcommands and flags in a shell.

use clap::{Args, Command};
use clap_complete::Shell;
use gemmnet::Result;

use crate::io::stdout::Stdout;

#[derive(Args)]
pub struct Options {
    /// The shell that is to read the script
    shell: Shell,
}

pub fn run(options: &Options, mut command: Command) -> Result<()> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    let name = command.get_name().to_owned();
    clap_complete::generate(options.shell, &mut command, name, &mut script);
    let mut out = Stdout::new();
    out.text(String::from_utf8_lossy(&script))?;
    out.show()
}
