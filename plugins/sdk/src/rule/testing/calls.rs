//! Calling a rule's exports as the host does.

use serde_json::Value as Json;

use super::{Answer, Bench, Moment, Plan};
use crate::rule::{Exported, Problem, Rule, Watch};

/// What the rule says that the settings enforce, or their mistakes. The host also holds them to the schema's ranges.
pub fn validate<R: Rule>(bench: &Bench, settings: Json) -> Result<Vec<String>, Vec<Problem>> {
    Exported::<R>::validate_json(&settings.to_string(), bench)
}

/// The rule's answer to a plan. Panics on settings that the rule would not have let the bench start with.
#[track_caller]
pub fn check<R: Rule>(plan: &Plan, settings: Json) -> Answer {
    let text = settings.to_string();
    validate::<R>(&plan.bench(), settings).expect("the settings should be valid");
    Exported::<R>::check_json(plan, &text).answer()
}

/// The reasons of the breaches that the rule finds.
#[track_caller]
pub fn watch<R: Watch>(moment: &Moment, settings: Json) -> Vec<String> {
    let text = settings.to_string();
    validate::<R>(&moment.bench(), settings).expect("the settings should be valid");
    Exported::<R>::watch_json(moment, &text);
    moment.take_breaches()
}
