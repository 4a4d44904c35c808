//! `labgate serve`: the MCP server on stdio.

use clap::Args;

use super::signals::told_to_end;
use super::{Exit, Global};
use crate::demo::Demo;
use crate::mcp;
use crate::switches::Switches;

#[derive(Args)]
pub struct Serve {
    /// Start the simulated bench and serve that, with a ledger of its own
    #[arg(long, conflicts_with = "config")]
    demo: bool,
    /// Hide and refuse every changing tool; emergency_stop stays
    #[arg(long)]
    read_only: bool,
}

pub async fn run(global: &Global, Serve { demo, read_only }: Serve) -> Result<(), Exit> {
    let switches = Switches { read_only, ..global.switches()? };
    let (bench, _simulators) = if demo {
        let demo =
            Demo::start(global.home()?.demo(), switches, global.plugins.as_deref()).await.map_err(Exit::Usage)?;
        (demo.bench.clone(), Some(demo))
    } else {
        (global.bench_with(switches).await?, None)
    };
    let ended = told_to_end()?;
    let session = async {
        tokio::select! {
            served = mcp::serve(bench.clone(), tokio::io::stdin(), tokio::io::stdout()) => served,
            () = ended => Ok(()),
        }
    };
    Ok(bench.attend(session).await?)
}
