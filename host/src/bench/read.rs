//! Calls that change nothing: free of the rules, and able to work without a ledger.

use std::sync::Arc;

use serde_json::json;

use super::{Call, Instrument, Reply, Session};
use crate::plan::{Action, Failure};
use crate::plugin::Prepared;
use crate::plugin::manifest::ToolKind;
use crate::witness::Phase;

/// Runs a driver's reading or measuring tool.
pub async fn run(call: &Call, instrument: &Arc<Instrument>) -> Result<Reply, Failure> {
    let session = call.session(instrument).await?;
    let Prepared::Done(json) = call.unless_cancelled(prepare(call, &session)).await? else {
        return Err(instrument.driver.fault(&format!("`{}` only reads, but it proposed a change", call.tool.name)));
    };
    drop(session);
    let reply = call.tool.check_size(call, Reply { json })?;
    Ok(if call.tool.kind == ToolKind::Measure { witness(call, reply).await } else { reply })
}

pub async fn prepare(call: &Call, session: &Arc<Session>) -> Result<Prepared, Failure> {
    let (tool, arguments) = (call.tool.name.clone(), call.own_arguments().to_string());
    let prepared = session.instrument.driver.prepare(session.clone(), tool, arguments).await;
    crate::lock(&call.facts).labels = session.labels();
    session.settle(prepared).await
}

/// Sends raw text that holds only queries and readouts.
pub async fn raw(call: &Call, session: &Session, actions: &[Action]) -> Result<Reply, Failure> {
    crate::lock(&call.facts).needs_no_refusal = true;
    let mut responses = Vec::new();
    for action in actions {
        if let Action::Scpi(command) = action {
            responses.extend(session.read(command).await?.map(|reply| reply.into_text()));
        }
    }
    let commands: Vec<String> = actions.iter().map(Action::to_string).collect();
    let reply = call.tool.check_size(call, Reply::of(json!({"responses": responses, "commands": commands}))?)?;
    Ok(witness(call, reply).await)
}

/// Records a measurement if the ledger can be written, and says so if it cannot.
async fn witness(call: &Call, reply: Reply) -> Reply {
    match call.witness(Phase::Observed, json!({"result": reply.json})).await {
        Ok(receipt) => reply.with("witness_hash", receipt.sha256),
        Err(error) => reply.with("witness_error", error),
    }
}
