//! The commands of `labgate sim --control`: one JSON object in, one out.

use anyhow::{Context, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::bench::Bench;
use super::fault::Fault;
use super::simulator::Simulator;
use super::trace::Source;

#[derive(Deserialize)]
struct Request {
    /// Needed only when several simulators run.
    alias: Option<String>,
    #[serde(flatten)]
    command: Command,
}

#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
enum Command {
    Report,
    Panel { text: String },
    Fault { fault: Fault },
    Trace { aliases: Vec<String> },
}

/// Carries out one command. A bad one is answered with `{"error": ...}`.
pub fn answer(bench: &Bench, line: &[u8]) -> Value {
    carry_out(bench, line).unwrap_or_else(|error| json!({ "error": format!("{error:#}") }))
}

fn carry_out(bench: &Bench, line: &[u8]) -> anyhow::Result<Value> {
    let request: Request = serde_json::from_slice(line).context("this is not a control command")?;
    let chosen = choose(bench, request.alias.as_deref());
    match request.command {
        Command::Report => return Ok(serde_json::to_value(chosen?.controls.report())?),
        Command::Panel { text } => {
            let Simulator { instrument, controls } = chosen?;
            bench.trace.record(&instrument.address, Source::Panel, &text, || controls.panel(&text))?;
        }
        Command::Fault { fault } => chosen?.controls.fault(fault)?,
        Command::Trace { aliases } => {
            let watched = aliases.iter().map(|alias| choose(bench, Some(alias)).cloned());
            return Ok(bench.trace.collect(watched.collect::<anyhow::Result<_>>()?));
        }
    }
    Ok(json!({ "ok": true }))
}

fn choose<'a>(bench: &'a Bench, alias: Option<&str>) -> anyhow::Result<&'a Simulator> {
    let fits =
        |simulator: &&Simulator| alias.is_none_or(|alias| simulator.instrument.alias.eq_ignore_ascii_case(alias));
    if let [only] = bench.simulators.iter().filter(fits).collect::<Vec<_>>()[..] {
        return Ok(only);
    }
    let aliases: Vec<&str> = bench.simulators.iter().map(|simulator| &*simulator.instrument.alias).collect();
    bail!("set `alias` to one of: {}", aliases.join(", "))
}
