//! Thin test leads overheat long before a supply or a load reaches its rating. This rule caps every current setpoint on
//! the bench, whatever the instrument.

#[allow(warnings)]
#[rustfmt::skip]
mod bindings;

use bindings::exports::labgate::plugin::rule_guest::Guest;
use bindings::labgate::plugin::rules::{Bench, Plan, Problem, Verdict};
use bindings::labgate::plugin::types::Value;
use serde_json::json;

const RULE_ID: &str = "current-cap";

struct CurrentCap;
bindings::export!(CurrentCap with_types_in bindings);

impl Guest for CurrentCap {
    fn describe() -> String {
        json!({
            "name": "current-cap",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Caps every current setpoint at what the test leads can carry.",
            "settings_schema": {
                "type": "object",
                "properties": {"max_amperes": {"type": "number", "minimum": 0, "default": 3}},
                "additionalProperties": false,
            },
        })
        .to_string()
    }

    fn validate(settings: String, _bench: &Bench) -> Result<Vec<String>, Vec<Problem>> {
        Ok(vec![format!("No current is set above {} A.", max_amperes(&settings))])
    }

    fn check(plan: &Plan, settings: String) -> Verdict {
        let max = max_amperes(&settings);
        for effect in plan.effects().iter().filter(|effect| effect.quantity == "current") {
            let reason = match effect.value {
                Value::Number(amperes) if amperes.abs() <= max => continue,
                Value::Number(amperes) => format!("{amperes} A is more than the {max} A that the leads can carry"),
                _ => "the current cannot be known".to_owned(),
            };
            let verdict = Verdict::deny(RULE_ID, &reason);
            verdict.set_fix(&format!("set at most {max} A"));
            return verdict;
        }
        Verdict::allow()
    }
}

fn max_amperes(settings: &str) -> f64 {
    let settings: serde_json::Value = serde_json::from_str(settings).expect("the host passes JSON");
    settings["max_amperes"].as_f64().unwrap_or(3.0)
}
