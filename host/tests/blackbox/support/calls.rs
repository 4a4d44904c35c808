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

/// The same with a board that draws 0.1 A on CH3, which is off and has a bound of 0.5 A with these further keys.
pub fn board_bench(keys: &str, more: &str) -> (Sim, Labgate) {
    let (psu, labgate) =
        supply_bench(&(bound("psu CH3 measured-current", &format!("max = \"500 mA\", {keys}")) + more));
    psu.panel("APPL CH3,3.3,2");
    psu.panel("BOARD 33");
    (psu, labgate)
}

/// The simulated heater under the alias `bath`.
pub fn bath_bench(more: &str) -> (Sim, Labgate) {
    let sim = Sim::start("heater");
    let labgate = Labgate::with(&(instrument("bath", "scpi-generic", &sim) + "settings_file = \"bath.toml\"\n" + more));
    labgate.write("bath.toml", labgate.run(&["sim", "heater", "--description"]).stdout);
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
