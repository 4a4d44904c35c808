//! The path of a change, from the lease to the result.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::attendant::attend;
use super::entry::{Outcome, SentStep};
use super::observer::Held;
use super::{Call, Instrument, Reply, Session, read, steps};
use crate::gate::{Checked, Judgement};
use crate::plan::{Action, Decision, Effect, Failure, StepOutcome, StepStatus};
use crate::plugin::{PlanView, Prepared};
use crate::witness::Synced;

/// How often a plan starts again because a rule needed an instrument that another call had.
const TRIES: u32 = 6;

/// Where a plan comes from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The driver's own tool.
    Driver,
    /// An agent's SCPI text.
    Raw(&'a str),
}

enum Planned {
    /// The call turned out to need no change.
    Answered(Reply),
    Judged(Arc<Held>, Judgement),
}

pub async fn run(call: &Arc<Call>, instrument: &Arc<Instrument>, origin: Origin<'_>) -> Result<Reply, Failure> {
    let (held, judgement) = match call.unless_cancelled(plan_patiently(call, instrument, origin)).await? {
        Planned::Answered(reply) => return Ok(reply),
        Planned::Judged(held, judgement) => (held, judgement),
    };
    if call.flag("dry_run") {
        return dry_run(&judgement);
    }
    let checked = judgement.pass()?;
    let accepted = call.witness_intent(checked).await?;
    // From here to the outcome record, nothing heeds a cancellation.
    let outcome = send(&held, &accepted).await;
    let recorded = call.witness(outcome.phase(), &outcome).await;
    let session = held.into_own();
    let result = finish(call, &session, origin, &outcome).await;
    report(&accepted, &outcome, result, recorded.err())
}

async fn plan_patiently(
    call: &Arc<Call>,
    instrument: &Arc<Instrument>,
    origin: Origin<'_>,
) -> Result<Planned, Failure> {
    for _ in 1..TRIES {
        match plan(call, instrument, origin).await? {
            Planned::Judged(held, _) if held.was_contended() => drop(held),
            planned => return Ok(planned),
        }
        // Two calls that each want the other's instrument must not come back in step.
        tokio::time::sleep(Duration::from_millis(u64::from(getrandom::u32().unwrap_or_default() % 300))).await;
    }
    plan(call, instrument, origin).await
}

/// Everything up to the verdicts. It only reads.
async fn plan(call: &Arc<Call>, instrument: &Arc<Instrument>, origin: Origin<'_>) -> Result<Planned, Failure> {
    let session = call.session(instrument).await?;
    let table = session.connection().await?.table.clone();
    let actions = match origin {
        Origin::Raw(text) => steps::parse_raw(&table, text)?,
        Origin::Driver => match read::prepare(call, &session).await? {
            Prepared::Done(json) => return read::conclude(call, Ok(json)).await.map(Planned::Answered),
            Prepared::Plan(requests) => steps::resolve(&session, &requests).await?,
        },
    };
    if matches!(origin, Origin::Raw(_)) && !actions.iter().any(Action::is_change) && !call.flag("dry_run") {
        return read::raw(call, &session, &actions).await.map(Planned::Answered);
    }
    let steps = session.settle(steps::explain(&instrument.driver, session.clone(), &table, actions).await).await?;
    validate_settings(call, &session).await?;
    let held = Held::new(call.bench.clone(), session);
    let view = PlanView {
        instrument: instrument.profile(),
        bench: call.bench.view(instrument),
        steps,
        time: jiff::Timestamp::now(),
        offline: false,
        observer: held.clone(),
    };
    let judgement = call.bench.gate.check(view).await;
    crate::lock(&call.facts).judgement = Some(judgement.clone());
    Ok(Planned::Judged(held, judgement))
}

/// A limit on a channel that the device turns out not to have would be silently idle.
async fn validate_settings(call: &Call, session: &Session) -> Result<(), Failure> {
    if !session.connection().await?.validated {
        call.bench.gate.validate(&call.bench.view(&session.instrument)).await.map_err(|problem| {
            let problem = call.bench.config.source.explain(problem);
            Failure::new(format!("changes are refused until the operator mends the configuration: {problem}"))
        })?;
        session.connection().await?.validated = true;
    }
    Ok(())
}

