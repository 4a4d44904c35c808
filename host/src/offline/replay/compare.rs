//! How today's judgement of a plan differs from the recorded one.

use std::collections::BTreeSet;

use serde::Serialize;

use super::recorded::Recorded;
use crate::gate::{Judgement, STATE_UNREAD};
use labgate_model::{Deadline, Decision, FailureKind, Verdict};

#[derive(Serialize)]
pub struct Comparison {
    /// The strictest decision, then and today. A rule that cannot be replayed counts as it did then.
    pub was: Decision,
    pub now: Decision,
    pub verdicts: Vec<VerdictChange>,
    pub deadlines: Vec<DeadlineChange>,
    /// The rules that need something that the record does not hold.
    pub not_recorded: Vec<Need>,
}

/// `None` is a rule that had nothing to say.
#[derive(Serialize)]
pub struct VerdictChange {
    pub rule: String,
    pub was: Option<Verdict>,
    pub now: Option<Verdict>,
}

/// The seconds allowed, if they were limited.
#[derive(Serialize)]
pub struct DeadlineChange {
    pub rule: String,
    pub channel: String,
    pub was_s: Option<f64>,
    pub now_s: Option<f64>,
}

#[derive(Serialize)]
pub struct Need {
    pub rule: String,
    pub reason: String,
    /// What the rule has to say if it is told that the value is unknown.
    pub if_unknown: Option<Verdict>,
}

impl Comparison {
    /// A verdict is its decision and its `rule_id`. Another wording of the reason is no change.
    pub(super) fn of(then: &Recorded, today: &Judgement) -> Self {
        let need = |it: &Verdict| {
            let failure = it.failure.as_ref().filter(|failure| failure.kind == FailureKind::NotRecorded)?;
            Some(Need { rule: author(it).into(), reason: failure.message.clone(), if_unknown: None })
        };
        let not_recorded: Vec<Need> = today.verdicts().iter().filter_map(need).collect();
        // A record may not say whether its channel was live. Its steps are then judged as they stand.
        let is_known = |rule: &str| rule != STATE_UNREAD && not_recorded.iter().all(|need| need.rule != rule);

        let by = |verdicts: &[Verdict], rule: &str| verdicts.iter().find(|it| author(it) == rule).cloned();
        let essence = |verdict: &Option<Verdict>| verdict.as_ref().map(|it| (it.decision, it.rule_id.clone()));
        let rules: BTreeSet<&str> = then.verdicts.iter().chain(today.verdicts()).map(author).collect();
        let verdicts = rules.into_iter().filter(|rule| is_known(rule)).map(|rule| VerdictChange {
            rule: rule.into(),
            was: by(&then.verdicts, rule),
            now: by(today.verdicts(), rule),
        });

        let limited = then.deadlines.iter().chain(today.deadlines()).filter(|it| is_known(&it.rule));
        let limited: BTreeSet<_> = limited.map(|it| (&it.rule, &it.channel)).collect();
        let deadlines = limited.into_iter().map(|(rule, channel)| {
            let seconds = |deadlines: &[Deadline]| {
                let due = deadlines.iter().filter(|it| it.rule == *rule && it.channel == *channel).map(|it| it.due);
                due.min().map(|due| then.plan_time.duration_until(due).as_secs_f64())
            };
            let was_s = seconds(&then.deadlines);
            let now_s = seconds(today.deadlines());
            DeadlineChange { rule: rule.clone(), channel: channel.clone(), was_s, now_s }
        });

        let counted = today.verdicts().iter().filter(|it| is_known(author(it)));
        let counted = counted.chain(then.verdicts.iter().filter(|it| !is_known(author(it))));
        Self {
            was: then.verdicts.iter().map(|it| it.decision).max().unwrap_or(Decision::Allow),
            now: counted.map(|it| it.decision).max().unwrap_or(Decision::Allow),
            verdicts: verdicts.filter(|change| essence(&change.was) != essence(&change.now)).collect(),
            deadlines: deadlines.filter(|change| change.was_s != change.now_s).collect(),
            not_recorded,
        }
    }

    pub fn is_change(&self) -> bool {
        !(self.verdicts.is_empty() && self.deadlines.is_empty())
    }
}

/// The host's own verdicts go by their ids.
fn author(verdict: &Verdict) -> &str {
    verdict.rule.as_ref().unwrap_or(&verdict.rule_id)
}
