//! Putting a plan before the rules, again if they had to go without an instrument or want it to wait.

use std::sync::Arc;
use std::time::Duration;

use labgate_model::{Failure, StateSource, Step, only_switches_off};
use tokio::time::{Instant, sleep};

use super::call::Call;
use super::held::Held;
use super::proposal::is_switch_off;
use super::retry;
use crate::gate::Judgement;
use crate::instruments::{Instrument, Priority, Session};
use crate::plugin::{Observer, PlanView};

/// How long rules, and the instruments that they read, may keep a plan waiting in all.
const MAX_DELAY: Duration = Duration::from_secs(30);
/// How long a switch-off waits for an instrument that a rule wants to read.
const MAX_SWITCH_OFF_DELAY: Duration = Duration::from_secs(4);
/// Only a call that has waited this long is worth a look at whether it is a switch-off.
const SHORT_WAIT: Duration = Duration::from_millis(20);

pub struct Rounds<'a> {
    call: &'a Call,
    instrument: &'a Arc<Instrument>,
    /// The other instruments that the rules have been found to read.
    others: Vec<Arc<Instrument>>,
    /// When its first round had the instrument.
    began: Option<Instant>,
    is_switch_off: bool,
}

impl<'a> Rounds<'a> {
    pub fn new(call: &'a Call, instrument: &'a Arc<Instrument>) -> Self {
        Self { call, instrument, others: Vec::new(), began: None, is_switch_off: false }
    }

    pub async fn take_instruments(&mut self) -> Result<Arc<Held>, Failure> {
        if self.others.is_empty() {
            let own = self.take_own().await?;
            self.began.get_or_insert_with(Instant::now);
            return Ok(Held::new(self.call, own, Vec::new()));
        }
        let priority = if self.is_switch_off { Priority::SwitchOff } else { Priority::Plan };
        Held::gather(self.call, self.instrument, &self.others, priority, self.give_up()).await
    }

    /// A switch-off goes ahead of the other clients' calls.
    async fn take_own(&self) -> Result<Arc<Session>, Failure> {
        let ahead = async {
            sleep(SHORT_WAIT).await;
            is_switch_off(self.call).await.then_some(())?;
            Some(self.call.take(self.instrument, Priority::SwitchOff).await)
        };
        tokio::select! {
            biased;
            session = self.call.take(self.instrument, Priority::Change) => session,
            Some(session) = ahead => session,
        }
    }

    fn give_up(&self) -> Instant {
        self.began.unwrap_or_else(Instant::now) + if self.is_switch_off { MAX_SWITCH_OFF_DELAY } else { MAX_DELAY }
    }

    /// None if the plan must be made again. Its instruments are given up then.
    pub async fn judge(
        &mut self,
        held: Arc<Held>,
        steps: Arc<[Step]>,
    ) -> Result<Option<(Arc<Held>, Judgement)>, Failure> {
        let call = self.call;
        self.is_switch_off = only_switches_off(&steps);
        held.expect(&steps);
        let doubt = if self.is_switch_off { None } else { retry::doubt(call, &held.own, &steps).await? };
        let judgement = check(call, self.instrument, steps, jiff::Timestamp::now(), held.clone()).await.and(doubt);
        call.facts().judgement = Some(judgement.clone());
        if call.caller.predicted.is_none() {
            call.lab().live.note_readings(&judgement, &call.bench().instruments);
        }
        if let Some(others) = held.all_wanted().await.filter(|_| Instant::now() < self.give_up()) {
            self.others = others;
            return Ok(None);
        }
        let Some(delay) = judgement.delay().filter(|_| !call.flag("dry_run")) else {
            return Ok(Some((held, judgement)));
        };
        if Instant::now() + delay > self.began.unwrap_or_else(Instant::now) + MAX_DELAY {
            return Err(Failure::new(format!("a rule has kept it waiting for {MAX_DELAY:?}; try again")));
        }
        drop(held);
        call.caller.turn.stall(delay).await;
        Ok(None)
    }
}

/// The verdicts of the rules in force and, for a step of a job, of those that the job began under.
pub async fn check(
    call: &Call,
    instrument: &Instrument,
    steps: Arc<[Step]>,
    time: jiff::Timestamp,
    observer: Arc<dyn Observer>,
) -> Judgement {
    let bench = call.bench();
    let is_blind = call.caller.predicted.as_ref().is_some_and(|state| state.is_blind);
    let plan = PlanView {
        instrument: instrument.profile(),
        bench: bench.view(instrument),
        steps,
        time,
        source: if is_blind { StateSource::Script } else { StateSource::Instrument },
        observer,
    };
    let judgement = bench.gate.check(plan.clone()).await;
    match call.caller.began_on.as_ref().filter(|earlier| earlier.edition != bench.edition) {
        Some(earlier) => judgement.and_judged(earlier.gate.check(plan).await),
        None => judgement,
    }
}
