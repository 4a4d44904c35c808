//! Instruments drop commands without an error. The rules have judged a step on the state that the steps before it
//! should have left, so before one goes live, that state is read.

use std::sync::Arc;

use super::{Call, Session};
use crate::gate::Judgement;
use crate::plan::{Effect, Failure, Value, last_effects};

/// How far a plan has been read back.
#[derive(Default)]
pub struct ReadBack {
    steps: usize,
}

impl ReadBack {
    /// Fails unless the steps before `next` have taken effect, if `next` relies on them.
    pub async fn before(
        &mut self,
        call: &Call,
        session: &Arc<Session>,
        plan: &Judgement,
        next: usize,
    ) -> Result<(), Failure> {
        let unread = &plan.steps()[self.steps..next];
        // A setting may have passed only because its output was to be off by now.
        let sets = plan.steps()[next].effects.iter().any(|effect| effect.kind == "set");
        if !(plan.energises(next) || (sets && last_effects(unread).any(Effect::switches_off))) {
            return Ok(());
        }
        // Nothing that came before an opaque step is relied on.
        let since =
            unread.iter().rposition(|step| step.effects.iter().any(Effect::is_opaque)).map_or(0, |last| last + 1);
        for effect in last_effects(&unread[since..]).filter(|effect| effect.value != Value::Unknown).collect::<Vec<_>>()
        {
            check(call, session, effect).await?;
        }
        self.steps = next;
        Ok(())
    }
}

async fn check(call: &Call, session: &Arc<Session>, effect: &Effect) -> Result<(), Failure> {
    let profile = session.instrument.profile();
    let Effect { channel, quantity: name, value: wanted, .. } = effect;
    let (_, quantity) = profile.quantity(channel, name)?;
    if !quantity.settable && effect.kind == "set" {
        return Ok(());
    }
    let why = match session.observe(channel, name).await?.trusted() {
        // No rule of the operator's has relied on it, then.
        Value::Unknown if !call.rulebook().gate.names(&session.instrument.alias) => return Ok(()),
        Value::Unknown => "cannot be read back".into(),
        read if quantity.reads_as(&read, wanted) => return Ok(()),
        read => format!("reads back as {read}"),
    };
    Err(Failure::new(format!(
        "it relies on an earlier step, which set {name} on {channel} to {wanted}, but that {why}. Read the state, and \
         make that setting in a call of its own. If it will not hold, have a person make it at the instrument"
    )))
}
