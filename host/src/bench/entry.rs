//! What the bench writes into the ledger. `docs/ledger.md` lists the keys.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Serialize;
use serde_json::Value;

use super::{Call, Instrument};
use crate::compat;
use crate::gate::{Checked, Judgement};
use crate::plan::{Failure, Identity, Object, StepOutcome, StepStatus};
use crate::text::excerpt;
use crate::witness::{self, Ledger, Phase, Receipt, Synced};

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
}

/// The keys of every record of a call.
#[derive(Serialize)]
struct Entry<T> {
    initiator: String,
    os_user: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    operator: Option<String>,
    node_alias: Option<String>,
    server_url: Option<String>,
    instrument: Option<Identity>,
    simulated: bool,
    operation: String,
    params: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<String>,
    #[serde(flatten)]
    labels: Object,
    #[serde(flatten)]
    body: T,
}

/// Which code and settings judged a plan.
#[derive(Serialize)]
struct Hashes {
    labgate: &'static str,
    configuration: String,
    driver: Option<String>,
    rules: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Intent {
    #[serde(flatten)]
    judgement: Option<Judgement>,
    hashes: Hashes,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// How a plan went.
#[derive(Serialize)]
pub struct Outcome {
    pub accepted_sha256: String,
    pub steps: Vec<SentStep>,
    /// What was in the instrument's error queue before the first step.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale_errors: Vec<String>,
}

#[derive(Serialize)]
pub struct SentStep {
    pub text: String,
    pub time: jiff::Timestamp,
    #[serde(flatten)]
    pub outcome: StepOutcome,
}

impl Outcome {
    /// The step that ended the plan early.
    pub fn failed_step(&self) -> Option<&SentStep> {
        self.steps.iter().find(|step| step.outcome.status != StepStatus::Done)
    }

    pub fn phase(&self) -> Phase {
        match self.failed_step().map(|step| step.outcome.status) {
            None => Phase::Completed,
            Some(StepStatus::Unknown) => Phase::Unknown,
            Some(_) => Phase::Failed,
        }
    }
}

impl Call {
    /// Puts the intent on disk. Without that, nothing is sent.
    pub(super) async fn witness_intent(&self, plan: Checked) -> Result<Synced<Checked>, Failure> {
        let entry = self.entry(self.intent(Some(Judgement::clone(&plan)), None));
        let accepted = self.write(move |ledger| ledger.lock()?.accept(&entry, plan)).await;
        if let Ok(plan) = &accepted {
            let mut facts = crate::lock(&self.facts);
            (facts.accepted, facts.needs_no_refusal) = (Some(plan.receipt().sha256.clone()), true);
        }
        accepted.map_err(|error| Failure::new(format!("nothing was sent, as the ledger cannot be written: {error}")))
    }

    /// Records any other event of this call. The keys of `body` join those of every record.
    pub async fn witness(&self, phase: Phase, body: impl Serialize) -> Result<Receipt, String> {
        let entry = serde_json::to_value(self.entry(body)).map_err(|error| error.to_string())?;
        self.write(move |ledger| ledger.append(phase, &entry)).await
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

    async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&Ledger) -> Result<T, witness::Error> + Send + 'static,
    ) -> Result<T, String> {
        let ledger = self.bench.ledger.clone();
        let written = tokio::task::spawn_blocking(move || write(&ledger)).await;
        written.map_err(|panic| panic.to_string())?.map_err(|error| error.to_string())
    }

    fn intent(&self, judgement: Option<Judgement>, error: Option<String>) -> Intent {
        let rules = self.bench.gate.rules().iter().map(|rule| &rule.plugin);
        let hashes = Hashes {
            labgate: env!("CARGO_PKG_VERSION"),
            configuration: self.bench.config.source.sha256(),
            driver: crate::lock(&self.facts).instrument.as_ref().map(|one| one.driver.plugin.origin.sha256.clone()),
            rules: rules.map(|rule| (rule.about.name.clone(), rule.origin.sha256.clone())).collect(),
        };
        Intent { judgement, hashes, error }
    }

    fn entry<T>(&self, body: T) -> Entry<T> {
        static OS_USER: LazyLock<String> = LazyLock::new(whoami::username);
        let facts = crate::lock(&self.facts);
        let identity = facts.instrument.as_ref().map(|instrument| instrument.profile().identity.clone());
        Entry {
            initiator: self.caller.initiator.clone(),
            os_user: &OS_USER,
            operator: self.bench.config.operator.clone(),
            node_alias: facts.instrument.as_ref().map(|instrument| instrument.alias.clone()),
            server_url: facts.instrument.as_ref().map(|instrument| instrument.address.to_string()),
            simulated: identity.as_ref().is_some_and(Identity::is_simulated),
            instrument: identity,
            operation: self.tool.name.clone(),
            params: self.recordable_arguments(),
            job_id: self.text("job_id").map(|id| if id.len() > 1000 { excerpt(id, 200) } else { id.into() }),
            labels: compat::place_labels(facts.labels.clone()),
            body,
        }
    }

    /// An argument that the tool does not declare may be a password meant for another tool, so only its name is kept.
    fn recordable_arguments(&self) -> Value {
        let kept = self.arguments.iter().map(|(name, value)| match self.tool.declares(name) {
            true => (name.clone(), value.clone()),
            false => (name.clone(), Value::Null),
        });
        let kept = Value::Object(kept.collect());
        if kept.to_string().len() <= MAX_ARGUMENT_BYTES { kept } else { Value::Null }
    }
}
