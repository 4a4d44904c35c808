//! What a call writes into the ledger. `docs/ledger.md` lists the keys.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::task::{JoinError, JoinHandle};

use super::replay::Channels;
use super::rulebook::Hashes;
use super::send::Outcome;
use super::underway::Underway;
use super::{Call, Instrument, Scribe, Tool, retry, screen};
use crate::compat;
use crate::gate::{Checked, Cleared, Judgement};
use crate::input::json::Budget;
use crate::plugin::manifest::Protocol;
use labgate_ledger::{Phase, Receipt, Synced};
use labgate_model::text::excerpt;
use labgate_model::{Failure, Object};

/// Larger arguments are refused, and their refusal is recorded without them.
pub const MAX_ARGUMENT_BYTES: usize = 128 << 10;
/// How long a switch-off waits for its `accepted` record.
const LEDGER_PATIENCE: Duration = Duration::from_secs(1);

/// What a call has found out so far, kept so that a refusal at any point can record it.
#[derive(Default)]
pub struct Facts {
    pub instrument: Option<Arc<Instrument>>,
    pub labels: Object,
    pub judgement: Option<Judgement>,
    /// The hash of its `accepted` record.
    pub accepted: Option<String>,
    /// Says that its outcome is still to come, while its driver sleeps and others have the lease.
    pub underway: Option<Underway>,
    /// What is wrong with an argument that does not change what the call means.
    pub stray_argument: Option<Failure>,
    /// Why the operator's latest edit could not be put in force.
    pub unwitnessed_edit: Option<Failure>,
    /// True once the call has its record, or has turned out to change nothing.
    pub needs_no_refusal: bool,
    /// True once a job of its own has taken over, which words and records its own failures.
    pub is_delegated: bool,
}

#[derive(Serialize)]
struct Intent {
    #[serde(flatten)]
    judgement: Option<Judgement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    driver: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    channels: Option<Channels>,
    hashes: Hashes,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// The `accepted` record of a plan: its hash, or why there is none.
pub enum Accepted {
    Known(Result<String, String>),
    /// A switch-off has not waited for it.
    Late(JoinHandle<Result<Synced<Checked>, Failure>>),
}

impl Accepted {
    pub async fn receipt(self, call: &Call) -> Result<String, String> {
        let hash = match self {
            Self::Known(hash) => hash,
            Self::Late(writing) => joined(writing.await).map(|it| it.receipt().sha256.clone()).map_err(|it| it.message),
        };
        let mut facts = crate::lock(&call.facts);
        facts.accepted = hash.clone().ok();
        facts.needs_no_refusal = true;
        hash
    }
}

fn joined<T>(task: Result<Result<T, Failure>, JoinError>) -> Result<T, Failure> {
    task.unwrap_or_else(|panic| Err(Failure::new(format!("labgate has a bug: {panic}"))))
}

impl Call {
    /// Puts the intent on disk, and under the same lock claims its `request_id` and spends its approval. Without all
    /// of that, nothing is sent but a switch-off.
    pub(super) async fn witness_intent(&self, plan: Checked) -> Result<(Cleared, Accepted), Failure> {
        let switch_off = plan.as_switch_off();
        let mut writing = tokio::spawn(self.accept(plan));
        let accepted = match switch_off {
            None => joined(writing.await)?,
            Some(switch_off) => match tokio::time::timeout(LEDGER_PATIENCE, &mut writing).await.map(joined) {
                Ok(Ok(accepted)) => accepted,
                Ok(Err(failure)) => return Ok((switch_off, Accepted::Known(Err(failure.message)))),
                Err(_) => return Ok((switch_off, Accepted::Late(writing))),
            },
        };
        let hash = accepted.receipt().sha256.clone();
        Ok((accepted.into(), Accepted::Known(Ok(hash))))
    }

