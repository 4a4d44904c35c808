//! The command line: one file per subcommand.

/// The end of a command's help. A test parses each.
macro_rules! examples {
    ($($line:literal),+ $(,)?) => {
        concat!("Examples:" $(, "\n  ", $line)+)
    };
}

mod approve;
mod call;
mod check;
mod demo;
mod doctor;
mod import;
mod init;
mod output;
mod plugin;
mod reset;
mod serve;
mod signals;
mod sim;
mod stop;
#[cfg(test)]
mod tests;
mod trust;
mod witness;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::bench::{Bench, Scribe};
use crate::config::{Config, LastInForce};
use crate::demo::Simulators;
use crate::home::Home;
use crate::switches::Switches;

const EXAMPLES: &str = examples![
    "labgate demo                            # try it with no instrument",
    "labgate init tcp://192.168.1.20:5555    # describe a real one",
    "labgate stop                            # everything off, now",
];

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
    /// With these, the home and the bench are the demo's.
    #[arg(skip)]
    demo: Option<Simulators>,
}

impl Global {
    fn on(&self, demo: Option<Simulators>) -> Self {
        let served = demo.as_ref().map(|simulators| &simulators.rule_files);
        let config = self.config.clone().or_else(|| served?.config.clone());
        let plugins = self.plugins.clone().or_else(|| served?.plugins.clone());
        Self { config, plugins, json: self.json, demo }
    }

    /// For a command that takes `--demo`.
    async fn on_demo_if(&self, demo: bool) -> Result<Self, Exit> {
        Ok(self.on(if demo { Some(Simulators::for_command(&self.home()?.demo()).await?) } else { None }))
    }

    fn home(&self) -> Result<Home, Exit> {
        let home = Home::from_env().map_err(Exit::Usage)?;
        Ok(if self.demo.is_some() { home.demo() } else { home })
    }

    fn config(&self, home: &Home) -> anyhow::Result<Config> {
        if let Some(simulators) = &self.demo {
            return simulators.config(self.config.as_deref(), home);
        }
        let mut config = Config::load(self.config.as_deref(), &home.config_file())?;
        crate::compat::add_scope(&mut config)?;
        Ok(config)
    }

    fn switches(&self) -> Result<Switches, Exit> {
        Switches::from_env().map_err(Exit::Usage)
    }

    /// The operator's bench.
    async fn bench(&self) -> Result<Arc<Bench>, Exit> {
        self.bench_with(self.switches()?).await
    }

    async fn bench_with(&self, switches: Switches) -> Result<Arc<Bench>, Exit> {
        let bench = self.open(switches).await?;
        LastInForce::of(&bench.home.root, &bench.config.source).update();
        Ok(bench)
    }

    /// For a command that only looks, and so puts no configuration in force.
    async fn bench_to_inspect(&self) -> Result<Arc<Bench>, Exit> {
        self.open(self.switches()?).await
    }

    async fn open(&self, switches: Switches) -> Result<Arc<Bench>, Exit> {
        let home = self.home()?;
        let config = self.config(&home).map_err(Exit::Usage)?;
        let bench = Bench::open(home, config, switches, self.plugins.as_deref()).await.map_err(Exit::Usage)?;
        LastInForce::of(&bench.home.root, &bench.config.source).check().map_err(Exit::Usage)?;
        Ok(bench)
    }

    fn scribe(&self, home: &Home) -> Scribe {
        Scribe::of_cli(home, self.config.as_deref())
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run the MCP server on stdio
    Serve(serve::Serve),
    /// Take a short tour of the simulated bench
    #[command(after_help = examples!["labgate demo"])]
    Demo,
    /// Identify instruments, add them to the configuration, and print the MCP client's snippet
    Init(init::Init),
    /// Check the configuration, the plugins, the ledger and each instrument
    #[command(after_help = examples!["labgate doctor", "labgate doctor --config bench.toml --json"])]
    Doctor {
        /// Check the simulated bench
        #[arg(long)]
        demo: bool,
    },
    /// Make one tool call, through the same gate as an agent's
    Call(call::Call),
    /// Give the rules' verdicts on SCPI text, with no connection
    Check(check::Check),
    /// Check, store and witness measurements made by other software
    Import(import::Import),
    /// Take every instrument to its safe state, and refuse changes until `labgate reset`
    Stop(stop::Stop),
    /// Allow changes again after a stop
    #[command(after_help = examples!["labgate reset"])]
    Reset,
    /// Answer a plan that needs a person's approval
    Approve(approve::Approve),
    /// Run simulated instruments on loopback
    Sim(sim::Sim),
    /// Show an OPC UA server's certificate, and trust it
    Trust(trust::Trust),
    /// Write, test, install and inspect plugins
    Plugin(plugin::Plugins),
    /// Read and check the witness ledger
    Witness(witness::Witness),
    /// Print a completion script for a shell
    #[command(after_help = examples!["labgate completions bash > ~/.local/share/bash-completion/completions/labgate"])]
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
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        match stop::Stop::of_mistyped(std::env::args_os().skip(1)).filter(|_| error.use_stderr()) {
            Some((global, stop)) => Cli { global, command: Command::Stop(stop) },
            None => error.exit(),
        }
    });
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
            Command::Doctor { demo } => doctor::run(&global.on_demo_if(demo).await?).await,
            Command::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "labgate", &mut std::io::stdout());
                Ok(())
            }
            Command::Call(call) => call::run(&global, call).await,
            Command::Stop(stop) => stop::run(&global, stop).await,
            Command::Reset => reset::run(&global).await,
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
