//! The `emergency_stop` tool.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::bench::safe::Status;
use crate::bench::stop::{self, Targets};
use crate::bench::{Call, Reply, Tool};
use crate::plan::Failure;
use crate::plugin::manifest::ToolKind;

pub fn tool() -> Tool {
    let description = "Take every instrument to its safe state now (outputs off, runs and controllers stopped) and \
        read that back. It always works, whatever the rules say. All changes are then refused until the operator runs \
        `labgate reset`, so use the ordinary tools for an ordinary switch-off.";
    Tool::host("emergency_stop", ToolKind::Read, description, emergency_stop).drastic()
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    /// Stop only the instrument with this alias.
    instrument: Option<String>,
}

async fn emergency_stop(call: Arc<Call>, Which { instrument }: Which) -> Result<Reply, Failure> {
    let bench = &call.bench;
    let targets = match instrument {
        Some(alias) => {
            let instrument = bench.instrument(&alias).await.map_err(|failure| failure.about("nothing was stopped"))?;
            Targets { instruments: vec![instrument], ..Targets::default() }
        }
        None => {
            // Before any name is looked up. If it fails, the stop itself tries again and says so.
            let _ = bench.latch.set(None);
            bench.everything().await
        }
    };
    let stopped = stop::emergency_stop(&bench.latch, &call.scribe(), targets).await;
    let unconfirmed = stopped.instruments.iter().filter(|entry| entry.report.status == Status::Unconfirmed);
    let unconfirmed: Vec<&str> = unconfirmed.map(|entry| &entry.instrument[..]).collect();
    let reply = Reply::of(&stopped)?.with("latched", true);
    if stopped.ok {
        return Ok(reply);
    }
    let message = format!("not confirmed as safe: {}. Tell the user to check by hand, now", unconfirmed.join(", "));
    Err(Failure { message, detail: reply.json })
}