    fn accept(&self, plan: Checked) -> impl Future<Output = Result<Synced<Checked>, Failure>> + use<> {
        let entry = self.entry(self.intent(Some(Judgement::clone(&plan)), None));
        let bench = self.bench.clone();
        let request_id = self.text("request_id").map(str::to_owned).filter(|_| !plan.is_switch_off());
        let consequence = if plan.as_switch_off().is_some() { "" } else { "nothing was sent, as " };
        let scribe = self.scribe();
        async move {
            let accepted = scribe.write(move |ledger| {
                let mut locked = ledger.lock()?;
                if let Some(id) = request_id
                    && bench.recall.with(|past| past.claim(&id).is_some())?
                {
                    return Ok(Err(retry::taken(&id)));
                }
                if let Some(Err(error)) = plan.approval().map(|approval| bench.approvals.spend(&approval.id)) {
                    return Ok(Err(Failure::new(format!("nothing was sent, as the approval cannot be used: {error}"))));
                }
                locked.accept(&entry, plan).map(Ok)
            });
            accepted.await.map_err(|error| {
                Failure::new(format!(
                    "{consequence}the ledger cannot be written: {error}. Switching off and emergency_stop work without it"
                ))
            })?
        }
    }

    /// An outcome needs the `accepted` record that it belongs to.
    pub(super) async fn witness_outcome(
        &self,
        accepted: &Result<String, String>,
        outcome: &Outcome,
    ) -> Result<(), String> {
        let mut keys = json!(outcome);
        keys["accepted_sha256"] = accepted.clone()?.into();
        let recorded = self.witness(outcome.phase(), keys).await;
        crate::lock(&self.facts).underway = None;
        recorded.map(drop)
    }

    /// Records any other event of this call. The keys of `body` join those of every record.
    pub async fn witness(&self, phase: Phase, body: impl Serialize) -> Result<Receipt, String> {
        let entry = self.entry(body);
        self.scribe().write(move |ledger| ledger.append(phase, &entry)).await
    }

    /// Records that a changing tool sent nothing, and why.
    pub(super) async fn witness_refusal(&self, failure: Failure) -> Failure {
        if self.flag("dry_run") || crate::lock(&self.facts).needs_no_refusal {
            return failure;
        }
        let judgement = crate::lock(&self.facts).judgement.take();
        match self.witness(Phase::Refused, self.intent(judgement, Some(failure.message.clone()))).await {
            Ok(receipt) => failure.with("witness_hash", receipt.sha256),
            Err(error) => failure.with("witness_error", error),
        }
    }

    pub fn scribe(&self) -> Scribe {
        self.bench.scribe(&self.caller.initiator)
    }

    fn intent(&self, judgement: Option<Judgement>, error: Option<String>) -> Intent {
        let driver = crate::lock(&self.facts).instrument.as_ref().map(|one| one.driver.plugin.origin.sha256.clone());
        let hashes = self.rulebook().hashes(driver);
        let judged = crate::lock(&self.facts).instrument.clone().filter(|_| judgement.is_some());
        let driver = judged.as_ref().map(|one| one.config.driver.clone());
        let server = judged.filter(|one| one.manifest.protocol == Protocol::Opcua);
        let channels = server.and_then(|one| Channels::pack(one.profile().channels.as_ref()?));
        Intent { judgement, driver, channels, hashes, error }
    }

    pub(super) fn entry(&self, body: impl Serialize) -> Object {
        let facts = crate::lock(&self.facts);
        let mut entry = self.scribe().keys(&self.tool.name, facts.instrument.as_deref(), json!(body));
        entry.insert("params".into(), self.recordable_arguments());
        for key in ["job_id", "request_id"] {
            let id = self.text(key).map(|id| if id.len() > 1000 { excerpt(id, 200) } else { id.into() });
            entry.extend(id.map(|id| (key.into(), id.into())));
        }
        entry.extend(compat::place_labels(facts.labels.clone()));
        entry
    }

    pub(super) fn recordable_arguments(&self) -> Value {
        let kept = Value::Object(screen::arguments(&self.bench, Some(&self.tool), &self.arguments));
        let text = kept.to_string();
        let fits = text.len() <= MAX_ARGUMENT_BYTES && Budget::mib(Tool::TREE_MIB).spend(text.as_bytes()).is_ok();
        if fits { kept } else { Value::Null }
    }
}
