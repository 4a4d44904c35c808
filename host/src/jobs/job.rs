//! A job, as its callers see it.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use labgate_model::{Failure, Object, Verdict};
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::instruments::Instrument;
use crate::pipeline::{Call, Client, Lab, Progress, Reply};

const MAX_WARNINGS: usize = 5;
/// Clients give up on a call after 30 s or more.
const DEFAULT_WAIT_S: f64 = 25.0;

pub struct Job {
    pub owner: Weak<Client>,
    pub initiator: String,
    pub handle: String,
    pub job_id: String,
    /// The `request_id`, and the arguments that it is bound to.
    pub request: Option<(String, Object)>,
    pub points: usize,
    pub began: jiff::Timestamp,
    pub cancel: CancellationToken,
    /// The instruments that it has used, each with whether it was under a stop already then.
    pub instruments: Mutex<Vec<(Arc<Instrument>, bool)>>,
    /// The first of each `rule_id`.
    pub warnings: Mutex<Vec<Verdict>>,
    pub progress: watch::Sender<Progress>,
    pub rows: watch::Sender<usize>,
    pub result: watch::Sender<Option<Result<Reply, Failure>>>,
}

impl Job {
    pub fn watch(&self, lab: &Lab, instrument: &Arc<Instrument>) {
        let mut instruments = crate::lock(&self.instruments);
        if !instruments.iter().any(|(known, _)| Arc::ptr_eq(known, instrument)) {
            instruments.push((instrument.clone(), lab.latch.check(&instrument.endpoint).is_err()));
        }
    }

    pub fn is_running(&self) -> bool {
        self.result.borrow().is_none()
    }

    pub fn warn(&self, verdict: &Verdict) {
        let mut warnings = crate::lock(&self.warnings);
        if warnings.len() < MAX_WARNINGS && warnings.iter().all(|known| known.rule_id != verdict.rule_id) {
            warnings.push(verdict.clone());
        }
    }

    /// A log that was begun during a stop is not ended by it.
    pub fn is_stopped(&self, lab: &Lab) -> bool {
        crate::lock(&self.instruments).iter().any(|(it, was)| !was && lab.latch.check(&it.endpoint).is_err())
    }

    pub fn trip(&self, lab: &Lab) -> Option<String> {
        crate::lock(&self.instruments).iter().find_map(|(instrument, _)| lab.latch.cause(&instrument.endpoint))
    }

    /// The alias of an instrument that has gone safe as a whole, or in a channel that the sweep uses.
    pub fn went_safe(&self, lab: &Lab, uses: impl Fn(&Instrument, &str) -> bool) -> Option<String> {
        let instruments = crate::lock(&self.instruments).clone();
        let has_gone = |it: &Instrument| {
            let gone = lab.records.remember(|past| Some(past.history(&it.endpoint)?.made_safe_since(self.began)));
            gone.ok().flatten().iter().flatten().any(|channel| channel.is_empty() || uses(it, channel))
        };
        instruments.iter().find(|(it, _)| has_gone(it)).map(|(it, _)| it.alias.clone())
    }

    pub fn is_simulated(&self) -> bool {
        crate::lock(&self.instruments).iter().any(|(instrument, _)| instrument.profile().identity.is_simulated())
    }

    pub fn describe(&self, state: &str) -> Object {
        let keys = [
            ("state", json!(state)),
            ("handle", json!(self.handle)),
            ("job_id", json!(self.job_id)),
            ("points", json!(self.points)),
            ("rows", json!(*self.rows.borrow())),
            ("verdicts", json!(*crate::lock(&self.warnings))),
        ];
        keys.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }

    /// Its result or, if that takes longer than `wait_s`, how far it has come.
    pub async fn attend(&self, call: &Call, wait_s: Option<f64>) -> Result<Reply, Failure> {
        let patience = Duration::from_secs_f64(wait_s.unwrap_or(DEFAULT_WAIT_S));
        let patience = tokio::time::sleep(if call.caller.stays { Duration::MAX } else { patience });
        let mut result = self.result.subscribe();
        let mut progress = self.progress.subscribe();
        tokio::pin!(patience);
        loop {
            if let Some(result) = result.borrow_and_update().clone() {
                return result;
            }
            tokio::select! {
                _ = result.changed() => {}
                _ = progress.changed() => call.caller.report(progress.borrow_and_update().clone()),
                () = &mut patience => {
                    let message = self.progress.borrow().message.clone();
                    return Ok(Reply::new(self.describe("running")).with("progress", message));
                }
            }
        }
    }
}
