//! The rules in force, with the files that they came from. It is replaced whole, and a call keeps the one it began with.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::known::{Declared, Known};
use crate::config::Source;
use crate::gate::Gate;
use crate::home::Home;
use labgate_model::text::fitting;
use labgate_model::{Decision, Failure, Verdict};

/// Of a ledger record, the room for the limits of the rules that have changed.
const RECORDED_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub struct Rulebook {
    pub gate: Arc<Gate>,
    pub source: Source,
    /// Counts the reloads.
    pub edition: u64,
    /// Why the files as they are now are not in force.
    pub fault: Option<String>,
    /// The drivers whose files differ from those that are running.
    pub needs_restart: Vec<String>,
}

/// Which code and settings judged a plan.
#[derive(Serialize)]
pub struct Hashes {
    labgate: &'static str,
    configuration: String,
    driver: Option<String>,
    rules: BTreeMap<String, String>,
}

/// What one rule enforces, in its own words.
pub struct Limits<'a> {
    pub listed: &'a [String],
    pub left_out: usize,
}

impl Limits<'_> {
    pub fn add_to(&self, rule: &mut Value) {
        rule["limits"] = json!(self.listed);
        if self.left_out > 0 {
            rule["limits_left_out"] = self.left_out.into();
        }
    }
}

impl Rulebook {
    pub fn new(gate: Gate, source: Source) -> Self {
        Self { gate: Arc::new(gate), source, edition: 0, fault: None, needs_restart: Vec::new() }
    }

    pub fn hashes(&self, driver: Option<String>) -> Hashes {
        let rules = self.gate.rules().iter().map(|rule| &rule.plugin);
        Hashes {
            labgate: env!("CARGO_PKG_VERSION"),
            configuration: self.source.sha256(),
            driver,
            rules: rules.map(|rule| (rule.about.name.clone(), rule.origin.sha256.clone())).collect(),
        }
    }

    /// An edit that is not in force may be stricter than what is.
    pub fn check_current(&self) -> Result<(), Failure> {
        let Some(fault) = &self.fault else { return Ok(()) };
        let reason = format!("the operator's latest edit is not in force: {fault}");
        let verdict = Verdict::new(Decision::Deny, "reload-failed", &reason).suggest("tell the operator");
        let message = format!("changes are refused, as {reason}. Switching off and emergency_stop still work");
        Err(Failure::new(message).with("verdicts", [verdict]))
    }

    /// Leaves what depends on what for a stop, which may have no rules to ask.
    pub fn publish(&self, home: &Home) {
        let declared = Declared { configuration_sha256: self.source.sha256(), dependencies: self.gate.dependencies() };
        let known = Known::new(&home.root);
        if !(declared.dependencies.is_empty() && known.declared().dependencies.is_empty()) {
            known.keep_declared(&declared);
        }
    }

    /// For each rule, as many of its limits as fit in `room` bytes for all.
    pub fn limits(&self, room: usize) -> Vec<Limits<'_>> {
        let all: Vec<&[String]> = self.gate.rules().iter().map(|rule| &rule.notes[..]).collect();
        let counted = all.iter().zip(fitting(&all, room));
        counted.map(|(notes, count)| Limits { listed: &notes[..count], left_out: notes.len() - count }).collect()
    }

    /// What has become of each rule that differs from `old`.
    pub fn changes_since(&self, old: &Self) -> Vec<Value> {
        let mut changes = Vec::new();
        for (rule, limits) in self.gate.rules().iter().zip(self.limits(RECORDED_BYTES)) {
            let name = &rule.plugin.about.name;
            let change = match old.gate.rules().iter().find(|was| was.plugin.about.name == *name) {
                None => "added",
                Some(was) if was.plugin.origin.sha256 != rule.plugin.origin.sha256 => "replaced",
                Some(was) if (was.enforce, &was.settings) != (rule.enforce, &rule.settings) => "settings",
                Some(_) => continue,
            };
            let mut change = json!({"rule": name, "change": change, "enforce": rule.enforce});
            limits.add_to(&mut change);
            changes.push(change);
        }
        let names = old.gate.rules().iter().map(|was| &was.plugin.about.name);
        let gone = names.filter(|name| self.gate.rules().iter().all(|rule| rule.plugin.about.name != **name));
        changes.extend(gone.map(|name| json!({"rule": name, "change": "removed"})));
        changes
    }
}
