//! Arguments and settings that many tests write.

use serde_json::{Value, json};

use super::{Labgate, Sim, instrument};

pub const ASKED: &str = "needs a person's approval";
pub const NOTHING: [&str; 0] = [];

/// A simulated DP832 under the alias `psu`, with `send_raw` on. `more` continues its table in the configuration.
pub fn supply_bench(more: &str) -> (Sim, Labgate) {
    let sim = Sim::start("dp832");
    let labgate = Labgate::with(&(instrument("psu", "rigol-dp800", &sim) + more)).raw();
    (sim, labgate)
}

pub fn output(channel: &str, on: bool) -> Value {
    json!({"channel": channel, "on": on})
}

pub fn volts(channel: &str, volts: f64) -> Value {
    json!({"channel": channel, "voltage_v": volts})
}

pub fn raw(alias: &str, command: &str) -> Value {
    json!({"instrument": alias, "command": command})
}

/// An inline table for `ALIAS CHANNEL QUANTITY`, with further keys.
pub fn entry(place: &str, keys: &str) -> String {
    let [alias, channel, quantity] = place.split(' ').collect::<Vec<_>>()[..] else { panic!("{place}") };
    format!("{{ instrument = \"{alias}\", channel = \"{channel}\", quantity = \"{quantity}\", {keys} }}")
}

pub fn bound(place: &str, keys: &str) -> String {
    format!("[rules.limits]\nbounds = [{}]\n", entry(place, keys))
}

pub fn approval(place: &str, keys: &str) -> String {
    format!("[rules.approval]\neffects = [{}]\n", entry(place, keys))
}

pub fn interlock(when: &str, needs: &str) -> String {
    format!("[[rules.interlock.interlocks]]\nwhen = {when}\nneeds = {needs}\n")
}

/// The output of `ALIAS CHANNEL` is on.
pub fn is_on(channel: &str) -> String {
    entry(&format!("{channel} output"), "is = true")
}

/// Has the operator approve what a refusal asks for.
pub fn approve(labgate: &Labgate, refusal: &Value) {
    assert_eq!(labgate.run(&["approve", refusal["approval_id"].as_str().unwrap(), "--yes"]).status, 0);
}
