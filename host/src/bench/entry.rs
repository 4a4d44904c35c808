//! What a call writes into the ledger. `docs/ledger.md` lists the keys.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::replay::Channels;
use super::rulebook::Hashes;
use super::{Call, Instrument, Scribe, Tool, retry, screen};
use crate::compat;
use crate::gate::{Checked, Judgement};
use crate::input::json::Budget;
use crate::plan::{Failure, Object};
use crate::plugin::manifest::Protocol;
use crate::text::excerpt;
use crate::witness::{Phase, Receipt, Synced};

/// Larger arguments are refused, and their refusal is recorded without them.
pub const MAX_ARGUMENT_BYTES: usize = 128 << 10;

/// What a call has found out so far, kept so that a refusal at any point can record it.
#[derive(Default)]
pub struct Facts {
    pub instrument: Option<Arc<Instrument>>,
    pub labels: Object,
    pub judgement: Option<Judgement>,
    /// The hash of its `accepted` record.
    pub accepted: Option<String>,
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

impl Call {
    /// Puts the intent on disk, and under the same lock claims its `request_id` and spends its approval. Without all
    /// of that, nothing is sent.
    pub(super) async fn witness_intent(&self, plan: Checked) -> Result<Synced<Checked>, Failure> {
        let entry = self.entry(self.intent(Some(Judgement::clone(&plan)), None));
        let (bench, request_id) = (self.bench.clone(), self.text("request_id").map(str::to_owned));
        let scribe = self.scribe();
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
        let accepted = accepted.await.map_err(|error| {
            Failure::new(format!(
                "nothing was sent, as the ledger cannot be written: {error}. emergency_stop works without it"
            ))
        })??;
        let mut facts = crate::lock(&self.facts);
        (facts.accepted, facts.needs_no_refusal) = (Some(accepted.receipt().sha256.clone()), true);
        Ok(accepted)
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
