//! What the rules were told about the bench. It is recorded, so that a verdict can be replayed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::plugin::Observer;
use labgate_model::text::excerpt;
use labgate_model::{Failure, Observation, PastValue, Profile, Reading, Recollection, Unread};

/// Keeps the ledger record of one plan well under its size limit.
const MAX_READINGS: usize = 256;
const MAX_PAST_VALUES: usize = 5000;

/// An alias, a channel and a quantity, and what came of asking for them.
type Answered = ([String; 3], Result<Observation, Failure>);

type Reached = Result<Option<Arc<Profile>>, Failure>;

/// Asks each question once, so that all rules judge the same values.
pub struct Recorder {
    observer: Arc<dyn Observer>,
    answers: Mutex<Vec<Answered>>,
    history: Mutex<Vec<Recollection>>,
    /// By alias and role.
    reached: Mutex<BTreeMap<[String; 2], Reached>>,
    /// At most one for each rule, since a failure ends it.
    unread: Mutex<Vec<Unread>>,
}

impl Recorder {
    pub fn new(observer: Arc<dyn Observer>) -> Arc<Self> {
        let (answers, history, reached, unread) = Default::default();
        Arc::new(Self { observer, answers, history, reached, unread })
    }

    pub fn unread(&self) -> Vec<Unread> {
        crate::lock(&self.unread).clone()
    }

    fn note_failure(&self, question: [&str; 3], from: Option<f64>, failure: Failure) -> Failure {
        let [instrument, channel, quantity] = question.map(|name| excerpt(name, 1000));
        let error = excerpt(&failure.message, 2000);
        crate::lock(&self.unread).push(Unread { instrument, channel, quantity, from, error });
        failure
    }

    pub fn recollections(&self) -> Vec<Recollection> {
        crate::lock(&self.history).clone()
    }

    pub fn readings(&self) -> Vec<Reading> {
        let answers = crate::lock(&self.answers);
        let reading = |([alias, ..], answer): &Answered| {
            Some(Reading { instrument: alias.clone(), observation: answer.clone().ok()? })
        };
        answers.iter().filter_map(reading).collect()
    }
}

#[async_trait::async_trait]
impl Observer for Recorder {
    async fn observe(&self, alias: &str, channel: &str, quantity: &str) -> Result<Observation, Failure> {
        let question = [alias, channel, quantity].map(str::to_owned);
        {
            let answers = crate::lock(&self.answers);
            if let Some((_, answer)) = answers.iter().find(|(asked, _)| *asked == question) {
                return answer.clone();
            } else if answers.len() >= MAX_READINGS {
                return Err(Failure::new(format!("the rules may read at most {MAX_READINGS} values for one plan")));
            }
        }
        let answer = self.observer.observe(alias, channel, quantity).await;
        let answer = answer.map_err(|failure| self.note_failure([alias, channel, quantity], None, failure));
        crate::lock(&self.answers).push((question, answer.clone()));
        answer
    }

    async fn history(&self, alias: &str, channel: &str, quantity: &str, from: f64) -> Result<Vec<PastValue>, Failure> {
        let failed = |failure| self.note_failure([alias, channel, quantity], Some(from), failure);
        let values = self.observer.history(alias, channel, quantity, from).await.map_err(failed)?;
        let mut history = crate::lock(&self.history);
        if history.iter().map(|known| known.values.len() + 20).sum::<usize>() + values.len() > MAX_PAST_VALUES {
            let message = format!("the rules may get at most {MAX_PAST_VALUES} past values for one plan");
            return Err(failed(Failure::new(message)));
        }
        let [instrument, channel, quantity] = [alias, channel, quantity].map(str::to_owned);
        history.push(Recollection { instrument, channel, quantity, from, values: values.clone() });
        Ok(values)
    }

    async fn reach(&self, alias: &str, role: &str) -> Result<Option<Arc<Profile>>, Failure> {
        let question = [alias, role].map(str::to_owned);
        if let Some(answer) = crate::lock(&self.reached).get(&question) {
            return answer.clone();
        }
        let answer = self.observer.reach(alias, role).await;
        let answer = answer.map_err(|failure| self.note_failure([alias, "", role], None, failure));
        crate::lock(&self.reached).insert(question, answer.clone());
        answer
    }
}
