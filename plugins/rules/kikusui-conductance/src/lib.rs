//! In constant-resistance mode a Kikusui PLZ-5W takes siemens, not ohms. `CONDuctance 100` from someone who meant 100 Ω
//! is 0.01 Ω: a short circuit across the device under test.

use labgate_sdk::rule::{Bench, Plan, Problem, Rule, Verdict};
use labgate_sdk::{Effect, Identity, Value, export_rule, rounded};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

const RULE_ID: &str = "kikusui-plz5w-cr-conductance-hazard";

/// The rule's settings.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The highest conductance allowed, in siemens.
    #[schemars(range(min = 0))]
    max_siemens: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_siemens: 1.0 }
    }
}

/// The rule.
pub struct KikusuiConductance;
export_rule!(KikusuiConductance);

impl Rule for KikusuiConductance {
    const NAME: &str = "kikusui-conductance";
    const DESCRIPTION: &str = "Refuses a near short circuit on a Kikusui PLZ-5W load, which takes siemens, not ohms.";
    type Settings = Settings;

    fn validate(settings: &Settings, _: &Bench) -> Result<Vec<String>, Vec<Problem>> {
        Ok(vec![format!("A PLZ-5W load's conductance stays at or below {} S.", settings.max_siemens)])
    }

    fn check(plan: &Plan, &Settings { max_siemens }: &Settings) -> Verdict {
        let instrument = plan.instrument();
        if !is_plz5w(&instrument.identity()) {
            return Verdict::allow();
        }
        let effects = plan.effects();
        let mut unknown = None;
        for (position, effect) in effects.iter().enumerate() {
            // What a quantity holds once this effect has happened.
            let held = |quantity: &str| match effects[..=position].iter().rfind(|past| past.quantity == quantity) {
                Some(past) => past.value.clone(),
                None => plan.observe(&instrument.alias(), &effect.channel, quantity).trusted(),
            };
            if effect.switches_on("short") {
                return Verdict::deny(RULE_ID, "the short function shorts the load's input whatever its conductance");
            } else if effect.quantity == "conductance" {
                match effect.value.number() {
                    Some(siemens) if siemens <= max_siemens => {}
                    Some(siemens) => return near_short("the conductance would be", siemens, max_siemens),
                    None => return Verdict::deny(RULE_ID, "the conductance that this sets cannot be known"),
                }
            } else if puts_conductance_to_work(effect, held) {
                match held("conductance").number() {
                    Some(siemens) if siemens <= max_siemens => {}
                    Some(siemens) => return near_short("the load holds a conductance of", siemens, max_siemens),
                    None => unknown = Some("the conductance that the load holds cannot be known"),
                }
            }
        }
        unknown.map_or_else(Verdict::allow, |reason| plan.cannot_know(RULE_ID, reason))
    }
}

/// PLZ205W, PLZ405W, PLZ1205W and the 5WH and 5WZ series.
fn is_plz5w(identity: &Identity) -> bool {
    let model = identity.model.to_uppercase();
    model.starts_with("PLZ") && model.contains("5W")
}

fn puts_conductance_to_work(effect: &Effect, held: impl Fn(&str) -> Value) -> bool {
    let may_be_cr = || held("mode").text().is_none_or(|mode| mode == "CR");
    match effect.quantity.as_str() {
        "mode" => may_be_cr() && held("output") != Value::Boolean(false),
        _ => effect.switches_on("output") && may_be_cr(),
    }
}

fn near_short(what: &str, siemens: f64, max_siemens: f64) -> Verdict {
    let ohms = rounded(1.0 / siemens);
    let reason = format!(
        "{what} {siemens} S, which is {ohms} Ω: close to a short circuit, and above the limit of {max_siemens} S. \
         This load takes siemens, not ohms; {siemens} Ω is {ohms} S"
    );
    Verdict::deny(RULE_ID, &reason)
        .suggest(format!("CONDuctance {}", ohms.min(max_siemens)))
        .detail(json!({"siemens": siemens, "ohms": ohms, "max_siemens": max_siemens}))
}
