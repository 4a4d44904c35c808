//! Answering the rules' questions from a record.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::recorded::Recorded;
use crate::plugin::{BenchView, Observer};
use labgate_model::{Failure, FailureKind, Observation, PastValue, Profile, RecordedTimeOn, Signal, TimeOn, Value};

pub struct Answers {
    plan: Arc<Recorded>,
    bench: BenchView,
    if_missing: IfMissing,
    /// The observations given out. A value that the rules spelt in two ways was read twice, and may have differed.
    given: Mutex<BTreeSet<usize>>,
}

/// What comes of asking for a present value that was not recorded.
#[derive(PartialEq)]
pub enum IfMissing {
    Fail,
    Unknown,
}

impl Answers {
    pub fn new(plan: Arc<Recorded>, bench: BenchView, if_missing: IfMissing) -> Arc<Self> {
        Arc::new(Self { plan, bench, if_missing, given: Mutex::default() })
    }

    /// The failure that this very question met with.
    fn check_unread(&self, signal: &Signal, from: Option<f64>) -> Result<(), Failure> {
        let failed = self.plan.unread.iter().find(|it| it.signal == *signal && it.from.is_some() == from.is_some());
        failed.map_or(Ok(()), |failed| Err(Failure::new(&failed.error)))
    }

    fn is_same(&self, asked: &Signal, recorded: &Signal) -> bool {
        asked.names(recorded, self.bench.iter().find(|profile| profile.alias == asked.instrument).map(Arc::as_ref))
    }
}

fn not_recorded(alias: &str, preface: &str) -> Failure {
    Failure::new(format!("{preface}it was not recorded with this plan")).of_kind(FailureKind::NotRecorded).about(alias)
}

#[async_trait::async_trait]
impl Observer for Answers {
    async fn observe(&self, signal: &Signal) -> Result<Observation, Failure> {
        self.check_unread(signal, None)?;
        let readings = &self.plan.observations;
        let fitting: Vec<usize> =
            (0..readings.len()).filter(|at| self.is_same(signal, &readings[*at].signal())).collect();
        let mut given = crate::lock(&self.given);
        let index = fitting.iter().find(|index| !given.contains(*index)).or(fitting.first());
        if index.is_none() && self.if_missing == IfMissing::Unknown {
            let unknown = Observation::assumed(&signal.channel, &signal.quantity, Value::Unknown, "");
            return Ok(Observation { time: self.plan.plan_time.to_string(), ..unknown });
        }
        let index = *index.ok_or_else(|| not_recorded(&signal.instrument, ""))?;
        given.insert(index);
        Ok(readings[index].observation.clone())
    }

    async fn history(&self, signal: &Signal, from: f64) -> Result<Vec<PastValue>, Failure> {
        let fitting = self.plan.history.iter().filter(|it| self.is_same(signal, &it.signal));
        let Some(past) = fitting.filter(|it| it.from <= from).max_by(|a, b| a.from.total_cmp(&b.from)) else {
            self.check_unread(signal, Some(from))?;
            return Err(not_recorded(&signal.instrument, "so far back, "));
        };
        Ok(PastValue::since(past.values.clone(), from))
    }

    /// A record has the sum, or the history that it follows from.
    async fn time_on(&self, output: &Signal, from: f64, now: f64) -> Result<TimeOn, Failure> {
        let mut sums = self.plan.time_on.iter().filter(|it| self.is_same(output, &it.signal));
        // A shorter window has the same sum, if all that time on lies inside it.
        let is_inside = |it: &RecordedTimeOn| it.from < from && it.sum.first.is_none_or(|first| first >= from);
        match sums.find(|it| it.from == from || from >= now || is_inside(it)) {
            Some(RecordedTimeOn { sum, .. }) if from >= now => Ok(TimeOn { since: sum.since, ..TimeOn::default() }),
            Some(recorded) => Ok(recorded.sum),
            None => Ok(TimeOn::of(&self.history(output, from).await?, from, now)),
        }
    }

    /// An instrument of which nothing was recorded was not there.
    async fn reach(&self, alias: &str, role: &str) -> Result<Option<Arc<Profile>>, Failure> {
        self.check_unread(&Signal::new(alias, "", role), None)?;
        let was_read = self.plan.observations.iter().any(|reading| reading.instrument == alias);
        match self.bench.iter().find(|profile| profile.alias == alias && was_read) {
            Some(profile) if profile.channels.is_none() => {
                Err(not_recorded(alias, "its model is not configured, and "))
            }
            profile => Ok(profile.cloned()),
        }
    }
}
