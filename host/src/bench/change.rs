//! The path of a change, from the lease to the result.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::observer::Held;
use super::proposal::{Origin, Proposal, propose};
use super::send::{self, Outcome};
use super::{Call, Instrument, Reply, Session, aftermath, ask, obstacles, read, retry};
use crate::gate::Judgement;
use crate::plugin::PlanView;
use labgate_model::{Decision, Effect, Failure, only_switches_off};

/// How often a plan starts again because a rule needed an instrument that another call had.
const TRIES: u32 = 6;
/// How long rules may keep a plan waiting in all.
const MAX_DELAY: Duration = Duration::from_secs(30);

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
    let (plan, intent) = call.witness_intent(checked).await?;
    // From here on the outcome gets its record, whoever cancels.
    let mut outcome = send::send(call, &held, &plan).await;
    let session = held.into_own();
    call.caller.turn.end();
    let accepted = intent.receipt(call).await;
    let result = aftermath::confirm(call, &session, origin, &plan, &mut outcome).await;
    let recorded = call.witness_outcome(&accepted, &outcome).await;
    let result = read::conclude(call, result).await;
    report(&plan, &outcome, result, accepted.ok(), recorded.err())
}

async fn plan_patiently(
    call: &Arc<Call>,
    instrument: &Arc<Instrument>,
    origin: Origin<'_>,
) -> Result<Planned, Failure> {
    let give_up = Instant::now() + MAX_DELAY;
    let mut tries = 1;
    loop {
        match plan(call, instrument, origin).await? {
            Planned::Judged(held, _) if held.was_contended() && tries < TRIES => {
                tries += 1;
                // Two calls that each want the other's instrument must not come back in step.
                drop(held);
                sleep(Duration::from_millis(u64::from(getrandom::u32().unwrap_or_default() % 300))).await;
            }
            Planned::Judged(held, judgement) => match judgement.delay().filter(|_| !call.flag("dry_run")) {
                None => return Ok(Planned::Judged(held, judgement)),
                Some(delay) if Instant::now() + delay < give_up => {
                    drop(held);
                    call.caller.turn.stall(delay).await;
                }
                Some(_) => {
                    return Err(Failure::new(format!("a rule has kept it waiting for {MAX_DELAY:?}; try again")));
                }
            },
            answered => return Ok(answered),
        }
    }
}

/// Everything up to the verdicts. It only reads.
async fn plan(call: &Arc<Call>, instrument: &Arc<Instrument>, origin: Origin<'_>) -> Result<Planned, Failure> {
    let session = Session::wait_for(instrument, &call.interrupt).await?;
    let earlier = match retry::first_result(call, &session).await {
        Ok(Some(first)) => return Ok(Planned::Answered(first)),
        unused => unused.err(),
    };
    let steps = match propose(call, &session, origin).await {
        Ok(Proposal::Answered(reply)) => return Ok(Planned::Answered(reply)),
        Ok(Proposal::Steps(steps)) => steps,
        Err(failure) if matches!(origin, Origin::Raw(_)) => {
            return call.check_arguments().and(Err(earlier.unwrap_or(failure)));
        }
        Err(failure) => return obstacles::check_unconnected(call, &session, earlier).and(Err(failure)),
    };
    obstacles::check(call, &session, &steps, earlier).await?;
    let doubt = if only_switches_off(&steps) { None } else { retry::doubt(call, &session, &steps)? };
    let held = Held::new(call, session, &steps);
    let view = PlanView {
        instrument: instrument.profile(),
        bench: call.bench.view(instrument),
        steps,
        time: jiff::Timestamp::now(),
        offline: false,
        observer: held.clone(),
    };
    let judgement = call.rulebook().gate.check(view).await.and(doubt);
    crate::lock(&call.facts).judgement = Some(judgement.clone());
    Ok(Planned::Judged(held, Box::new(judgement)))
}

fn dry_run(judgement: &Judgement) -> Result<Reply, Failure> {
    let (steps, verdicts) = (judgement.steps(), judgement.reported_verdicts());
    let effects: Vec<&Effect> = judgement.effects().collect();
    let ok = judgement.decision() <= Decision::Warn;
    let reply =
        Reply::of(json!({"dry_run": true, "ok": ok, "steps": steps, "effects": effects, "verdicts": verdicts}))?;
    Ok(if judgement.deadlines().is_empty() { reply } else { reply.with("deadlines", judgement.deadlines()) })
}

/// Adds what the host knows of the change to its result or its error.
fn report(
    plan: &Judgement,
    outcome: &Outcome,
    mut result: Result<Reply, Failure>,
    accepted_sha256: Option<String>,
    unrecorded: Option<String>,
) -> Result<Reply, Failure> {
    let keys = result.as_mut().map_or_else(|failure| &mut failure.detail, |reply| &mut reply.json);
    keys.remove("error");
    keys.extend(outcome.failed_step().map(|_| ("steps".into(), json!(outcome.steps))));
    keys.extend(accepted_sha256.map(|hash| ("witness_hash".into(), hash.into())));
    keys.insert("verdicts".into(), json!(plan.verdicts()));
    keys.extend((!plan.deadlines().is_empty()).then(|| ("deadlines".into(), json!(plan.deadlines()))));
    keys.extend(plan.approval().map(|approval| ("approval".into(), json!(approval))));
    keys.extend(unrecorded.map(|why| ("witness_error".into(), json!(format!("the outcome is not recorded: {why}")))));
    result
}
