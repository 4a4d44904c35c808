//! The path of a change, from the lease to the result.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::attendant::attend;
use super::observer::Held;
use super::send::{self, Outcome};
use super::{Call, Instrument, Reply, Session, ask, read, retry, safe, steps};
use crate::gate::{Checked, Judgement};
use crate::plan::{Action, Decision, Effect, Failure, Object, StepOutcome};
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
    Judged(Arc<Held>, Box<Judgement>),
}

pub async fn run(call: &Arc<Call>, instrument: &Arc<Instrument>, origin: Origin<'_>) -> Result<Reply, Failure> {
    let (held, judgement) = match call.unless_cancelled(plan_patiently(call, instrument, origin)).await? {
        Planned::Answered(reply) => return Ok(reply),
        Planned::Judged(held, judgement) => (held, *judgement),
    };
    if call.flag("dry_run") {
        return dry_run(&judgement);
    }
    let checked = call.unless_cancelled(ask::pass(call, &held, judgement)).await?;
    let accepted = call.witness_intent(checked).await?;
    // From here to the outcome record, nothing heeds a cancellation.
    let outcome = send::send(call, &held, &accepted).await;
    let session = held.into_own();
    let stopped = undo_if_stopped(call, &session).await;
    let recorded = call.witness(outcome.phase(), &outcome).await;
    let result = match stopped {
        Some(report) => Err(tell_of_stop(call, instrument, report).await),
        None => finish(call, &session, origin, &outcome).await,
    };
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
    let session = Session::wait_for(instrument, &call.interrupt).await?;
    if let Some(first) = retry::first_result(call, &session).await? {
        return Ok(Planned::Answered(first));
    }
    let actions = match propose(call, &session, origin).await? {
        Ok(actions) => actions,
        Err(reply) => return Ok(Planned::Answered(reply)),
    };
    let table = session.connection().await?.table.clone();
    let steps = session.settle(steps::explain(&instrument.driver, session.clone(), &table, actions).await).await?;
    validate_settings(call, &session).await?;
    let doubt = retry::doubt(call, &session, &steps)?;
    let held = Held::new(call, session);
    let view = PlanView {
        instrument: instrument.profile(),
        bench: call.bench.view(instrument),
        steps,
        time: jiff::Timestamp::now(),
        offline: false,
        observer: held.clone(),
    };
    let judgement = call.rulebook().gate.check(view).await.and(doubt).and(call.rulebook().warning());
    crate::lock(&call.facts).judgement = Some(judgement.clone());
    Ok(Planned::Judged(held, Box::new(judgement)))
}

/// What the call wants to send or, if it only reads, its reply. Reading goes on during a stop.
async fn propose(
    call: &Arc<Call>,
    session: &Arc<Session>,
    origin: Origin<'_>,
) -> Result<Result<Vec<Action>, Reply>, Failure> {
    let unstopped = || call.bench.latch.check(&session.instrument.endpoint);
    let Origin::Raw(text) = origin else {
        unstopped()?;
        session.reconnect().await?;
        return match read::prepare(call, session).await? {
            Prepared::Done(json) => read::conclude(call, Ok(json)).await.map(Err),
            Prepared::Plan(requests) => steps::resolve(session, &requests).await.map(Ok),
        };
    };
    session.reconnect().await?;
    let actions = steps::parse_raw(&session.connection().await?.table, text)?;
    if actions.iter().any(Action::is_change) {
        unstopped()?;
    } else if !call.flag("dry_run") {
        return read::raw(call, session, &actions).await.map(Err);
    }
    Ok(Ok(actions))
}

/// A limit on a channel that the device turns out not to have would be silently idle.
async fn validate_settings(call: &Call, session: &Session) -> Result<(), Failure> {
    let rulebook = call.rulebook();
    if session.connection().await?.validated != Some(rulebook.edition) {
        rulebook.gate.validate(&call.bench.view(&session.instrument)).await.map_err(|problem| {
            let problem = rulebook.source.explain(problem);
            Failure::new(format!(
                "changes are refused until the operator mends the configuration: {problem}. emergency_stop still works"
            ))
        })?;
        session.connection().await?.validated = Some(rulebook.edition);
    }
    Ok(())
}

fn dry_run(judgement: &Judgement) -> Result<Reply, Failure> {
    let (steps, verdicts) = (judgement.steps(), judgement.reported_verdicts());
    let effects: Vec<&Effect> = judgement.effects().collect();
    let ok = judgement.decision() <= Decision::Warn;
    let reply =
        Reply::of(json!({"dry_run": true, "ok": ok, "steps": steps, "effects": effects, "verdicts": verdicts}))?;
    Ok(if judgement.deadlines().is_empty() { reply } else { reply.with("deadlines", judgement.deadlines()) })
}

/// A stop that could not wait for this lease may have reached the instrument before the plan's last step did. So
/// whoever has sent anything looks at the latch afterwards, and has the last word.
async fn undo_if_stopped(call: &Call, session: &Arc<Session>) -> Option<safe::Report> {
    let Instrument { endpoint, config, .. } = &*session.instrument;
    if config.exempt_from_stop || call.bench.latch.check(endpoint).is_ok() {
        return None;
    }
    Some(safe::drive(session, None, async {}).await)
}

async fn tell_of_stop(call: &Call, instrument: &Instrument, report: safe::Report) -> Failure {
    let _ = report.witness(&call.scribe(), "emergency_stop", instrument).await;
    Failure::new("an emergency stop came during it").with("stopped", true).with("safe_state", report.status)
}

async fn finish(
    call: &Arc<Call>,
    session: &Arc<Session>,
    origin: Origin<'_>,
    outcome: &Outcome,
) -> Result<Reply, Failure> {
    let outcomes: Vec<StepOutcome> = outcome.steps.iter().map(|step| step.outcome.clone()).collect();
    if let Origin::Raw(_) = origin {
        let responses = outcomes.into_iter().filter_map(|outcome| outcome.reply).collect();
        let sent = outcome.steps.iter().map(|step| &step.text[..]).collect();
        let result = Object::from_iter([("responses".into(), responses), ("commands".into(), sent)]);
        return read::conclude(call, Ok(result)).await;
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
            Err(Failure { message: step.failure(), detail }.with("steps", &outcome.steps))
        }
    };
    let keys = result.as_mut().map_or_else(|failure| &mut failure.detail, |reply| &mut reply.json);
    keys.remove("error");
    keys.insert("witness_hash".into(), json!(plan.receipt().sha256));
    keys.insert("verdicts".into(), json!(plan.verdicts()));
    keys.extend((!plan.deadlines().is_empty()).then(|| ("deadlines".into(), json!(plan.deadlines()))));
    keys.extend(plan.approval().map(|approval| ("approval".into(), json!(approval))));
    keys.extend(unrecorded.map(|why| ("witness_error".into(), json!(format!("the outcome is not recorded: {why}")))));
    result
}
