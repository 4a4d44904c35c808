//! What the rules made of a plan, and the proof that they let it pass.

use std::sync::Arc;
use std::time::Duration;

use labgate_model::event::Event;

use labgate_ledger::Synced;
use labgate_model::{Approval, Reading, Recollection, RecordedTimeOn, Unread};
use labgate_model::{Deadline, Decision, Effect, Failure, Step, Verdict, only_switches_off};

/// A plan with its verdicts. Only the gate makes one.
#[derive(Clone)]
pub struct Judgement {
    pub(super) steps: Arc<[Step]>,
    /// The strictest first. A rule that has nothing to say is left out.
    pub(super) verdicts: Vec<Verdict>,
    pub(super) readings: Vec<Reading>,
    pub(super) history: Vec<Recollection>,
    pub(super) time_on: Vec<RecordedTimeOn>,
    pub(super) unread: Vec<Unread>,
    pub(super) deadlines: Vec<Deadline>,
    /// The time that the rules were shown.
    pub(super) plan_time: jiff::Timestamp,
    pub(super) approval: Option<Approval>,
    /// The steps as the rules were shown them.
    pub(super) shown: Arc<[Step]>,
    pub(super) kept_on: Vec<String>,
    pub(super) delay: Duration,
}

/// A plan that every rule has let pass, or at least left to a person who has approved it.
pub struct Checked(Judgement);

impl std::ops::Deref for Checked {
    type Target = Judgement;

    fn deref(&self) -> &Judgement {
        &self.0
    }
}

impl Checked {
    /// The right to send it unrecorded, which only a switch-off has that needs no approval.
    pub fn as_switch_off(&self) -> Option<Cleared> {
        (self.is_switch_off() && self.approval.is_none()).then(|| Cleared(Proof::SwitchOff(Box::new(self.0.clone()))))
    }
}

/// A plan that a link may send.
pub struct Cleared(Proof);

enum Proof {
    Witnessed(Box<Synced<Checked>>),
    SwitchOff(Box<Judgement>),
}

impl From<Synced<Checked>> for Cleared {
    fn from(plan: Synced<Checked>) -> Self {
        Self(Proof::Witnessed(Box::new(plan)))
    }
}

impl std::ops::Deref for Cleared {
    type Target = Judgement;

    fn deref(&self) -> &Judgement {
        match &self.0 {
            Proof::Witnessed(plan) => plan,
            Proof::SwitchOff(plan) => plan,
        }
    }
}

impl Judgement {
    pub fn is_switch_off(&self) -> bool {
        only_switches_off(&self.steps)
    }

    /// Whether a step puts what the instrument holds to work, or raises what is at work.
    pub fn energises(&self, step: usize) -> bool {
        self.shown[step].effects.iter().any(Effect::energises)
    }

    /// The channels that were found on, and that the plan sets and means to leave on.
    pub fn kept_on(&self) -> &[String] {
        &self.kept_on
    }

    /// How long the plan must wait before it is judged again. None if it need not, or is refused anyway.
    pub fn delay(&self) -> Option<Duration> {
        Some(self.delay).filter(|delay| !delay.is_zero() && self.decision() < Decision::Deny)
    }

    pub fn plan_time(&self) -> jiff::Timestamp {
        self.plan_time
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.steps.iter().flat_map(|step| &step.effects)
    }

    pub fn deadlines(&self) -> &[Deadline] {
        &self.deadlines
    }

    pub fn approval(&self) -> Option<&Approval> {
        self.approval.as_ref()
    }

    /// Adds verdicts, which can only make it stricter.
    pub fn and(mut self, more: impl IntoIterator<Item = Verdict>) -> Self {
        self.verdicts.extend(more);
        self.verdicts.sort_by_key(|verdict| std::cmp::Reverse(verdict.decision));
        self
    }

    /// Adds what other rules have made of the same plan.
    pub fn and_judged(mut self, mut other: Self) -> Self {
        other.verdicts.retain(|verdict| !self.verdicts.contains(verdict));
        other.deadlines.retain(|deadline| !self.deadlines.contains(deadline));
        self.deadlines.extend(other.deadlines);
        self.delay = self.delay.max(other.delay);
        self.rely_on(other.readings);
        self.and(other.verdicts)
    }

    pub fn recorded_in(&self, event: Event) -> Event {
        Event {
            steps: Some(self.steps.iter().map(Into::into).collect()),
            verdicts: Some(self.verdicts.clone()),
            observations: Some(self.readings.clone()),
            history: self.history.clone(),
            time_on: self.time_on.clone(),
            unread: self.unread.clone(),
            deadlines: self.deadlines.clone(),
            plan_time: Some(self.plan_time),
            approval: self.approval.clone(),
            ..event
        }
    }

    /// Adds values that must still hold when a step energises.
    pub fn rely_on(&mut self, readings: Vec<Reading>) {
        let known: Vec<_> = self.readings.iter().map(Reading::signal).collect();
        self.readings.extend(readings.into_iter().filter(|reading| !known.contains(&reading.signal())));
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

    /// An approval counts against *ask*, and never against *deny*.
    pub fn pass(self, approval: Option<Approval>) -> Result<Checked, Failure> {
        let bar = if approval.is_some() { Decision::Deny } else { Decision::Ask };
        let Some(strictest) = self.verdicts.first().filter(|verdict| verdict.decision >= bar) else {
            return Ok(Checked(Self { approval, ..self }));
        };
        let Verdict { decision, rule_id, reason, suggested_fix, .. } = strictest;
        let what = if *decision == Decision::Ask { "needs a person's approval" } else { "refused" };
        let fix = suggested_fix.as_ref().map(|fix| format!(" Suggested fix: {fix}")).unwrap_or_default();
        let message = format!("{what} ({rule_id}): {}. Nothing was sent.{fix}", reason.trim_end_matches('.'));
        Err(Failure::new(message).with("verdicts", &self.verdicts))
    }
}
