//! `labgate serve`: the MCP server on stdio.

use clap::Args;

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

/// Clients send SIGTERM soon after they close stdin, and some send only that.
#[cfg(unix)]
fn told_to_end() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hang_up.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn told_to_end() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
