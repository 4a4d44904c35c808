//! Thin test leads overheat long before a supply or a load reaches its rating. This rule caps every current on the bench,
//! whatever the instrument.

use labgate_sdk::export_rule;
use labgate_sdk::rule::{Bench, Breach, Course, Findings, Judged, Move, Place, Plan, Problem, Rule, Values, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

/// What the operator may write under `[rules.example-plugin]`.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// What the leads can carry.
    #[schemars(range(min = 0))]
    max_amperes: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_amperes: 3.0 }
    }
}

pub struct CurrentCap;
export_rule!(CurrentCap);

impl Rule for CurrentCap {
    const NAME: &str = "example-plugin";
    const DESCRIPTION: &str = "Caps every current at what the test leads can carry.";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    type Settings = Settings;

    fn validate(settings: &Settings, _: &Bench) -> Result<Vec<String>, Vec<Problem>> {
        Ok(vec![format!("No current is set above {} A.", settings.max_amperes)])
    }

    fn check(plan: &Plan, settings: &Settings) -> Verdict {
        let course = Course::of(plan);
        Findings::of(plan, Self::NAME, |findings| {
            for change in course.moves() {
                for current in course.places().filter(|place| place.quantity.name == "current") {
                    check_current(&change, &current, settings.max_amperes, findings)?;
                }
            }
            Ok(())
        })
    }
}

fn check_current(change: &Move, current: &Place, max: f64, findings: &mut Findings) -> Judged {
    let allowed = Values::between(Some(-max), Some(max), "A");
    let too_much = format!("more than the {max} A that the leads can carry");

    // The setpoint counts when it is set, and when switching on or a change of mode puts it to work.
    match change.breach(current, &allowed) {
        None => {}
        Some(Breach::Sets(value) | Breach::Holds(value)) => {
            findings.deny(&format!("{} is {too_much}", value.shown("A")), &format!("set at most {max} A"))?;
        }
        Some(Breach::Eases(value)) => findings.warn(format!("{} is still {too_much}", value.shown("A"))),
        Some(Breach::Unknown) => findings.cannot_know(format!("{current} cannot be known"))?,
    }

    // In its other modes, a load draws what follows from its level and the voltage of its source.
    if let Some(draw) = change.draw(&change.after.course.alias, &current.channel, "current")
        && draw.is_among(&allowed) != Some(true)
    {
        let reason = format!("{}, which is {too_much}", draw.account);
        if draw.is_measured {
            return findings.deny(&reason, "set the load to draw less");
        }
        findings.doubt(reason);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use labgate_sdk::Quality;
    use labgate_sdk::rule::testing::{Decision, Instrument, Plan, check};
    use serde_json::json;

    use super::CurrentCap;

    #[test]
    fn a_load_goes_on_only_with_a_current_that_it_is_sure_of() {
        let switch_on = |quality| {
            let load = Instrument::load("load").reading("CH1", "current", 1.0, quality);
            check::<CurrentCap>(&Plan::on(load).switch_on("CH1"), json!({})).decision
        };
        assert_eq!(switch_on(Quality::Good), Decision::Allow);
        assert_eq!(switch_on(Quality::Uncertain), Decision::Deny);
    }
}
