//! How far a result can be trusted: whether the trace behind it is live, and what its numbers stand for.

use labgate_sdk::driver::Result;
use serde_json::{Value, json};

use crate::model::Scope;

const STOPPED: &str = "the scope is stopped, so every call gives this same trace. For a new one, call run; or, for a \
                       single shot at each point of a sweep, make capture its last axis";
const ARMED: &str = "the scope is armed for a single shot, and takes no trace but that. Call run; or, for a new shot \
                     at each point of a sweep, make capture its last axis";
pub const UNTRIGGERED: &str = "nothing has triggered since the scope was armed. Cause the event and call capture with \
                               arm false, or call run";
const WAITING: &str = "The scope is waiting for a trigger, so the trace may be of any age. Check the trigger, or call \
                       set_trigger with sweep AUTO.";

/// Says so if the result rests on a trace that is not being renewed.
pub fn dated(scope: &Scope, mut result: Value) -> Result<Value> {
    match scope.status()? {
        "STOP" => result["frozen"] = STOPPED.into(),
        _ if scope.is_single()? => {
            result["quality"] = "uncertain".into();
            result["frozen"] = ARMED.into();
        }
        "WAIT" => {
            result["quality"] = "uncertain".into();
            warn(&mut result, WAITING.into());
        }
        _ => {}
    }
    Ok(result)
}

/// What an input's "volts" stand for, as they do for amperes behind a current probe.
pub fn unit(scope: &Scope, input: u32) -> Result<&'static str> {
    Ok(match &scope.keyword(&format!(":CHANnel{input}:UNITs?"))?[..] {
        volts if volts.starts_with("VOLT") => "V",
        amperes if amperes.starts_with("AMP") => "A",
        "WATT" => "W",
        _ => "U",
    })
}

/// For a result whose keys and files have volts in their names.
pub fn warn_unless_volts(result: &mut Value, input: u32, unit: &str) {
    if unit != "V" {
        warn(result, format!("Unit: CHAN{input} displays {unit}, so what is named as volts here is in {unit}."));
    }
}

pub fn warn(result: &mut Value, text: String) {
    match result["warnings"].as_array_mut() {
        Some(warnings) => warnings.push(text.into()),
        None => result["warnings"] = json!([text]),
    }
}
