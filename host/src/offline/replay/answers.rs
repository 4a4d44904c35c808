//! Answering the rules' questions from a record.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::recorded::Recorded;
use crate::plugin::{BenchView, Observer};
use labgate_model::{Failure, Observation, PastValue, Profile, Quality, Value};

/// Ends the verdict of a rule that failed for no fault of its own.
pub const NOT_RECORDED: &str = "it was not recorded with this plan";

pub struct Answers {
    plan: Arc<Recorded>,
    bench: BenchView,
    /// The observations given out. A value that the rules spelt in two ways was read twice, and may have differed.
    given: Mutex<BTreeSet<usize>>,
}

/// The same answers, but a value that was not recorded is given as unknown.
pub struct OrUnknown(pub Arc<Answers>);

#[async_trait::async_trait]
impl Observer for OrUnknown {
    async fn observe(&self, alias: &str, channel: &str, quantity: &str) -> Result<Observation, Failure> {
        match self.0.observe(alias, channel, quantity).await {
            Err(failure) if failure.message.ends_with(NOT_RECORDED) => {
                let (channel, quantity, time) = (channel.into(), quantity.into(), self.0.plan.plan_time.to_string());
                Ok(Observation {
                    channel,
                    quantity,
                    value: Value::Unknown,
                    unit: String::new(),
                    quality: Quality::Bad,
                    time,
                })
            }
            answer => answer,
        }
    }

    async fn history(&self, alias: &str, channel: &str, quantity: &str, from: f64) -> Result<Vec<PastValue>, Failure> {
        self.0.history(alias, channel, quantity, from).await
    }

    async fn reach(&self, alias: &str, role: &str) -> Result<Option<Arc<Profile>>, Failure> {
        self.0.reach(alias, role).await
    }
}

impl Answers {
    pub fn new(plan: Arc<Recorded>, bench: BenchView) -> Arc<Self> {
        Arc::new(Self { plan, bench, given: Mutex::default() })
    }

    /// The failure that this very question met with.
    fn check_unread(&self, question: [&str; 3], is_history: bool) -> Result<(), Failure> {
        let mut unread = self.plan.unread.iter().filter(|it| it.from.is_some() == is_history);
        let failed = unread.find(|it| [&it.instrument[..], &it.channel, &it.quantity] == question);
        failed.map_or(Ok(()), |failed| Err(Failure::new(&failed.error)))
    }

    /// Whether two spellings are of one quantity. Without the instrument's channels, `recorded` must be spelt in full.
    fn is_same(&self, [alias, channel, quantity]: [&str; 3], recorded: [&str; 3]) -> bool {
        let known = self.bench.iter().find(|profile| profile.alias == alias && profile.channels.is_some());
        let exact = |channel, quantity| Some(&known?.quantity(channel, quantity).ok()?.0.name);
        let tail = |channel: &str| format!("/{}", channel.to_lowercase());
        alias == recorded[0]
            && quantity.eq_ignore_ascii_case(recorded[2])
            && match (exact(channel, quantity), exact(recorded[1], recorded[2])) {
                (Some(asked), Some(recorded)) => asked == recorded,
                _ => tail(recorded[1]).ends_with(&tail(channel)),
            }
    }
}

#[async_trait::async_trait]
impl Observer for Answers {
    async fn observe(&self, alias: &str, channel: &str, quantity: &str) -> Result<Observation, Failure> {
        let (question, readings) = ([alias, channel, quantity], &self.plan.observations);
        self.check_unread(question, false)?;
        let mut fitting: Vec<usize> = (0..readings.len()).collect();
        fitting.retain(|index| {
            let Observation { channel, quantity, .. } = &readings[*index].observation;
            self.is_same(question, [&readings[*index].instrument, channel, quantity])
        });
        let mut given = crate::lock(&self.given);
        let index = fitting.iter().find(|index| !given.contains(*index)).or(fitting.first());
        let index = *index.ok_or_else(|| Failure::new(NOT_RECORDED).about(alias))?;
        given.insert(index);
        Ok(readings[index].observation.clone())
    }

    async fn history(&self, alias: &str, channel: &str, quantity: &str, from: f64) -> Result<Vec<PastValue>, Failure> {
        let question = [alias, channel, quantity];
        let fitting =
            self.plan.history.iter().filter(|it| self.is_same(question, [&it.instrument, &it.channel, &it.quantity]));
        let Some(past) = fitting.filter(|it| it.from <= from).max_by(|a, b| a.from.total_cmp(&b.from)) else {
            self.check_unread(question, true)?;
            return Err(Failure::new(format!("so far back, {NOT_RECORDED}")).about(alias));
        };
        Ok(PastValue::since(past.values.clone(), from))
    }

    /// An instrument of which nothing was recorded was not there.
    async fn reach(&self, alias: &str, role: &str) -> Result<Option<Arc<Profile>>, Failure> {
        self.check_unread([alias, "", role], false)?;
        let was_read = self.plan.observations.iter().any(|reading| reading.instrument == alias);
        match self.bench.iter().find(|profile| profile.alias == alias && was_read) {
            Some(profile) if profile.channels.is_none() => {
                Err(Failure::new(format!("its model is not configured, and {NOT_RECORDED}")).about(alias))
            }
            profile => Ok(profile.cloned()),
        }
    }
}
