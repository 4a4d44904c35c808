//! The command line: one file per subcommand.

mod output;
mod sim;
mod witness;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

/// An MCP server for lab instruments, with sandboxed safety rules and a witness ledger.
#[derive(Parser)]
#[command(name = "labgate", version)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

/// The options that every subcommand takes.
#[derive(Args)]
struct Global {
    /// The configuration [default: labgate.toml in LABGATE_HOME]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The plugin folder [default: plugins/ in LABGATE_HOME]
    #[arg(long, global = true, value_name = "DIR")]
    plugins: Option<PathBuf>,
    /// Print JSON in place of a table
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run simulated instruments on loopback
    Sim(sim::Sim),
    /// Read and check the witness ledger
    #[command(subcommand)]
    Witness(witness::Command),
}

/// Why a command ends with a status other than 0.
enum Exit {
    /// Status 1: refused or failed.
    Failed(anyhow::Error),
    /// Status 1, and the command has already printed why.
    Reported,
    /// Status 2: wrong usage or configuration.
    Usage(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Exit {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Runs the `labgate` command with the arguments of this process.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let (status, error) = match run(cli) {
        Ok(()) => (0, None),
        Err(Exit::Reported) => (1, None),
        Err(Exit::Failed(error)) => (1, Some(error)),
        Err(Exit::Usage(error)) => (2, Some(error)),
    };
    if let Some(error) = error {
        output::complain(&error);
    }
    ExitCode::from(status)
}

fn run(Cli { global, command }: Cli) -> Result<(), Exit> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        match command {
            Command::Sim(sim) => sim::run(&global, sim).await,
            Command::Witness(command) => witness::run(&global, command),
        }
    });
    // A blocked read of stdin would hold up an ordinary shutdown for ever.
    runtime.shutdown_background();
    result
}
