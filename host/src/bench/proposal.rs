//! From a call to the steps that it wants to send.

use std::sync::Arc;

use super::{Call, Instrument, Reply, Session, read, steps};
use crate::plugin::{LinkHandle, Prepared};
use labgate_model::{Action, Failure, Step, only_switches_off};

/// Where a plan comes from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The driver's own tool.
    Driver,
    /// An agent's SCPI text.
    Raw(&'a str),
}

pub enum Proposal {
    /// The call turned out to need no change.
    Answered(Reply),
    Steps(Arc<[Step]>),
}

/// It only reads. A switch-off is worked out even if none of that is answered.
pub async fn propose(call: &Arc<Call>, session: &Arc<Session>, origin: Origin<'_>) -> Result<Proposal, Failure> {
    let failure = match ask_instrument(call, session, origin).await {
        Ok(proposal) => return Ok(proposal),
        Err(failure) => failure,
    };
    let is_connected = session.connection().await.is_ok();
    match as_switch_off(call, &session.instrument, origin).await {
        Some(steps) if is_connected || session.go_blind().await => Ok(Proposal::Steps(steps)),
        _ => Err(failure),
    }
}

async fn ask_instrument(call: &Arc<Call>, session: &Arc<Session>, origin: Origin<'_>) -> Result<Proposal, Failure> {
    session.reconnect().await?;
    let table = session.connection().await?.table.clone();
    let actions = match origin {
        Origin::Raw(text) => steps::parse_raw(&table, text)?,
        Origin::Driver => match read::prepare(call, session).await? {
            Prepared::Done(json) => {
                call.check_arguments()?;
                return read::conclude(call, Ok(json)).await.map(Proposal::Answered);
            }
            Prepared::Plan(requests) => steps::resolve(session, &requests).await?,
        },
    };
    if matches!(origin, Origin::Raw(_)) && !actions.iter().any(Action::is_change) && !call.flag("dry_run") {
        call.check_arguments()?;
        return read::raw(call, session, &actions).await.map(Proposal::Answered);
    }
    let explained = steps::explain(&session.instrument.driver, session.clone(), &table, actions).await;
    session.settle(explained).await.map(Proposal::Steps)
}

impl Call {
    /// A switch-off does not wait out the pauses that rules give to the changes ahead of it.
    pub(super) async fn await_turn(&self) {
        let turn = &self.caller.turn;
        let jump = async {
            let endpoint = turn.stalled().await;
            let instrument = self.bench.all_instruments().into_iter().find(|it| it.endpoint == endpoint)?;
            let origin =
                self.text("command").filter(|_| self.tool.name == "send_raw").map_or(Origin::Driver, Origin::Raw);
            as_switch_off(self, &instrument, origin).await
        };
        tokio::select! {
            () = turn.wait() => {}
            Some(steps) = jump => turn.jump(&steps),
        }
    }
}

/// The call's steps, if they can be told to be a switch-off without asking the instrument.
async fn as_switch_off(call: &Call, instrument: &Instrument, origin: Origin<'_>) -> Option<Arc<[Step]>> {
    let table = instrument.manifest.table(instrument.presumed_model()?);
    let actions = match origin {
        Origin::Raw(text) => steps::parse_raw(&table, text).ok()?,
        Origin::Driver => {
            let link = LinkHandle { link: instrument.no_link(), call: None };
            let prepared = instrument.driver.prepare(link, call.tool.name.clone(), call.own_arguments().to_string());
            let Prepared::Plan(requests) = prepared.await.ok()? else { return None };
            steps::parse_declared(&table, requests.iter())?
        }
    };
    steps::explain(&instrument.driver, instrument.no_link(), &table, actions)
        .await
        .ok()
        .filter(|steps| only_switches_off(steps))
}
