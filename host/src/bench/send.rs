//! Sending a witnessed plan, one step at a time. Only a stop can cut this short.

use std::time::Duration;

use serde::Serialize;

use super::Call;
use super::observer::Held;
use crate::gate::Checked;
use crate::plan::{Effect, Failure, Observation, StepOutcome, StepStatus};
use crate::recall::{Memory, Pending};
use crate::witness::{Phase, Synced};

/// How long a stop waits for the answer to a step that has left.
const GRACE: Duration = Duration::from_millis(300);

/// How a plan went.
#[derive(Serialize)]
pub struct Outcome {
    pub accepted_sha256: String,
    pub steps: Vec<SentStep>,
    /// What was in the instrument's error queue before the first step.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale_errors: Vec<String>,
    /// The outputs that had a deadline and were to go off.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read_back: Vec<Observation>,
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
        let (text, why) = (crate::text::excerpt(&self.text, 300), &self.outcome.message);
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

    pub fn phase(&self) -> Phase {
        match self.failed_step().map(|step| step.outcome.status) {
            None => Phase::Completed,
            Some(StepStatus::Unknown) => Phase::Unknown,
            Some(_) => Phase::Failed,
        }
    }
}

/// The first step that is not done ends the plan.
pub async fn send(call: &Call, held: &Held, plan: &Synced<Checked>) -> Outcome {
    let (steps, stale_errors, read_back) = Default::default();
    let mut sent = Outcome { accepted_sha256: plan.receipt().sha256.clone(), steps, stale_errors, read_back };
    for (index, step) in plan.steps().iter().enumerate() {
        let outcome = match sent.failed_step() {
            Some(_) => Err(Failure::new("")),
            None => send_step(call, held, plan, index, &mut sent.stale_errors).await,
        };
        let outcome = outcome.unwrap_or_else(|failure| StepOutcome::new(StepStatus::NotSent, failure.message));
        sent.steps.push(SentStep::new(step.action.to_string(), outcome));
    }
    sent.read_back = call.unless_interrupted(read_back_deadlines(call, held, plan)).await.unwrap_or_default();
    sent
}

/// That an instrument took an "off" is not enough to lift a deadline.
async fn read_back_deadlines(call: &Call, held: &Held, plan: &Checked) -> Result<Vec<Observation>, Failure> {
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
    Ok(read_back)
}

/// A failure means that the step was not sent.
async fn send_step(
    call: &Call,
    held: &Held,
    plan: &Synced<Checked>,
    index: usize,
    stale_errors: &mut Vec<String>,
) -> Result<StepOutcome, Failure> {
    call.unless_interrupted(async {
        if index == 0 {
            *stale_errors = held.own.connection().await?.link.drain_stale_errors().await?;
        }
        if plan.steps()[index].effects.iter().any(Effect::energises) {
            held.confirm_setpoints(plan, &plan.steps()[..index]).await?;
        }
        Ok(())
    })
    .await?;
    let mut connection = held.own.connection().await?;
    call.bench.latch.check(&held.own.instrument.endpoint)?;
    let given_up = async {
        call.interrupt.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    Ok(tokio::select! {
        outcome = connection.link.send(plan, index) => outcome,
        () = given_up => StepOutcome::new(StepStatus::Unknown, "a stop could not wait for the answer"),
    })
}
