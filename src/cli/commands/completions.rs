//! `gpufleet completions`: a script that teaches a shell the commands and flags.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  source <(gpufleet completions bash)                                  In ~/.bashrc
  source <(gpufleet completions zsh)                                   In ~/.zshrc, after compinit
  gpufleet completions fish > ~/.config/fish/completions/gpufleet.fish";

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The shell that will read it
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    // The generator panics when it cannot write, so it is not given the pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut super::Cli::command(), "gpufleet", &mut script);
    std::io::Write::write_all(&mut std::io::stdout(), &script)?;
    Ok(ExitCode::SUCCESS)
}
