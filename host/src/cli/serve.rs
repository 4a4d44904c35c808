//! `labgate serve`: the MCP server on stdio.

use clap::Args;

use super::signals::told_to_end;
use super::{Exit, Global};
use crate::demo::{RuleFiles, Simulators};
use crate::mcp;
use crate::switches::Switches;

#[derive(Args)]
#[command(after_help = examples![
    "labgate serve --read-only --config bench.toml",
    "labgate serve --tools 'supply_*,sweep*'",
    "labgate serve --demo --config limits.toml",
])]
pub struct Serve {
    /// Start the simulated bench and serve that, with a ledger, rules and plugins of its own
    #[arg(long)]
    demo: bool,
    /// Hide and refuse every changing tool; emergency_stop stays
    #[arg(long)]
    read_only: bool,
    /// Offer only these tools, and emergency_stop; `*` stands for any text
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tools: Vec<String>,
}

pub async fn run(global: &Global, Serve { demo, read_only, tools }: Serve) -> Result<(), Exit> {
    let switches = Switches { read_only, tools, ..global.switches()? };
    let rule_files = RuleFiles { config: global.config.clone(), plugins: global.plugins.clone() };
    let simulators = if demo { Some(Simulators::for_server(&global.home()?.demo(), rule_files).await?) } else { None };
    let global = global.on(simulators);
    let bench = global.bench_with(switches).await?;
    let ended = told_to_end()?;
    let session = async {
        tokio::select! {
            served = mcp::serve(bench.clone(), tokio::io::stdin(), tokio::io::stdout()) => served,
            () = ended => Ok(()),
        }
    };
    Ok(bench.attend(session).await?)
}
