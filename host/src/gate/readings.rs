//! What the rules were told about the bench. It is recorded, so that a verdict can be replayed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::plugin::Observer;
use labgate_model::text::excerpt;
use labgate_model::{
    Failure, FailureKind, Observation, PastValue, Profile, Reading, Recollection, RecordedTimeOn, Signal, TimeOn,
    Unread,
};

/// Keeps the ledger record of one plan well under its size limit.
const MAX_READINGS: usize = 256;
const MAX_PAST_VALUES: usize = 5000;

type Answered = (Signal, Result<Observation, Failure>);
type Reached = Result<Option<Arc<Profile>>, Failure>;

/// Asks each question once, so that all rules judge the same values.
pub struct Recorder {
    observer: Arc<dyn Observer>,
    answers: Mutex<Vec<Answered>>,
    history: Mutex<Vec<Recollection>>,
    time_on: Mutex<Vec<RecordedTimeOn>>,
    /// By alias and role.
    reached: Mutex<BTreeMap<[String; 2], Reached>>,
    /// At most one for each rule, since a failure ends it.
    unread: Mutex<Vec<Unread>>,
    last_failure: Mutex<FailureKind>,
}

impl Recorder {
    pub fn new(observer: Arc<dyn Observer>) -> Arc<Self> {
        let (answers, history, time_on, reached, unread, last_failure) = Default::default();
        Arc::new(Self { observer, answers, history, time_on, reached, unread, last_failure })
    }

    pub fn unread(&self) -> Vec<Unread> {
        crate::lock(&self.unread).clone()
    }

    /// The kind of the failure, if any, that a question has met since the last call. A rule's own error is only text.
    pub fn take_failure(&self) -> FailureKind {
        std::mem::take(&mut crate::lock(&self.last_failure))
    }

    fn pass_on(&self, failure: &Failure) {
        *crate::lock(&self.last_failure) = failure.kind;
    }

    fn note_failure(&self, asked: &Signal, from: Option<f64>, failure: Failure) -> Failure {
        let short = |name: &str| excerpt(name, 1000);
        let signal = Signal::new(&short(&asked.instrument), &short(&asked.channel), &short(&asked.quantity));
        crate::lock(&self.unread).push(Unread { signal, from, error: excerpt(&failure.message, 2000) });
        self.pass_on(&failure);
        failure
    }

    pub fn recollections(&self) -> Vec<Recollection> {
        crate::lock(&self.history).clone()
    }

    pub fn times_on(&self) -> Vec<RecordedTimeOn> {
        crate::lock(&self.time_on).clone()
    }

    pub fn readings(&self) -> Vec<Reading> {
        let answers = crate::lock(&self.answers);
        let reading = |(signal, answer): &Answered| {
            Some(Reading { instrument: signal.instrument.clone(), observation: answer.clone().ok()? })
        };
        answers.iter().filter_map(reading).collect()
    }
}

#[async_trait::async_trait]
impl Observer for Recorder {
    async fn observe(&self, signal: &Signal) -> Result<Observation, Failure> {
        {
            let answers = crate::lock(&self.answers);
            if let Some((_, answer)) = answers.iter().find(|(asked, _)| asked == signal) {
                return answer.clone().inspect_err(|failure| self.pass_on(failure));
            } else if answers.len() >= MAX_READINGS {
                return Err(Failure::new(format!("the rules may read at most {MAX_READINGS} values for one plan")));
            }
        }
        let answer = self.observer.observe(signal).await;
        let answer = answer.map_err(|failure| self.note_failure(signal, None, failure));
        crate::lock(&self.answers).push((signal.clone(), answer.clone()));
        answer
    }

    async fn history(&self, signal: &Signal, from: f64) -> Result<Vec<PastValue>, Failure> {
        let failed = |failure| self.note_failure(signal, Some(from), failure);
        let values = self.observer.history(signal, from).await.map_err(failed)?;
        let mut history = crate::lock(&self.history);
        if history.iter().map(|known| known.values.len() + 20).sum::<usize>() + values.len() > MAX_PAST_VALUES {
            let message = format!("the rules may get at most {MAX_PAST_VALUES} past values for one plan");
            return Err(failed(Failure::new(message)));
        }
        history.push(Recollection { signal: signal.clone(), from, values: values.clone() });
        Ok(values)
    }

    async fn time_on(&self, output: &Signal, from: f64, now: f64) -> Result<TimeOn, Failure> {
        let failed = |failure| self.note_failure(output, Some(from), failure);
        let sum = self.observer.time_on(output, from, now).await.map_err(failed)?;
        let mut sums = crate::lock(&self.time_on);
        if sums.len() >= MAX_READINGS {
            return Err(failed(Failure::new(format!("the rules may get at most {MAX_READINGS} sums for one plan"))));
        }
        sums.push(RecordedTimeOn { signal: output.clone(), from, sum });
        Ok(sum)
    }

    async fn reach(&self, alias: &str, role: &str) -> Result<Option<Arc<Profile>>, Failure> {
        let question = [alias, role].map(str::to_owned);
        if let Some(answer) = crate::lock(&self.reached).get(&question) {
            return answer.clone().inspect_err(|failure| self.pass_on(failure));
        }
        let answer = self.observer.reach(alias, role).await;
        let answer = answer.map_err(|failure| self.note_failure(&Signal::new(alias, "", role), None, failure));
        crate::lock(&self.reached).insert(question, answer.clone());
        answer
    }
}
