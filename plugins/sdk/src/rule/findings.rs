//! Making one verdict of all that a rule finds in a plan.

use super::{Plan, Problem, Verdict};

/// An error is a refusal, which ends the check: nothing more is read from the instruments.
pub type Judged = Result<(), Verdict>;

/// What a rule has found short of a refusal.
pub struct Findings<'a> {
    plan: &'a Plan,
    rule_id: &'a str,
    questions: Vec<String>,
    warnings: Vec<String>,
    delay_s: f64,
}

impl<'a> Findings<'a> {
    /// The refusal that `judge` returns, or else all its questions, or else all its warnings.
    pub fn of(plan: &'a Plan, rule_id: &'a str, judge: impl FnOnce(&mut Self) -> Judged) -> Verdict {
        let mut findings = Self { plan, rule_id, questions: Vec::new(), warnings: Vec::new(), delay_s: 0.0 };
        let verdict = match judge(&mut findings) {
            Err(refusal) => refusal,
            Ok(()) if !findings.questions.is_empty() => Verdict::ask(rule_id, &findings.questions.join("; ")),
            Ok(()) if !findings.warnings.is_empty() => Verdict::warn(rule_id, &findings.warnings.join("; ")),
            Ok(()) => Verdict::allow(),
        };
        verdict.set_delay(findings.delay_s);
        verdict
    }

    /// Has the plan wait, and be judged again.
    pub fn delay(&mut self, seconds: f64) {
        self.delay_s = self.delay_s.max(seconds);
    }

    /// Leaves to a person what cannot be shown safe. Offline it only warns, as little can be shown there.
    pub fn doubt(&mut self, reason: String) {
        if self.plan.is_offline() { self.warn(reason) } else { self.ask(reason) }
    }

    /// Lets the plan pass, with a word to the caller and the ledger.
    pub fn warn(&mut self, reason: String) {
        if !self.warnings.contains(&reason) {
            self.warnings.push(reason);
        }
    }

    /// Leaves the plan to a person.
    pub fn ask(&mut self, reason: String) {
        if !self.questions.contains(&reason) {
            self.questions.push(reason);
        }
    }

    /// Refuses the plan.
    pub fn deny(&self, reason: &str, fix: &str) -> Judged {
        Err(Verdict::deny(self.rule_id, reason).suggest(fix))
    }

    /// Refuses the plan for want of a value. Offline it only warns, and the check goes on.
    pub fn cannot_know(&mut self, reason: String) -> Judged {
        if self.plan.is_offline() {
            self.warn(reason);
            return Ok(());
        }
        self.deny(&reason, "read the instrument's state, then use plain values in a call of their own")
    }
}

/// The host validates before it checks, so this is for an instrument whose channels it could not learn.
impl From<Problem> for Verdict {
    fn from(problem: Problem) -> Self {
        Self::deny("settings-do-not-fit", &problem.message).suggest("ask the operator to mend the configuration")
    }
}
