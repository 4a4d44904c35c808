//! Sending a plan, one step at a time. Only a stop can cut this short.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::Call;
use super::observer::Held;
use super::read_back::ReadBack;
use crate::gate::{Cleared, Judgement};
use crate::recall::{Memory, Pending};
use labgate_ledger::Phase;
use labgate_model::{Failure, Object, Observation, StepOutcome, StepStatus};

/// How long a stop waits for the answer to a step that has left.
const GRACE: Duration = Duration::from_millis(300);
/// How long a switch-off waits for the error queue to be emptied.
const QUEUE_PATIENCE: Duration = Duration::from_secs(1);

/// Why a plan whose steps were all taken cannot be called done.
pub enum Unconfirmed {
    /// The instrument was read, and is not as the plan meant it to be.
    Contradicted(Failure),
    Unread(Failure),
}

/// How a plan went.
#[derive(Default, Serialize)]
pub struct Outcome {
    pub steps: Vec<SentStep>,
    /// What was in the instrument's error queue before the first step.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale_errors: Vec<String>,
    /// The outputs that had a deadline and were to go off or, if the change failed, what the instrument holds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read_back: Vec<Observation>,
    /// What the caller was told, if that was an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip)]
    is_unread: bool,
}

#[derive(Serialize)]
pub struct SentStep {
    pub text: String,
    pub time: jiff::Timestamp,
    #[serde(flatten)]
    pub outcome: StepOutcome,
}

impl SentStep {
    pub fn new(text: String, outcome: StepOutcome) -> Self {
        Self { text, time: jiff::Timestamp::now(), outcome }
    }

    /// Why it is not done.
    pub fn failure(&self) -> String {
        let (text, why) = (labgate_model::text::excerpt(&self.text, 300), &self.outcome.message);
        match self.outcome.status {
            StepStatus::Unknown => format!(
                "it is unknown whether `{text}` took effect: {why}. It will not be sent again; read the state before \
                 going on"
            ),
            StepStatus::NotSent => format!("`{text}` was not sent: {why}"),
            _ => format!("the instrument rejected `{text}`: {why}"),
        }
    }
}

impl Outcome {
    /// The step that ended the plan early.
    pub fn failed_step(&self) -> Option<&SentStep> {
        self.steps.iter().find(|step| step.outcome.status != StepStatus::Done)
    }

    /// Whatever the driver made of it, the host says whether the plan was carried out.
    pub fn conclude(&mut self, confirmed: Result<Object, Unconfirmed>) -> Result<Object, Failure> {
        self.is_unread = matches!(confirmed, Err(Unconfirmed::Unread(_)));
        let confirmed = confirmed.map_err(|(Unconfirmed::Contradicted(why) | Unconfirmed::Unread(why))| why);
        let result = match self.failed_step() {
            None => confirmed.map_err(|failure| failure.about("the change was sent, but could not be confirmed")),
            Some(step) => {
                let detail = confirmed.unwrap_or_else(|failure| failure.clone().with("advice", failure.message).detail);
                Err(Failure { message: step.failure(), detail })
            }
        };
        self.error = result.as_ref().err().map(|failure| failure.message.clone());
        result
    }

    pub fn phase(&self) -> Phase {
        match self.failed_step().map(|step| step.outcome.status) {
            None if self.error.is_none() => Phase::Completed,
            None if self.is_unread => Phase::Unknown,
            Some(StepStatus::Unknown) => Phase::Unknown,
            _ => Phase::Failed,
        }
    }
}

/// The first step that is not done ends the plan. A switch-off goes on, unless one of its channels may need another.
pub async fn send(call: &Call, held: &Arc<Held>, plan: &Cleared) -> Outcome {
    let instrument = &held.own.instrument;
    let mut sent = Outcome::default();
    let mut read_back = ReadBack::default();
    let is_ordered = || call.rulebook().gate.dependencies().iter().any(|it| it.needs_instrument == instrument.alias);
    if !plan.is_switch_off() {
        instrument.remember_change(held.own.connection().await.ok().and_then(|connection| connection.login.clone()));
        call.rulebook().publish(&call.bench.home);
    }
    for (index, step) in plan.steps().iter().enumerate() {
        let outcome = match sent.failed_step() {
            Some(_) if !plan.is_switch_off() || is_ordered() => Err(Failure::new("")),
            _ => send_step(call, held, plan, index, &mut read_back, &mut sent.stale_errors).await,
        };
        let outcome = outcome.unwrap_or_else(|failure| StepOutcome::new(StepStatus::NotSent, failure.message));
        sent.steps.push(SentStep::new(step.action.to_string(), outcome));
    }
    instrument.note_change(plan.effects());
    sent.read_back = call.unless_interrupted(read_back_deadlines(call, held, plan)).await.unwrap_or_default();
    sent
}

/// That an instrument took an "off" is not enough to lift a deadline.
async fn read_back_deadlines(call: &Call, held: &Held, plan: &Judgement) -> Result<Vec<Observation>, Failure> {
    let mut read_back: Vec<Observation> = Vec::new();
    for effect in plan.effects().filter(|effect| effect.quantity == "output" && !effect.energises()) {
        let is_on_it = |it: &Pending| it.deadline.channel == effect.channel;
        let has_one = |past: &Memory| {
            past.history(&held.own.instrument.endpoint).is_some_and(|it| it.deadlines.iter().any(is_on_it))
        };
        if !read_back.iter().any(|read| read.channel == effect.channel) && call.bench.remember(has_one)? {
            read_back.push(held.own.observe(&effect.channel, "output").await?);
        }
    }
    if !read_back.is_empty() {
        held.own.vouch().await?;
    }
    Ok(read_back)
}

/// A failure means that the step was not sent.
async fn send_step(
    call: &Call,
    held: &Arc<Held>,
    plan: &Cleared,
    index: usize,
    read_back: &mut ReadBack,
    stale_errors: &mut Vec<String>,
) -> Result<StepOutcome, Failure> {
    let session = &held.own;
    let drain = async || session.connection().await?.link.drain_stale_errors().await;
    call.unless_interrupted(async {
        if plan.is_switch_off() {
            if index == 0 && session.reconnect_or_go_blind().await.is_ok() {
                let drained = tokio::time::timeout(QUEUE_PATIENCE, drain()).await;
                *stale_errors = drained.ok().and_then(Result::ok).unwrap_or_default();
            }
            return session.reconnect_or_go_blind().await;
        } else if index == 0 {
            *stale_errors = drain().await?;
        }
        read_back.before(call, held, plan, index).await?;
        if plan.energises(index) || (index == 0 && plan.approval().is_some()) {
            held.confirm_setpoints(plan, &plan.steps()[..index]).await?;
        }
        held.vouch().await
    })
    .await?;
    let mut connection = session.connection().await?;
    if !plan.is_switch_off() {
        call.bench.latch.check(&session.instrument.endpoint)?;
    }
    let given_up = async {
        call.interrupt.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    Ok(tokio::select! {
        outcome = connection.link.send(plan, index) => outcome,
        () = given_up => StepOutcome::new(StepStatus::Unknown, "a stop could not wait for the answer"),
    })
}
