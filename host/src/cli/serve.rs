//! `labgate serve`: the MCP server on stdio.

use clap::Args;

use super::{Exit, Global};
use crate::demo::Demo;
use crate::mcp;

#[derive(Args)]
pub struct Serve {
    /// Start the simulated bench and serve that, with a ledger of its own
    #[arg(long, conflicts_with = "config")]
    demo: bool,
}

pub async fn run(global: &Global, serve: Serve) -> Result<(), Exit> {
    let (bench, _simulators) = if serve.demo {
        let mut home = global.home()?;
        home.move_to(home.root.join("demo"));
        let demo = Demo::start(home, global.switches()?, global.plugins.as_deref()).await.map_err(Exit::Usage)?;
        (demo.bench.clone(), Some(demo))
    } else {
        (global.bench().await?, None)
    };
    let served = mcp::serve(bench.clone(), tokio::io::stdin(), tokio::io::stdout()).await;
    bench.close().await;
    Ok(served?)
}
