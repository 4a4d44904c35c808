//! Thin test leads overheat long before a supply or a load reaches its rating. This rule caps every current setpoint on
//! the bench, whatever the instrument.

wit_bindgen::generate!({ path: "wit", world: "rule" });

use exports::labgate::plugin::rule_guest::Guest;
use labgate::plugin::rules::{Bench, Plan, Problem, Verdict};
use labgate::plugin::types::{Effect, Value};
use serde_json::json;

const NAME: &str = "example-plugin";

struct Rule;
export!(Rule);

impl Guest for Rule {
    fn describe() -> String {
        json!({
            "name": NAME,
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
        let mut verdict = Verdict::allow();
        for current in currents(plan) {
            let reason = match current {
                Value::Number(amperes) if amperes.abs() <= max => continue,
                Value::Number(amperes) => format!("{amperes} A is more than the {max} A that the leads can carry"),
                _ if plan.is_offline() => {
                    verdict = Verdict::warn(NAME, "only the instrument could tell the current");
                    continue;
                }
                _ => "the current cannot be known".to_owned(),
            };
            let refusal = Verdict::deny(NAME, &reason);
            refusal.set_fix(&format!("set at most {max} A"));
            return refusal;
        }
        verdict
    }
}

/// Each current that the plan sets, or puts to work by switching on.
fn currents(plan: &Plan) -> Vec<Value> {
    let (mut currents, mut already_set) = (Vec::new(), Vec::new());
    for effect in plan.effects() {
        if effect.quantity == "current" {
            currents.push(effect.value);
            already_set.push(effect.channel);
        } else if may_switch_on(&effect) && !already_set.contains(&effect.channel) && has_current(plan, &effect) {
            currents.push(plan.observe(&plan.instrument().alias(), &effect.channel, "current").value);
        }
    }
    currents
}

fn may_switch_on(effect: &Effect) -> bool {
    effect.quantity == "output" && !matches!(effect.value, Value::Boolean(false))
}

/// Observing a quantity that the channel lacks would refuse the plan.
fn has_current(plan: &Plan, effect: &Effect) -> bool {
    let channels = plan.instrument().channels().unwrap_or_default();
    let own = channels.iter().filter(|channel| channel.name == effect.channel);
    own.flat_map(|channel| &channel.quantities).any(|quantity| quantity.name == "current")
}

fn max_amperes(settings: &str) -> f64 {
    let settings: serde_json::Value = serde_json::from_str(settings).expect("the host passes JSON");
    settings["max_amperes"].as_f64().unwrap_or(3.0)
}
