//! All that keeps a plan from the rules. Every such thing is here, so that none can come to hold up a switch-off.

use std::sync::Arc;

use super::{Call, Session, twins};
use labgate_model::{Failure, Step, only_switches_off};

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
        return if instrument.config.exempt_from_stop { call.bench.latch.check(&instrument.endpoint) } else { Ok(()) };
    }
    check_unconnected(call, session, earlier)?;
    if call.caller.turn.would_undo(steps) {
        return Err(Failure::new("nothing was sent, as a switch-off that came after this call has gone ahead of it"));
    }
    validate_settings(call, session).await?;
    twins::check(call, instrument)
}

/// Those that need no connection.
pub fn check_unconnected(call: &Call, session: &Session, earlier: Option<Failure>) -> Result<(), Failure> {
    call.check_arguments()?;
    let unwitnessed_edit = crate::lock(&call.facts).unwitnessed_edit.clone();
    unwitnessed_edit.or(earlier).map_or(Ok(()), Err)?;
    call.bench.latch.check(&session.instrument.endpoint)?;
    if call.caller.turn.is_overtaken() {
        return Err(Failure::new(
            "nothing was sent, as a later change to it went ahead while this one waited; if it is still wanted, call again",
        ));
    }
    call.rulebook().check_current()
}

/// A limit on a channel that the device turns out not to have would be silently idle.
async fn validate_settings(call: &Call, session: &Arc<Session>) -> Result<(), Failure> {
    let rulebook = call.rulebook();
    if session.connection().await?.validated == Some(rulebook.edition) {
        return Ok(());
    }
    if let Err(problem) = rulebook.gate.validate(&call.bench.view(&session.instrument)).await {
        // What it lacks, such as a template, may be there at the next connection.
        session.disconnect().await;
        return Err(Failure::new(format!(
            "changes are refused until the operator mends the configuration: {}. Switching off and emergency_stop \
             still work",
            rulebook.source.explain(problem)
        )));
    }
    twins::survey(call, session).await?;
    session.connection().await?.validated = Some(rulebook.edition);
    Ok(())
}

impl Call {
    pub(super) fn check_arguments(&self) -> Result<(), Failure> {
        crate::lock(&self.facts).stray_argument.clone().map_or(Ok(()), Err)
    }
}
