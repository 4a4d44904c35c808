//! What each record adds to what is remembered.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::plan::{Effect, StepStatus};
use crate::short_hash;
use crate::witness::{Mark, Phase};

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
    #[serde(default)]
    steps: Vec<SeenStep>,
}

#[derive(Serialize, Deserialize)]
struct SeenStep {
    text: String,
    #[serde(default)]
    effects: Vec<Effect>,
    status: Option<StepStatus>,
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
    steps: Vec<SeenStep>,
}

#[derive(Serialize, Deserialize)]
pub struct Memory {
    format: u32,
    pub(super) last: Option<(Mark, String)>,
    /// By hash.
    unfinished: BTreeMap<String, Unfinished>,
    /// For each endpoint, the hashes of the steps whose outcome is unknown.
    doubts: BTreeMap<String, VecDeque<String>>,
    claims: BTreeMap<String, Claim>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            format: FORMAT,
            last: None,
            unfinished: BTreeMap::new(),
            doubts: BTreeMap::new(),
            claims: BTreeMap::new(),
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

    /// Whether the last time that this step was sent, its outcome was unknown.
    pub fn doubts(&self, endpoint: &str, step: &str) -> bool {
        self.doubts.get(endpoint).is_some_and(|steps| steps.contains(&short_hash(step)))
    }

    pub fn claim(&self, request_id: &str) -> Option<Claim> {
        self.claims.get(&short_hash(request_id)).copied()
    }

    pub(super) fn learn(&mut self, at: Mark, seen: Seen) {
        self.last = Some((at, seen.sha256_hex.clone()));
        self.learn_claim(at, &seen);
        match (seen.phase, seen.endpoint) {
            (Phase::Accepted, Some(endpoint)) => {
                self.unfinished.insert(seen.sha256_hex, Unfinished { endpoint, at, steps: seen.steps });
            }
            (phase, _) if phase.is_outcome() => {
                if let Some(plan) = seen.accepted_sha256.and_then(|hash| self.unfinished.remove(&hash)) {
                    self.learn_outcome(plan, &seen.steps);
                }
            }
            _ => {}
        }
    }

    fn learn_claim(&mut self, at: Mark, seen: &Seen) {
        let Some(id) = seen.request_id.as_deref().map(short_hash) else { return };
        match (seen.phase, self.claims.get_mut(&id)) {
            (Phase::Accepted, _) => _ = self.claims.insert(id, Claim { accepted: at, outcome: None, result: None }),
            (Phase::Observed, Some(claim)) if seen.accepted_sha256.is_some() => claim.result = Some(at),
            (phase, Some(claim)) if phase.is_outcome() => claim.outcome = Some(at),
            _ => {}
        }
        if self.claims.len() > MAX_CLAIMS + MAX_CLAIMS / 10 {
            let mut marks: Vec<Mark> = self.claims.values().map(|claim| claim.accepted).collect();
            marks.sort();
            self.claims.retain(|_, claim| claim.accepted >= marks[marks.len() - MAX_CLAIMS]);
        }
    }

    fn learn_outcome(&mut self, plan: Unfinished, sent: &[SeenStep]) {
        for (index, step) in plan.steps.into_iter().enumerate() {
            let status = sent.get(index).and_then(|sent| sent.status).unwrap_or(StepStatus::Unknown);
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
