//! `labgate witness`: read and check the ledger.

mod list;
mod verify;

use clap::Subcommand;

use super::{Exit, Global};
use crate::home::Home;
use crate::witness::Ledger;

#[derive(Subcommand)]
pub enum Command {
    /// List the newest records
    List {
        /// How many
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: usize,
    },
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

pub fn run(global: &Global, command: Command) -> Result<(), Exit> {
    let ledger = Ledger::new(Home::from_env().map_err(Exit::Usage)?.witness);
    match command {
        Command::List { limit } => list::list(&ledger, limit, global.json),
        Command::Show { prefix } => list::show(&ledger, &prefix, global.json),
        Command::Verify(options) => verify::verify(global, &ledger, options),
        Command::Checkpoint => verify::checkpoint(global, &ledger),
        Command::Acknowledge { reason } => verify::acknowledge(global, &ledger, &reason),
    }
}
