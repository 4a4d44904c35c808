//! Parts of procedures, and reading what jobs leave.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::agent::Agent;
use super::eventually;

/// `ALIAS CHANNEL QUANTITY`, under a name.
pub fn signal(name: &str, place: &str) -> Value {
    let [alias, channel, quantity] = place.split(' ').collect::<Vec<_>>()[..] else { panic!("{place}") };
    json!({"name": name, "instrument": alias, "channel": channel, "quantity": quantity})
}

pub fn step(tool: &str, arguments: Value) -> Value {
    json!({"tool": tool, "arguments": arguments})
}

pub fn input(on: bool) -> Value {
    step("load_set_input", json!({"instrument": "load", "on": on}))
}

pub fn amps(amps: impl Into<Value>) -> Value {
    step("load_set", json!({"instrument": "load", "current_a": amps.into()}))
}

/// An object with further keys.
pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// Draws 1 A from `load` until that is ended somehow. Its teardown sets 0.25 A, and leaves the input on.
pub fn endless() -> Value {
    json!({
        "name": "endless",
        "signals": [signal("i", "load CH1 measured-current")],
        "every_s": 0.05,
        "setup": [amps(1)],
        "steps": [input(true), {"check": "i > 0.9"}, {"until": "i < 0", "timeout_s": 3000}],
        "teardown": [amps(0.25)],
        "wait_s": 0,
    })
}

/// Begins a procedure, and waits for its first check and a few rows. Gives the arguments that wait for its end.
pub fn begin(agent: &mut Agent, procedure: Value) -> Value {
    let handle = agent.call("procedure", procedure)["handle"].take();
    eventually("it is under way", || {
        let status = agent.call("procedure_status", json!({"handle": handle, "wait_s": 0.05}));
        status["checks_made"] != 0 && status["rows"].as_u64() > Some(4)
    });
    json!({"handle": handle, "wait_s": 250})
}

/// Each row by its columns' titles.
pub fn rows(result: &Value) -> Vec<BTreeMap<String, String>> {
    let mut csv = csv::Reader::from_path(result["csv"]["path"].as_str().unwrap()).unwrap();
    csv.deserialize().map(Result::unwrap).collect()
}
