//! Taking one instrument to the safe state that its driver declares. It needs no rule, no free lease and no disk.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::scribe::Scribe;
use super::send::SentStep;
use super::{Instrument, Session};
use crate::plan::{Failure, Observation, Quality, StepOutcome, StepStatus};
use crate::plugin::{SafeStep, SafeSteps};
use crate::witness::Phase;

/// How long an instrument may take to read back as safe, as a spindle does that runs down.
const SETTLING: Duration = Duration::from_secs(3);
/// How long the later steps wait for the answer to a SCPI step before they go out unconfirmed.
const STEP_PATIENCE: Duration = Duration::from_secs(1);
const ROUND_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It reads back as safe, or has nothing to switch off.
    Confirmed,
    Unconfirmed,
    /// The operator has said to leave it running.
    Exempt,
}

#[derive(Serialize)]
pub struct Report {
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    pub steps: Vec<SentStep>,
    pub read_back: Vec<Observation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Report {
    pub fn untouched(status: Status, error: Option<String>) -> Self {
        Self { status, channel: None, steps: Vec::new(), read_back: Vec::new(), error }
    }

    /// Records it if the ledger can be written. `why` is such as `emergency_stop`.
    pub async fn witness(&self, scribe: &Scribe, why: &str, instrument: &Instrument) -> Result<String, String> {
        scribe.record(Phase::MadeSafe, why, Some(instrument), json!(self)).await.map(|receipt| receipt.sha256)
    }
}

/// Sends the safe state of a channel, or of the whole instrument, once it is this instrument's `turn`.
pub async fn drive(session: &Arc<Session>, channel: Option<&str>, turn: impl Future<Output = ()>) -> Report {
    let mut report = Report { channel: channel.map(Into::into), ..Report::untouched(Status::Unconfirmed, None) };
    overtake(session, channel).await;
    let mut result = session.reconnect().await;
    if result.is_ok() {
        turn.await;
        for _ in 0..2 {
            let late = |_| Err(Failure::new(format!("it was not safe within {ROUND_PATIENCE:?}")));
            result = timeout(ROUND_PATIENCE, round(session, channel, &mut report)).await.unwrap_or_else(late);
            if result.is_ok() {
                report.status = Status::Confirmed;
                break;
            }
        }
    }
    Report { error: result.err().map(|failure| failure.message), ..report }
}

/// A step that was given up may still wait in the old connection, and would then run after what a new one sends. So
/// the safe state follows it down the old one first.
async fn overtake(session: &Arc<Session>, channel: Option<&str>) {
    let is_behind = |it: &mut super::lease::Connection| it.identified && it.link.is_exclusive() && !it.link.is_usable();
    if session.connection().await.is_ok_and(|mut connection| is_behind(&mut connection))
        && let Ok(safe) = declared(session, channel).await
    {
        post(session, &safe.steps).await;
    }
}

async fn declared(session: &Arc<Session>, channel: Option<&str>) -> Result<SafeSteps, Failure> {
    session.settle(session.instrument.driver.safe_state(session.clone(), channel.map(Into::into)).await).await
}

async fn round(session: &Arc<Session>, channel: Option<&str>, report: &mut Report) -> Result<(), Failure> {
    session.reconnect().await?;
    let safe = declared(session, channel).await?;
    let sent_before = report.steps.len();
    for (index, step) in safe.steps.iter().enumerate() {
        session.reconnect().await?;
        report.steps.push(send(session, step).await?);
        if !session.connection().await?.link.is_usable() {
            post(session, &safe.steps[index..]).await;
        }
    }
    let failed = report.steps[sent_before..].iter().find(|step| step.outcome.status != StepStatus::Done);
    match failed.filter(|_| safe.confirm.is_empty()) {
        Some(step) => Err(Failure::new(format!("`{}`: {}", step.text, step.outcome.message))),
        None if safe.confirm.is_empty() && !safe.steps.is_empty() => {
            Err(Failure::new("the safe state was sent, but the driver has no way to read it back"))
        }
        None => confirm(session, &safe, &mut report.read_back).await,
    }
}

async fn send(session: &Session, step: &SafeStep) -> Result<SentStep, Failure> {
    let connection = &mut *session.connection().await?;
    let patience = if connection.link.is_exclusive() { STEP_PATIENCE } else { Duration::MAX };
    let sent = timeout(patience, connection.link.send_safe(&connection.table, step)).await;
    let silent =
        |_| (step.request().to_string(), StepOutcome::new(StepStatus::Unknown, format!("no answer in {patience:?}")));
    let (text, outcome) = sent.unwrap_or_else(silent);
    Ok(SentStep::new(text, outcome))
}

/// An instrument that has stopped answering may still be listening.
async fn post(session: &Session, steps: &[SafeStep]) {
    if let Ok(mut connection) = session.connection().await {
        let connection = &mut *connection;
        let _ = timeout(STEP_PATIENCE, connection.link.post_safe(&connection.table, steps)).await;
    }
}

async fn confirm(session: &Arc<Session>, safe: &SafeSteps, read_back: &mut Vec<Observation>) -> Result<(), Failure> {
    let deadline = Instant::now() + SETTLING;
    loop {
        session.reconnect().await?;
        read_back.clear();
        let mut wrong = None;
        for (channel, quantity, wanted) in &safe.confirm {
            let read = session.observe(channel, quantity).await?;
            if read.value != *wanted || read.quality != Quality::Good {
                wrong.get_or_insert(format!("{quantity} on {channel} reads back as {}, not {wanted}", read.value));
            }
            read_back.push(read);
        }
        match wrong {
            None => return Ok(()),
            Some(wrong) if Instant::now() > deadline => return Err(Failure::new(wrong)),
            Some(_) => sleep(Duration::from_millis(200)).await,
        }
    }
}
