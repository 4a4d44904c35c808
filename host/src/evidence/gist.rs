//! What a record says, for people. A key that is missing or of another type reads as empty.

use jiff::Timestamp;
use serde_json::Value;

use crate::compat;
use labgate_ledger::Record;

#[derive(Clone, Copy)]
pub struct Gist<'a>(pub &'a Record);

impl<'a> Gist<'a> {
    pub fn at(self, path: &[&str]) -> &'a Value {
        path[1..].iter().fold(self.0.get(path[0]).unwrap_or(&Value::Null), |value, key| &value[*key])
    }

    pub fn text(self, key: &str) -> &'a str {
        self.0.text(key).unwrap_or_default()
    }

    pub fn items(self, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.at(&[key]).as_array().into_iter().flatten()
    }

    /// `vendor`, `model`, `serial` or `firmware`.
    pub fn identity(self, key: &str) -> &'a str {
        self.at(&["instrument", key]).as_str().unwrap_or_default()
    }

    pub fn time(self) -> Option<Timestamp> {
        self.text("timestamp_utc").parse().ok()
    }

    /// In UTC, to the second.
    pub fn shown_time(self) -> String {
        self.time().map(|time| time.strftime("%F %T").to_string()).unwrap_or_default()
    }

    pub fn short_hash(self) -> String {
        self.0.sha256().chars().take(12).collect()
    }

    pub fn is_simulated(self) -> bool {
        *self.at(&["simulated"]) == true
    }

    pub fn sample_ids(self) -> Vec<&'a str> {
        distinct(self.at(&["params", "sample_id"]).as_str().into_iter().chain(compat::sample_ids(self.0)))
    }

    pub fn job_ids(self) -> Vec<&'a str> {
        distinct(self.0.text("job_id").into_iter().chain(compat::job_ids(self.0)))
    }

    /// The text of a `noted` record.
    pub fn note(self) -> &'a str {
        self.at(&["params", "text"]).as_str().filter(|_| self.text("phase") == "noted").unwrap_or_default()
    }

    /// Each with its status, unless that is `done`.
    pub fn steps(self) -> Vec<String> {
        let step = |step: &Value| {
            let [text, status, message] =
                ["text", "status", "message"].map(|key| step[key].as_str().unwrap_or_default());
            match (status, message) {
                ("" | "done", _) => text.to_owned(),
                (_, "") => format!("{text} ({status})"),
                _ => format!("{text} ({status}: {message})"),
            }
        };
        self.items("steps").map(step).collect()
    }

    pub fn verdicts(self) -> Vec<String> {
        let verdict = |it: &Value| {
            let [decision, id, reason] =
                ["decision", "rule_id", "reason"].map(|key| it[key].as_str().unwrap_or_default());
            format!("{decision} ({id}): {reason}")
        };
        self.items("verdicts").map(verdict).collect()
    }

    /// What a `reloaded` record says of each rule, with what the rule then enforces.
    pub fn rule_changes(self) -> Vec<String> {
        let change = |it: &Value| {
            let [rule, change, enforce] = ["rule", "change", "enforce"].map(|key| it[key].as_str().unwrap_or_default());
            let change = if change == "settings" { "has new settings" } else { change };
            let enforce = if matches!(enforce, "" | "deny") { String::new() } else { format!(" ({enforce})") };
            let limits = it["limits"].as_array().into_iter().flatten().filter_map(Value::as_str);
            limits.fold(format!("Rule {rule} {change}{enforce}."), |line, limit| line + " " + limit)
        };
        self.items("changes").map(change).collect()
    }

    /// The one thing most worth knowing.
    pub fn headline(self) -> String {
        let told = [self.note(), self.text("error")].into_iter().find(|text| !text.is_empty());
        told.map_or_else(|| [self.steps(), self.rule_changes()].concat().join("; "), str::to_owned)
    }
}

fn distinct<'a>(ids: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    ids.filter(|id| !id.is_empty() && seen.insert(*id)).collect()
}
