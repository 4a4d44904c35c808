//! A procedure's result, from the record of its end.

use labgate_ledger::Phase;
use labgate_model::event::KEY;
use serde::Serialize;
use serde_json::Value;

use super::entry::shown;
use crate::evidence::RecordView;

#[derive(Serialize)]
pub struct Procedure {
    name: String,
    handle: String,
    time: String,
    hash: String,
    state: String,
    passed: bool,
    reason: String,
    simulated: bool,
    /// Each with its title.
    facts: Vec<(&'static str, String)>,
    /// Whether it has passed, the condition, its value and its step.
    checks: Vec<(bool, [String; 3])>,
    checks_left_out: u64,
    /// Behind their titles.
    passes: Vec<Vec<String>>,
    /// The hash of its picture.
    plot: String,
}

impl Procedure {
    pub fn of(view: &RecordView) -> Option<Self> {
        let result = view.stored(KEY.result);
        if view.event.phase != Some(Phase::Ended) || view.event.operation != "procedure" {
            return None;
        }
        let list = |key: &str| result[key].as_array().into_iter().flatten();
        let members = |value: &'_ Value| value.as_object().cloned().unwrap_or_default();
        let with_unit = |value: &Value, unit: &Value| match value {
            Value::Null => "not known".into(),
            _ => format!("{} {}", shown(value), shown(unit)).trim_end().to_owned(),
        };
        let named = |values: &Value| {
            let each = members(values)
                .into_iter()
                .map(|(name, it)| format!("{name} = {}", with_unit(&it, &result["units"][&name])));
            each.collect::<Vec<_>>().join(", ")
        };
        let safe = list("made_safe").map(|it| format!("{} ({})", shown(&it["instrument"]), shown(&it["status"])));
        let file = &result["file"];
        let facts = [
            ("Values", named(&result["values"])),
            (
                "File",
                file.get("name")
                    .map(|name| format!("{}, SHA-256 {}", shown(name), shown(&file["sha256"])))
                    .unwrap_or_default(),
            ),
            ("Parameters", named(&file["parameters"])),
            ("Rows", shown(&result["rows"])),
            ("Left on", list("left_on").map(shown).collect::<Vec<_>>().join(", ")),
            ("Made safe", safe.collect::<Vec<_>>().join(", ")),
        ];
        let value_of = |check: &Value| match check.get("values") {
            Some(values) => named(values),
            None => with_unit(&check["value"], &check["unit"]),
        };
        let check = |it: &Value| (it["passed"] == true, [shown(&it["check"]), value_of(it), shown(&it["step"])]);
        let checks: Vec<_> = list("checks").map(check).collect();
        Some(Self {
            name: shown(&result["name"]),
            handle: shown(&result["handle"]),
            time: view.shown_time(),
            hash: view.short_hash(),
            state: shown(&result["state"]),
            passed: result["passed"] == true,
            reason: labgate_model::text::excerpt(view.error(), 1000),
            simulated: view.event.simulated,
            facts: facts.into_iter().filter(|(_, fact)| !fact.is_empty()).collect(),
            checks_left_out: result["checks_made"].as_u64().unwrap_or_default().saturating_sub(checks.len() as u64),
            checks,
            passes: passes(result),
            plot: shown(&result["plot"]["sha256"]),
        })
    }
}

/// In the order of the CSV's columns.
fn passes(result: &Value) -> Vec<Vec<String>> {
    let [columns, passes] = ["columns", "passes"].map(|key| result[key].as_array().map_or(&[][..], Vec::as_slice));
    let is_told = |name: &&str| passes.iter().any(|pass| pass.get(name).is_some());
    let names: Vec<&str> = columns.iter().filter_map(|column| column["name"].as_str()).filter(is_told).collect();
    let title = |name: &&str| {
        result["units"][name].as_str().map_or(shown(&(*name).into()), |unit| shown(&format!("{name} ({unit})").into()))
    };
    let rows = passes.iter().map(|pass| names.iter().map(|name| shown(&pass[name])).collect());
    if names.is_empty() { Vec::new() } else { [names.iter().map(title).collect()].into_iter().chain(rows).collect() }
}
