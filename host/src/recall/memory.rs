//! What each record adds to what is remembered.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::history::{History, Pending};
use crate::gate::Reading;
use crate::short_hash;
use labgate_ledger::{Mark, Phase};
use labgate_model::{Deadline, Effect, Observation, StepStatus, is_within};

/// Raise this when the meaning of a snapshot changes.
const FORMAT: u32 = 1;
/// How many `request_id`s are remembered at the least.
const MAX_CLAIMS: usize = 10_000;
const MAX_DOUBTS: usize = 256;

/// The keys of a record that matter here.
#[derive(Deserialize)]
pub(super) struct Seen {
    pub sha256_hex: String,
    phase: Phase,
    endpoint: Option<String>,
    request_id: Option<String>,
    accepted_sha256: Option<String>,
    begun_sha256: Option<String>,
    #[serde(default)]
    steps: Vec<SeenStep>,
    timestamp_utc: Timestamp,
    plan_time: Option<Timestamp>,
    #[serde(default)]
    deadlines: Vec<Deadline>,
    node_alias: Option<String>,
    operation: Option<String>,
    #[serde(default)]
    observations: Vec<serde_json::Value>,
    /// These two are of a safe state.
    status: Option<String>,
    channel: Option<String>,
    #[serde(default)]
    read_back: Vec<Observation>,
}

#[derive(Serialize, Deserialize)]
struct SeenStep {
    text: String,
    #[serde(default)]
    effects: Vec<Effect>,
    status: Option<StepStatus>,
    time: Option<Timestamp>,
}

/// The records of the call that has used a `request_id`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Claim {
    pub accepted: Mark,
    pub outcome: Option<Mark>,
    pub result: Option<Mark>,
}

/// An `accepted` record that has no outcome.
#[derive(Serialize, Deserialize)]
struct Unfinished {
    endpoint: String,
    at: Mark,
    time: Timestamp,
    steps: Vec<SeenStep>,
}

#[derive(Serialize, Deserialize)]
pub struct Memory {
    format: u32,
    pub(super) last: Option<(Mark, String)>,
    /// By hash.
    unfinished: BTreeMap<String, Unfinished>,
    /// The `begun` records that have no `ended`, by hash.
    #[serde(default)]
    unended: BTreeMap<String, Mark>,
    /// For each endpoint, the hashes of the steps whose outcome is unknown.
    doubts: BTreeMap<String, VecDeque<String>>,
    claims: BTreeMap<String, Claim>,
    /// By endpoint.
    histories: BTreeMap<String, History>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            format: FORMAT,
            last: None,
            unfinished: BTreeMap::new(),
            unended: BTreeMap::new(),
            doubts: BTreeMap::new(),
            claims: BTreeMap::new(),
            histories: BTreeMap::new(),
        }
    }
}

impl Memory {
    pub(super) fn is_current(&self) -> bool {
        self.format == FORMAT
    }

    /// The `accepted` records that have no outcome, with their endpoints.
    pub fn unfinished(&self) -> impl Iterator<Item = (&str, Mark)> {
        self.unfinished.values().map(|open| (&open.endpoint[..], open.at))
    }

    /// The `begun` records that have no `ended`.
    pub fn unended(&self) -> impl Iterator<Item = Mark> {
        self.unended.values().copied()
    }

    /// Whether the last time that this step was sent, its outcome was unknown.
    pub fn doubts(&self, endpoint: &str, step: &str) -> bool {
        self.doubts.get(endpoint).is_some_and(|steps| steps.contains(&short_hash(step)))
    }

    pub fn claim(&self, request_id: &str) -> Option<Claim> {
        self.claims.get(&short_hash(request_id)).copied()
    }

    pub fn history(&self, endpoint: &str) -> Option<&History> {
        self.histories.get(endpoint)
    }

    /// A channel that was on stays on when its ledger is moved away, so its deadline must stay too.
    pub(super) fn inherit_deadlines(&mut self, from: Self) {
        for (endpoint, old) in from.histories {
            self.histories.entry(endpoint).or_default().deadlines.extend(old.deadlines);
        }
    }