fn dry_run(judgement: &Judgement) -> Result<Reply, Failure> {
    let (steps, verdicts) = (judgement.steps(), judgement.reported_verdicts());
    let effects: Vec<&Effect> = steps.iter().flat_map(|step| &step.effects).collect();
    let ok = judgement.decision() <= Decision::Warn;
    Reply::of(json!({"dry_run": true, "ok": ok, "steps": steps, "effects": effects, "verdicts": verdicts}))
}

/// Sends the steps one at a time. The first that is not done ends the plan.
async fn send(held: &Held, plan: &Synced<Checked>) -> Outcome {
    let mut sent =
        Outcome { accepted_sha256: plan.receipt().sha256.clone(), steps: Vec::new(), stale_errors: Vec::new() };
    for (index, step) in plan.steps().iter().enumerate() {
        let outcome = match sent.failed_step() {
            Some(_) => Err(Failure::new("")),
            None => send_step(held, plan, index, &mut sent.stale_errors).await,
        };
        let outcome = outcome.unwrap_or_else(|failure| StepOutcome::new(StepStatus::NotSent, failure.message));
        sent.steps.push(SentStep { text: step.action.to_string(), time: jiff::Timestamp::now(), outcome });
    }
    sent
}

/// A failure means that the step was not sent.
async fn send_step(
    held: &Held,
    plan: &Synced<Checked>,
    index: usize,
    stale_errors: &mut Vec<String>,
) -> Result<StepOutcome, Failure> {
    if index == 0 {
        *stale_errors = held.own.connection().await?.link.drain_stale_errors().await?;
    }
    if plan.steps()[index].effects.iter().any(Effect::energises) {
        held.confirm_setpoints(plan, &plan.steps()[..index]).await?;
    }
    Ok(held.own.connection().await?.link.send(plan, index).await)
}

async fn finish(
    call: &Arc<Call>,
    session: &Arc<Session>,
    origin: Origin<'_>,
    outcome: &Outcome,
) -> Result<Reply, Failure> {
    let outcomes: Vec<StepOutcome> = outcome.steps.iter().map(|step| step.outcome.clone()).collect();
    if let Origin::Raw(_) = origin {
        let responses: Vec<String> = outcomes.into_iter().filter_map(|outcome| outcome.reply).collect();
        let sent: Vec<&str> = outcome.steps.iter().map(|step| &step.text[..]).collect();
        return Reply::of(json!({"responses": responses, "commands": sent}));
    }
    let (tool, arguments) = (call.tool.name.clone(), call.own_arguments().to_string());
    let finished = session.instrument.driver.finish(attend(call, session), tool, arguments, outcomes);
    let finished = session.settle(call.unless_cancelled(finished).await).await;
    crate::lock(&call.facts).labels = session.labels();
    read::conclude(call, finished).await
}

/// Whatever the driver made of it, the host says whether the plan was carried out.
fn report(
    plan: &Synced<Checked>,
    outcome: &Outcome,
    result: Result<Reply, Failure>,
    unrecorded: Option<String>,
) -> Result<Reply, Failure> {
    let mut result = match (outcome.failed_step(), result) {
        (None, Ok(reply)) => Ok(reply),
        (None, Err(failure)) => Err(failure.about("the change was sent, but could not be confirmed")),
        (Some(step), result) => {
            let detail = result
                .map_or_else(|failure| failure.clone().with("advice", failure.message).detail, |reply| reply.json);
            Err(Failure { message: failure_of(step), detail }.with("steps", &outcome.steps))
        }
    };
    let keys = result.as_mut().map_or_else(|failure| &mut failure.detail, |reply| &mut reply.json);
    keys.remove("error");
    keys.insert("witness_hash".into(), json!(plan.receipt().sha256));
    keys.insert("verdicts".into(), json!(plan.verdicts()));
    keys.extend(unrecorded.map(|why| ("witness_error".into(), json!(format!("the outcome is not recorded: {why}")))));
    result
}

fn failure_of(SentStep { text, outcome, .. }: &SentStep) -> String {
    let (text, why) = (crate::text::excerpt(text, 300), &outcome.message);
    match outcome.status {
        StepStatus::Unknown => format!(
            "it is unknown whether `{text}` took effect: {why}. It will not be sent again; read the state before going on"
        ),
        StepStatus::NotSent => format!("`{text}` was not sent: {why}"),
        _ => format!("the instrument rejected `{text}`: {why}"),
    }
}
