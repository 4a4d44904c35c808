//! The command line: one file per subcommand.

mod approve;
mod call;
mod check;
mod demo;
mod doctor;
mod import;
mod init;
mod input;
mod output;
mod plugin;
mod serve;
mod signals;
mod sim;
mod stop;
mod trust;
mod witness;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::bench::Bench;
use crate::config::Config;
use crate::home::Home;
use crate::switches::Switches;

const EXAMPLES: &str = "Examples:
  labgate demo                            try it with no instrument
  labgate init tcp://192.168.1.20:5555    describe a real one
  labgate call supply_get_state           one tool call from the shell
  labgate stop                            everything off, now";

/// An MCP server for lab instruments, with sandboxed safety rules and a witness ledger.
#[derive(Parser)]
#[command(name = "labgate", version, after_help = EXAMPLES)]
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

impl Global {
    fn home(&self) -> Result<Home, Exit> {
        Home::from_env().map_err(Exit::Usage)
    }

    fn switches(&self) -> Result<Switches, Exit> {
        Switches::from_env().map_err(Exit::Usage)
    }

    /// The operator's bench.
    async fn bench(&self) -> Result<Arc<Bench>, Exit> {
        self.bench_with(self.switches()?).await
    }

    async fn bench_with(&self, switches: Switches) -> Result<Arc<Bench>, Exit> {
        let home = self.home()?;
        let mut config = Config::load(self.config.as_deref(), &home.root.join("labgate.toml")).map_err(Exit::Usage)?;
        crate::compat::add_scope(&mut config).map_err(Exit::Usage)?;
        Bench::open(home, config, switches, self.plugins.as_deref()).await.map_err(Exit::Usage)
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run the MCP server on stdio
    Serve(serve::Serve),
    /// Take a short tour of the simulated bench
    Demo,
    /// Identify instruments, add them to the configuration, and print the MCP client's snippet
    Init(init::Init),
    /// Check the configuration, the plugins, the ledger and each instrument
    Doctor,
    /// Make one tool call, through the same gate as an agent's
    Call(call::Call),
    /// Give the rules' verdicts on SCPI text, with no connection
    Check(check::Check),
    /// Check, store and witness measurements made by other software
    Import(import::Import),
    /// Take every instrument to its safe state, and refuse changes until `labgate reset`
    Stop(stop::Stop),
    /// Allow changes again after a stop
    Reset,
    /// Answer a plan that needs a person's approval
    Approve(approve::Approve),
    /// Run simulated instruments on loopback
    Sim(sim::Sim),
    /// Show an OPC UA server's certificate, and trust it
    Trust(trust::Trust),
    /// Write, test, install and inspect plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Read and check the witness ledger
    Witness(witness::Witness),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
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
    // Only labgate's own messages: the libraries log whole requests, passwords and all.
    let own = Targets::new().with_target("labgate", tracing::Level::INFO);
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).finish().with(own).init();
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
            Command::Serve(serve) => serve::run(&global, serve).await,
            Command::Demo => demo::run(&global).await,
            Command::Init(init) => init::run(&global, init).await,
            Command::Doctor => doctor::run(&global).await,
            Command::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "labgate", &mut std::io::stdout());
                Ok(())
            }
            Command::Call(call) => call::run(&global, call).await,
            Command::Stop(stop) => stop::stop(&global, stop).await,
            Command::Reset => stop::reset(&global).await,
            Command::Approve(approve) => approve::run(&global, approve).await,
            Command::Check(check) => check::run(&global, check).await,
            Command::Import(import) => import::run(&global, import).await,
            Command::Sim(sim) => sim::run(&global, sim).await,
            Command::Trust(trust) => trust::run(&global, trust).await,
            Command::Plugin(command) => plugin::run(&global, command).await,
            Command::Witness(command) => witness::run(&global, command).await,
        }
    });
    // A blocked read of stdin would hold up an ordinary shutdown for ever.
    runtime.shutdown_background();
    result
}
