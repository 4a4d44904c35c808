//! `labgate stop`: every instrument to its safe state.

use clap::Args;
use serde_json::json;

use super::{Exit, Global, output};
use crate::bench;
use crate::gate::Latch;

#[derive(Args)]
#[command(after_help = examples!["labgate stop", "labgate stop psu"])]
pub struct Stop {
    /// Stop only the instrument with this alias
    pub instrument: Option<String>,
}

pub async fn run(global: &Global, Stop { instrument }: Stop) -> Result<(), Exit> {
    let home = global.home()?;
    if instrument.is_none() {
        // Before anything is loaded. If it fails, the stop itself tries again and says so.
        home.clone().with_demo().for_each(|home| _ = Latch::new(&home.root).set(None));
    }
    let found = bench::salvage(&home, global.config.as_deref(), global.plugins.as_deref(), instrument.as_deref()).await;
    let targets = found.map_err(Exit::Usage)?;
    let instruments = targets.instruments.clone();
    let stopped = bench::emergency_stop(&Latch::new(&home.root), &global.scribe(&home), targets).await;
    futures::future::join_all(instruments.iter().map(|instrument| instrument.disconnect())).await;
    if global.json {
        output::json(&stopped)?;
    } else {
        let rows = stopped.instruments.iter().map(|bench::StopEntry { instrument, report }| {
            let read_back = report.read_back.iter().map(|it| format!("{} {} {}", it.channel, it.quantity, it.value));
            let detail = report.error.clone().unwrap_or_else(|| read_back.collect::<Vec<_>>().join(", "));
            [instrument.clone(), json!(report.status).as_str().unwrap_or_default().into(), detail]
        });
        output::table(["INSTRUMENT", "STATUS", "DETAIL"], rows);
        stopped.witness_error.iter().for_each(|why| output::line(&format!("The stop is not in the ledger: {why}")));
        output::line(stopped.latch_error.as_deref().unwrap_or("Changes are refused until `labgate reset`."));
    }
    if stopped.ok && stopped.latch_error.is_none() { Ok(()) } else { Err(Exit::Reported) }
}
