//! A file of test cases, and how a case differs from what happened.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::Source;
use crate::schema::{Problem, Schema};
use labgate_model::{Decision, Effect, Object, Verdict};

/// For watching an instrument that no driver knows: by channel and quantity, the unit.
pub type Channels = BTreeMap<String, BTreeMap<String, String>>;

/// `model` and `settings` hold for each case that has none of its own.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cases {
    pub(super) model: Option<String>,
    pub(super) settings: Object,
    pub(super) channels: Channels,
    pub(super) case: Vec<Case>,
    #[serde(skip)]
    pub(super) source: Source,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: Option<String>,
    pub model: Option<String>,
    pub settings: Option<Object>,
    /// By channel, then by quantity.
    #[serde(default)]
    pub state: BTreeMap<String, Object>,
    #[serde(default)]
    pub timeline: Vec<Event>,
    /// A case has either this or `live`.
    pub command: Option<String>,
    /// The channels that are live while the rule watches.
    pub live: Option<Vec<String>>,
    /// For how long they have been.
    #[schemars(range(min = 0))]
    pub live_s: Option<f64>,
    trips: Option<bool>,
    for_s: Option<f64>,
    #[schemars(with = "Option<String>", extend("enum" = ["allow", "warn", "ask", "deny"]))]
    verdict: Option<Decision>,
    rule_id: Option<String>,
    fix: Option<String>,
    effects: Option<Vec<ExpectedEffect>>,
    deadline_s: Option<f64>,
}

/// A value that a quantity took before the case.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Event {
    #[schemars(range(min = 0))]
    pub ago_s: f64,
    pub channel: String,
    pub quantity: String,
    pub value: serde_json::Value,
    pub certain: Option<bool>,
}

/// A key that is left out is not compared.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExpectedEffect {
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    channel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    quantity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
}

#[derive(Serialize)]
pub struct Difference {
    pub key: &'static str,
    pub expected: serde_json::Value,
    pub actual: serde_json::Value,
}

impl Cases {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let source = Source::read(path)?;
        let json = Schema::of::<Self>().read(source.json()?).map_err(|problem| source.explain(problem))?;
        let cases = Self { source, ..serde_json::from_value(json)? };
        let mistake = |(index, case): (usize, &Case)| Some(Problem::new(format!("/case/{index}"), case.mistake()?));
        let problem = match cases.case.iter().enumerate().find_map(mistake) {
            Some(problem) => problem,
            None if cases.case.is_empty() => Problem::new("", "there are no cases; start each with a line `[[case]]`"),
            None => return Ok(cases),
        };
        Err(cases.source.explain(problem))
    }
}

impl Case {
    fn mistake(&self) -> Option<&'static str> {
        let expects_of_plan = self.verdict.is_some() || self.effects.is_some() || self.deadline_s.is_some();
        let is_of_watch = self.trips.is_some() || self.for_s.is_some() || self.live_s.is_some();
        match (&self.command, &self.live) {
            (Some(_), None) if is_of_watch => {
                Some("`trips`, `for_s` and `live_s` go with `live`, in place of `command`")
            }
            (Some(_), None) => (!expects_of_plan).then_some("this case expects nothing; give `verdict` or `effects`"),
            (None, Some(_)) => {
                (expects_of_plan || self.trips.is_none()).then_some("a case with `live` expects `trips`")
            }
            _ => Some("give either `command`, or `live` for a rule that watches"),
        }
    }

    /// `is_fault` says that the host gave the verdict, for want of one from the plugin. A case that expects a refusal
    /// must not pass on that, unless it names it.
    pub fn differences(
        &self,
        verdict: &Verdict,
        is_fault: bool,
        effects: &[&Effect],
        deadline_s: Option<f64>,
    ) -> Vec<Difference> {
        let mut differences = Vec::new();
        let mut compare = |key, expected: serde_json::Value, actual| {
            if !expected.is_null() && expected != actual {
                differences.push(Difference { key, expected, actual });
            }
        };
        if is_fault && self.rule_id.is_none() {
            compare("outcome", json!("the plugin's answer"), json!(verdict.rule_id));
        }
        compare("verdict", json!(self.verdict), json!(verdict.decision));
        compare("trips", json!(self.trips), json!(verdict.decision == Decision::Deny));
        compare("for_s", json!(self.for_s), json!(verdict.detail.get("for_s")));
        compare("rule_id", json!(self.rule_id), json!(verdict.rule_id));
        compare("fix", json!(self.fix), json!(verdict.suggested_fix));
        compare("deadline_s", json!(self.deadline_s.map(f64::round)), json!(deadline_s.map(f64::round)));
        if let Some(expected) = &self.effects
            && (expected.len() != effects.len() || !expected.iter().zip(effects).all(|(it, actual)| it.is(actual)))
        {
            differences.push(Difference { key: "effects", expected: json!(expected), actual: json!(effects) });
        }
        differences
    }
}

impl ExpectedEffect {
    fn is(&self, actual: &Effect) -> bool {
        let same = |expected: &Option<String>, actual| expected.as_ref().is_none_or(|expected| expected == actual);
        let value = json!(actual.value);
        let same_value = |expected: &serde_json::Value| match (expected.as_f64(), value.as_f64()) {
            // A driver's arithmetic may differ from the written decimal in the last bits.
            (Some(expected), Some(actual)) => (expected - actual).abs() <= 1e-9 * expected.abs(),
            _ => *expected == value || (expected == "unknown" && value.is_null()),
        };
        self.kind == String::from(actual.kind.clone())
            && same(&self.channel, &actual.channel)
            && same(&self.quantity, &actual.quantity)
            && same(&self.unit, &actual.unit)
            && self.value.as_ref().is_none_or(same_value)
    }
}
