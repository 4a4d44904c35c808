//! What an agent is told about the bench before its first call.

use std::fmt::Write;

use super::Bench;

const GENERAL: &str = "labgate operates real lab instruments. Every change passes the operator's safety rules and is \
    recorded in a ledger. A refusal says why and usually suggests a fix: follow it, or tell the user; do not look for a \
    way round. `dry_run` shows the verdicts without sending anything. If an outcome is unknown, read the instrument's \
    state before doing anything else.";

impl Bench {
    pub fn instructions(&self) -> String {
        let mut text = GENERAL.to_owned();
        if !self.instruments.is_empty() {
            text.push_str("\n\nInstruments:");
        }
        for (alias, instrument) in &self.instruments {
            let what = instrument.config.model.as_ref().unwrap_or(&instrument.config.driver);
            let _ = write!(text, "\n- {alias} ({what})");
            text.extend(instrument.config.description.iter().map(|description| format!(": {description}")));
        }
        let rulebook = self.rulebook();
        let limits: Vec<&String> = rulebook.gate.rules().iter().flat_map(|rule| &rule.notes).collect();
        if !limits.is_empty() {
            text.push_str("\n\nLimits:");
        }
        text.extend(limits.iter().map(|limit| format!("\n- {limit}")));
        text
    }
}
