//! `labgate witness`: read and check the ledger.

mod export;
mod list;
mod replay;
mod verify;

use clap::{Args, Subcommand};

use super::{Exit, Global};
use crate::witness::Ledger;

#[derive(Args)]
pub struct Witness {
    /// Use the ledger of `labgate serve --demo`
    #[arg(long, global = true)]
    demo: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List or search the records, newest first
    List(list::List),
    /// Write records as CSV or JSON Lines, oldest first
    Export(export::Export),
    /// Write one HTML page on a time span, a job or a sample
    Report(export::Selection),
    /// List the verdicts that today's rules, or a candidate, would change
    Replay(replay::Replay),
    /// Print one record and its outcome
    Show {
        /// The start of the record's hash, 4 characters at least
        prefix: String,
    },
    /// Check every record and the chain, and name the first bad line
    Verify(verify::Verify),
    /// Print the ledger's head, signed, to be kept elsewhere
    Checkpoint,
    /// Record damage as known, so that work can go on. Repairs nothing
    Acknowledge {
        /// What happened, for whoever reads the ledger later
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
}

pub async fn run(global: &Global, Witness { demo, command }: Witness) -> Result<(), Exit> {
    let home = if demo { global.home()?.demo() } else { global.home()? };
    let ledger = Ledger::new(home.witness.clone());
    match command {
        Command::List(options) => list::list(&ledger, options, global.json),
        Command::Export(options) => export::export(&ledger, options, global.json),
        Command::Report(options) => export::report(&ledger, options, demo),
        Command::Replay(options) => replay::run(global, home, &ledger, options).await,
        Command::Show { prefix } => list::show(&ledger, &prefix, global.json),
        Command::Verify(options) => verify::verify(global, &ledger, options),
        Command::Checkpoint => verify::checkpoint(global, &ledger),
        Command::Acknowledge { reason } => verify::acknowledge(global, &ledger, &reason),
    }
}
