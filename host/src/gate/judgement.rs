//! What the rules made of a plan, and the proof that they let it pass.

use std::sync::Arc;

use serde::Serialize;

use super::Reading;
use crate::plan::{Decision, Failure, Step, Verdict};

/// A plan with its verdicts. Only the gate makes one.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Judgement {
    pub(super) steps: Arc<[Step]>,
    /// The strictest first. A rule that has nothing to say is left out.
    pub(super) verdicts: Vec<Verdict>,
    #[serde(rename = "observations")]
    pub(super) readings: Vec<Reading>,
    /// The time that the rules were shown.
    pub(super) plan_time: jiff::Timestamp,
}

/// A plan that every rule has let pass.
pub struct Checked(Judgement);

impl std::ops::Deref for Checked {
    type Target = Judgement;

    fn deref(&self) -> &Judgement {
        &self.0
    }
}

impl Judgement {
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn verdicts(&self) -> &[Verdict] {
        &self.verdicts
    }

    pub fn readings(&self) -> &[Reading] {
        &self.readings
    }

    pub fn decision(&self) -> Decision {
        self.verdicts.first().map_or(Decision::Allow, |verdict| verdict.decision)
    }

    /// The verdicts for a report, where silence would be ambiguous.
    pub fn reported_verdicts(&self) -> Vec<Verdict> {
        if self.verdicts.is_empty() { vec![Verdict::no_rule_matched()] } else { self.verdicts.clone() }
    }

    pub fn pass(&self) -> Result<Checked, Failure> {
        let Some(strictest) = self.verdicts.first().filter(|verdict| verdict.decision >= Decision::Ask) else {
            return Ok(Checked(self.clone()));
        };
        let Verdict { decision, rule_id, reason, suggested_fix, .. } = strictest;
        let what = if *decision == Decision::Ask { "needs a person's approval" } else { "refused" };
        let fix = suggested_fix.as_ref().map(|fix| format!(" Suggested fix: {fix}")).unwrap_or_default();
        let message = format!("{what} ({rule_id}): {}. Nothing was sent.{fix}", reason.trim_end_matches('.'));
        Err(Failure::new(message).with("verdicts", &self.verdicts))
    }
}
