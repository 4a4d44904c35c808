//! All that keeps a plan from the rules. Every such thing is here, so that none can come to hold up a switch-off.

use std::sync::Arc;

use super::call::Call;
use super::tool::Route;
use super::twins;
use crate::gate::Judgement;
use crate::instruments::{Instrument, Session};
use labgate_model::{Failure, FailureKind, Step, only_switches_off};

/// `earlier` is why the call's `request_id` cannot be used.
pub async fn check(
    call: &Call,
    session: &Arc<Session>,
    steps: &[Step],
    earlier: Option<Failure>,
) -> Result<(), Failure> {
    let instrument = &session.instrument;
    if only_switches_off(steps) {
        // The operator wants it to run through a stop, and so does not want an agent in a panic to end it.
        return if instrument.config.exempt_from_stop { call.lab().latch.check(&instrument.endpoint) } else { Ok(()) };
    }
    check_unconnected(call, instrument, earlier)?;
    check_order(call, instrument, steps)?;
    for effect in steps.iter().flat_map(|step| &step.effects) {
        call.lab().claims.check(call.caller.job.as_deref(), &instrument.endpoint, &effect.channel)?;
    }
    validate_settings(call, session).await?;
    twins::check(call, instrument)
}

/// Only the verdicts tell whether a plan raises what is live.
pub fn check_winding_down(call: &Call, plan: &Judgement) -> Result<(), Failure> {
    if call.caller.winds_down && (0..plan.steps().len()).any(|step| plan.energises(step)) {
        return Err(Failure::new(
            "nothing was sent, as after an early end a teardown switches nothing on and raises nothing",
        ));
    }
    Ok(())
}

/// What to tell of a call that could not be made into steps, whose own `failure` may only follow from an obstacle.
pub fn likeliest(call: &Call, instrument: &Instrument, earlier: Option<Failure>, failure: Failure) -> Failure {
    let obstacle = match call.tool.route {
        _ if failure.kind == FailureKind::Cancelled => None,
        // Text that only reads meets no other.
        Route::Raw => call.check_arguments().err().or(earlier),
        _ => check_unconnected(call, instrument, earlier).err(),
    };
    obstacle.unwrap_or(failure)
}

fn check_order(call: &Call, instrument: &Instrument, steps: &[Step]) -> Result<(), Failure> {
    let mut effects = steps.iter().flat_map(|step| &step.effects);
    if effects.any(|effect| instrument.task.would_undo(effect, call.caller.turn.arrival())) {
        return Err(Failure::new("nothing was sent, as a switch-off that came after this call has gone ahead of it"));
    }
    Ok(())
}

fn check_unconnected(call: &Call, instrument: &Instrument, earlier: Option<Failure>) -> Result<(), Failure> {
    call.check_arguments()?;
    earlier.map_or(Ok(()), Err)?;
    call.lab().latch.check(&instrument.endpoint)?;
    let began_with = call.caller.began_on.as_ref().and_then(|bench| bench.instruments.get(&instrument.alias));
    if began_with.is_some_and(|was| was.endpoint != instrument.endpoint) {
        return Err(Failure::new("nothing was sent, as the operator has given its alias to another address"));
    }
    if call.caller.turn.is_overtaken() {
        return Err(Failure::new(
            "nothing was sent, as a later change to it went ahead while this one waited; if it is still wanted, call again",
        ));
    }
    call.bench().check_current()
}

/// A limit on a channel that the device turns out not to have would be silently idle.
async fn validate_settings(call: &Call, session: &Arc<Session>) -> Result<(), Failure> {
    let bench = call.bench();
    if session.connection().await?.validated == Some(bench.edition) {
        return Ok(());
    }
    if let Err(problem) = bench.gate.validate(&bench.view(&session.instrument)).await {
        // What it lacks, such as a template, may be there at the next connection.
        session.disconnect().await;
        return Err(Failure::new(format!(
            "changes are refused until the operator mends the configuration: {}. Switching off and emergency_stop \
             still work",
            bench.config.source.explain(problem)
        )));
    }
    twins::survey(call, session).await?;
    session.connection().await?.validated = Some(bench.edition);
    Ok(())
}
