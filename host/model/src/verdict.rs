//! A rule's answer.

use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::{Failure, Object};

/// From the mildest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Warn,
    Ask,
    Deny,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Verdict {
    pub decision: Decision,
    /// The plugin that gave it; none for the host's own.
    pub rule: Option<String>,
    pub rule_id: String,
    pub reason: String,
    pub suggested_fix: Option<String>,
    pub detail: Object,
    /// Channels, each with the seconds after which it must be made safe.
    #[serde(skip)]
    pub time_limits: Vec<(String, f64)>,
    /// How much too soon the plan comes.
    #[serde(skip)]
    pub delay: Duration,
    /// Why the rule gave no verdict, if this one stands in for it.
    #[serde(skip)]
    pub failure: Option<Box<Failure>>,
}

/// When a channel must be made safe, and which rule says so.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Deadline {
    pub channel: String,
    pub due: jiff::Timestamp,
    pub rule: String,
}

impl Verdict {
    pub fn new(decision: Decision, rule_id: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            decision,
            rule: None,
            rule_id: rule_id.into(),
            reason: reason.into(),
            suggested_fix: None,
            detail: Object::new(),
            time_limits: Vec::new(),
            delay: Duration::ZERO,
            failure: None,
        }
    }

    pub fn suggest(self, fix: impl Into<String>) -> Self {
        Self { suggested_fix: Some(fix.into()), ..self }
    }

    /// What is reported when no rule has anything to say.
    pub fn no_rule_matched() -> Self {
        Self::new(Decision::Allow, "no-rule-matched", "no rule has anything to say about these steps")
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let severity = match self.decision {
            Decision::Allow => "info",
            Decision::Warn => "warn",
            Decision::Ask | Decision::Deny => "dangerous",
        };
        let json = serde_json::json!({
            "ok": self.decision <= Decision::Warn,
            "severity": severity,
            "decision": self.decision,
            "rule": self.rule,
            "rule_id": self.rule_id,
            "reason": self.reason,
            "suggested_fix": self.suggested_fix,
            "detail": self.detail,
        });
        json.serialize(serializer)
    }
}
