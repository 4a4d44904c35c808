//! The tools that tell an agent what is on the bench. They contact no instrument.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use crate::bench::{Call, Instrument, Reply, Tool};
use crate::plan::Failure;
use crate::plugin::manifest::ToolKind::Read;
use crate::schema::Nothing;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::host(
            "list_instruments",
            Read,
            "List the instruments: alias, driver, address, what each is wired to, its tools and, once known, its \
             identity and channels.",
            list_instruments,
        ),
        Tool::host(
            "list_rules",
            Read,
            "List the safety rules that every change must pass, with their limits.",
            list_rules,
        ),
    ]
}

async fn list_instruments(call: Arc<Call>, _: Nothing) -> Result<Reply, Failure> {
    let describe = |instrument: &Arc<Instrument>| {
        let profile = instrument.profile();
        let channels =
            profile.channels.as_ref().map(|all| all.iter().map(|one| &one.name).take(60).collect::<Vec<_>>());
        let quantities = profile.channels.iter().flatten().flat_map(|one| &one.quantities).map(|it| &it.name);
        let quantities: BTreeSet<&String> = quantities.collect();
        let is_listed = |name: &&String| call.bench.tools().any(|tool| tool.name == **name);
        json!({
            "alias": instrument.alias,
            "driver": instrument.config.driver,
            "address": instrument.address.to_string(),
            "description": instrument.config.description,
            "identity": (profile.identity != Default::default()).then_some(&profile.identity),
            "channels": channels,
            "quantities": quantities,
            "tools": instrument.manifest.tools.iter().map(|tool| &tool.name).filter(is_listed).collect::<Vec<_>>(),
        })
    };
    Reply::of(json!({"instruments": call.bench.all_instruments().iter().map(describe).collect::<Vec<_>>()}))
}

async fn list_rules(call: Arc<Call>, _: Nothing) -> Result<Reply, Failure> {
    let unwitnessed = call.reload().await.err().map(|failure| failure.message);
    let rulebook = call.rulebook();
    let rules = rulebook.gate.rules().iter().map(|rule| {
        json!({
            "name": rule.plugin.about.name,
            "version": rule.plugin.about.version,
            "description": rule.plugin.about.description,
            "enforce": rule.enforce,
            "limits": rule.notes,
            "source": rule.plugin.origin.to_string(),
            "sha256": rule.plugin.origin.sha256,
        })
    });
    let mut reply = Reply::of(json!({"rules": rules.collect::<Vec<_>>()}))?;
    if let Some(fault) = unwitnessed.as_ref().or(rulebook.fault.as_ref()) {
        reply = reply.with("reload_error", fault);
    }
    Ok(if rulebook.needs_restart.is_empty() { reply } else { reply.with("needs_restart", &rulebook.needs_restart) })
}
