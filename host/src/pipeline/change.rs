//! The path of a change, from the instrument's queue to the result.

use std::sync::Arc;

use labgate_model::{Decision, Effect, Failure};
use serde_json::json;

use super::call::Call;
use super::judge::Rounds;
use super::proposal::{Proposal, propose};
use super::reply::Reply;
use super::send::Outcome;
use super::{ask, confirm, obstacles, read, retry, send};
use crate::gate::Judgement;
use crate::instruments::Instrument;

pub async fn run(call: &Arc<Call>, instrument: &Arc<Instrument>) -> Result<Reply, Failure> {
    // Up to the verdicts it only reads. So it can be cancelled, and start again if a rule has to wait for something.
    let mut rounds = Rounds::new(call, instrument);
    let (held, judgement) = loop {
        let held = call.unless_cancelled(rounds.take_instruments()).await?;
        let unusable_id = match call.unless_cancelled(retry::first_result(call, &held.own)).await {
            Ok(Some(first)) => return Ok(first),
            unused => unused.err(),
        };
        let steps = match call.unless_cancelled(propose(call, &held.own)).await {
            Ok(Proposal::Steps(steps)) => steps,
            Ok(Proposal::Answered(reply)) => return Ok(reply),
            Err(failure) => return Err(obstacles::likeliest(call, instrument, unusable_id, failure)),
        };
        call.unless_cancelled(obstacles::check(call, &held.own, &steps, unusable_id)).await?;
        if let Some(judged) = call.unless_cancelled(rounds.judge(held, steps)).await? {
            break judged;
        }
    };
    if call.flag("dry_run") {
        call.unless_cancelled(ask::foresee(call, &held, &judgement)).await?;
        return dry_run(&judgement);
    }
    obstacles::check_winding_down(call, &judgement)?;
    let checked = call.unless_cancelled(ask::pass(call, &held, judgement)).await?;
    let (plan, accepted) = call.record_intent(checked).await?;

    // From here on the outcome gets its record, whoever cancels.
    let mut outcome = send::send(call, &held, &plan).await;
    let session = held.into_own();
    call.caller.turn.end();
    let accepted = accepted.receipt(call).await;
    let result = confirm::confirm(call, &session, &plan, &mut outcome).await;
    let recorded = call.record_outcome(&accepted, outcome.phase(), outcome.event(call.event())).await;
    // A repeat of its `request_id` may be next in the queue, and must find the result.
    let result = read::conclude(call, result).await;
    drop(session);
    report(&plan, &outcome, result, accepted.ok().map(|it| it.accepted_sha256.clone()), recorded.err())
}

fn dry_run(judgement: &Judgement) -> Result<Reply, Failure> {
    let steps = judgement.steps();
    let verdicts = judgement.reported_verdicts();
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
