//! A verdict that a test can read.

use std::cell::RefCell;

/// What becomes of a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Decision {
    /// It goes ahead.
    #[default]
    Allow,
    /// It goes ahead, with a word to the caller.
    Warn,
    /// It needs a person.
    Ask,
    /// It is refused.
    Deny,
}

/// All that a rule has said. What it left out is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    /// What becomes of the plan.
    pub decision: Decision,
    /// The hazard.
    pub rule_id: String,
    /// Why.
    pub reason: String,
    /// What to do in place of the plan.
    pub fix: String,
    /// The figures behind the reason.
    pub detail: serde_json::Value,
    /// Channels, each with the seconds after which the host makes it safe.
    pub deadlines: Vec<(String, f64)>,
    /// How long the plan must wait.
    pub delay_s: f64,
}

/// A rule's answer. `rule_id` names the hazard and stays the same from one version to the next.
#[derive(Debug, Default)]
pub struct Verdict(Box<RefCell<Answer>>);

impl Verdict {
    /// Nothing to say.
    pub fn allow() -> Self {
        Self::default()
    }

    /// The plan goes ahead, and the caller and the ledger get the reason.
    pub fn warn(rule_id: &str, reason: &str) -> Self {
        Self::new(Decision::Warn, rule_id, reason)
    }

    /// The plan needs a person's approval.
    pub fn ask(rule_id: &str, reason: &str) -> Self {
        Self::new(Decision::Ask, rule_id, reason)
    }

    /// The plan is refused.
    pub fn deny(rule_id: &str, reason: &str) -> Self {
        Self::new(Decision::Deny, rule_id, reason)
    }

    fn new(decision: Decision, rule_id: &str, reason: &str) -> Self {
        let answer = Answer { decision, rule_id: rule_id.into(), reason: reason.into(), ..Answer::default() };
        Self(Box::new(answer.into()))
    }

    /// What to do in place of the plan.
    pub fn set_fix(&self, fix: &str) {
        self.0.borrow_mut().fix = fix.into();
    }

    /// The figures behind the reason, as a JSON object.
    pub fn set_detail(&self, detail: &str) {
        self.0.borrow_mut().detail = serde_json::from_str(detail).expect("a detail should be JSON");
    }

    /// Has the host make the channel safe after that many seconds, up to a year.
    pub fn set_deadline(&self, channel: &str, seconds: f64) {
        assert!((0.0..=3.2e7).contains(&seconds), "a deadline of {seconds} seconds is not 0 to a year");
        self.0.borrow_mut().deadlines.push((channel.into(), seconds));
    }

    /// Has the plan wait that many seconds, up to 10, and be judged again.
    pub fn set_delay(&self, seconds: f64) {
        assert!((0.0..=10.0).contains(&seconds), "a delay of {seconds} seconds is not 0 to 10");
        self.0.borrow_mut().delay_s = seconds;
    }

    /// For tests only.
    pub fn answer(self) -> Answer {
        self.0.into_inner()
    }
}