    pub(super) fn learn(&mut self, at: Mark, seen: Seen) {
        self.last = Some((at, seen.sha256_hex.clone()));
        self.learn_claim(at, &seen);
        match (seen.phase, &seen.begun_sha256) {
            (Phase::Begun, _) => _ = self.unended.insert(seen.sha256_hex.clone(), at),
            (Phase::Ended, Some(begun)) => _ = self.unended.remove(begun),
            _ => {}
        }
        let (Some(endpoint), time) = (seen.endpoint.clone(), seen.timestamp_utc) else { return };
        let history = self.histories.entry(endpoint.clone()).or_default();
        // What the rules are shown while a sweep is checked is how things would be, not how they are.
        // A refusal is recorded after its lease has gone, so a change may have overtaken its readings.
        if seen.operation.as_deref() != Some("sweep") && seen.plan_time >= history.last_accepted {
            let readings = seen.observations.iter().filter_map(|reading| Reading::deserialize(reading).ok());
            let own = readings.filter(|reading| Some(&reading.instrument) == seen.node_alias.as_ref());
            let own: Vec<Observation> = own.map(|reading| reading.observation).collect();
            if seen.phase == Phase::Accepted {
                history.add_former_values(&own, seen.steps.iter().flat_map(|step| &step.effects), time);
            }
            history.add_readings(own, time);
        }
        match seen.phase {
            Phase::Accepted => {
                history.last_accepted = Some(time);
                let pending = |deadline| Pending { deadline, since: time, accepted_sha256: seen.sha256_hex.clone() };
                seen.deadlines.into_iter().map(pending).for_each(|pending| history.add_deadline(pending));
                self.unfinished.insert(seen.sha256_hex, Unfinished { endpoint, at, time, steps: seen.steps });
            }
            Phase::MadeSafe => {
                history.last_made_safe = Some(time);
                history.add_readings(seen.read_back, time);
                let outer = seen.channel.unwrap_or_default();
                history.tell_off(&outer, time);
                let is_met = seen.status.as_deref() == Some("confirmed");
                history.deadlines.retain(|it| !(is_met && is_within(&it.deadline.channel, &outer)));
            }
            phase if phase.is_outcome() => {
                if let Some((hash, plan)) = seen.accepted_sha256.and_then(|hash| self.unfinished.remove_entry(&hash)) {
                    plan.add_effects(&hash, &seen.steps, history);
                    history.add_readings(seen.read_back, time);
                    self.learn_doubts(plan, &seen.steps);
                }
            }
            _ => {}
        }
    }

    fn learn_claim(&mut self, at: Mark, seen: &Seen) {
        let Some(id) = seen.request_id.as_deref().map(short_hash) else { return };
        match (seen.phase, self.claims.get_mut(&id)) {
            (Phase::Ended, Some(claim)) => (claim.outcome, claim.result) = (Some(at), Some(at)),
            (Phase::Accepted | Phase::Begun, _) => {
                _ = self.claims.entry(id).or_insert(Claim { accepted: at, outcome: None, result: None })
            }
            (Phase::Observed, Some(claim)) if seen.accepted_sha256.is_some() => _ = claim.result.get_or_insert(at),
            (phase, Some(claim)) if phase.is_outcome() && claim.outcome.is_none() => claim.outcome = Some(at),
            _ => {}
        }
        if self.claims.len() > MAX_CLAIMS + MAX_CLAIMS / 10 {
            let mut marks: Vec<Mark> = self.claims.values().map(|claim| claim.accepted).collect();
            marks.sort();
            self.claims.retain(|_, claim| claim.accepted >= marks[marks.len() - MAX_CLAIMS]);
        }
    }

    fn learn_doubts(&mut self, plan: Unfinished, sent: &[SeenStep]) {
        for (index, step) in plan.steps.into_iter().enumerate() {
            let status = status_of(sent, index);
            if status == StepStatus::Unknown {
                let doubts = self.doubts.entry(plan.endpoint.clone()).or_default();
                doubts.truncate(MAX_DOUBTS);
                doubts.push_front(short_hash(&step.text));
            } else if let Some(doubts) = self.doubts.get_mut(&plan.endpoint).filter(|_| status == StepStatus::Done) {
                let hash = short_hash(&step.text);
                doubts.retain(|doubt| *doubt != hash);
            }
        }
    }
}

fn status_of(sent: &[SeenStep], index: usize) -> StepStatus {
    sent.get(index).and_then(|sent| sent.status).unwrap_or(StepStatus::Unknown)
}

impl Unfinished {
    /// A step that was rejected may still have done a part of its work, so only one that was not sent counts for nothing.
    fn add_effects(&self, hash: &str, sent: &[SeenStep], history: &mut History) {
        if status_of(sent, 0) == StepStatus::NotSent {
            history.deadlines.retain(|pending| pending.accepted_sha256 != hash);
        }
        for (index, step) in self.steps.iter().enumerate().filter(|it| status_of(sent, it.0) != StepStatus::NotSent) {
            for effect in &step.effects {
                // The step happened some time between the two records. Take the time that makes a stretch longer.
                let answered = sent.get(index).and_then(|step| step.time).filter(|_| !effect.energises());
                history.add_effect(effect, answered.unwrap_or(self.time), status_of(sent, index) == StepStatus::Done);
            }
        }
    }
}
