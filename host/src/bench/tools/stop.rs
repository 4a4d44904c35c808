//! The `emergency_stop` tool. No argument keeps it from stopping.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::bench::stop::{self, Targets};
use crate::bench::{Call, Reply, Tool};
use crate::plugin::manifest::ToolKind;
use labgate_model::Failure;

pub fn tool() -> Tool {
    let description = "Take every instrument to its safe state now (outputs off, runs and controllers stopped) and \
        read that back. It always works, whatever the rules say. All changes are then refused until the operator runs \
        `labgate reset`, so use the ordinary tools for an ordinary switch-off.";
    Tool::host("emergency_stop", ToolKind::Read, description, emergency_stop).drastic().taking_anything()
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    /// Stop only the instrument with this alias.
    #[schemars(with = "Option<String>")]
    #[serde(default)]
    instrument: Option<Value>,
}

async fn emergency_stop(call: Arc<Call>, Which { instrument }: Which) -> Result<Reply, Failure> {
    let bench = &call.bench;
    let mut ignored = stop::ignored_arguments(&call.arguments);
    let named = match instrument.as_ref().and_then(Value::as_str) {
        Some(alias) => bench.instrument(alias).await.ok(),
        None => None,
    };
    let targets = match named {
        Some(instrument) => Targets { instruments: vec![instrument], wiring: bench.wiring(), ..Targets::default() },
        None => {
            ignored.extend(instrument.map(|name| stop::ignored_name(name.as_str())));
            // Before any name is looked up. If it fails, the stop itself tries again and says so.
            let _ = bench.latch.set(None);
            bench.everything().await
        }
    };
    let stopped = stop::emergency_stop(&bench.latch, &call.scribe(), Targets { ignored, ..targets }).await;
    let mut reply = Reply::of(&stopped)?;
    reply.json.remove("error");
    match stopped.error {
        None => Ok(reply),
        Some(message) => Err(Failure { message, detail: reply.json }),
    }
}
