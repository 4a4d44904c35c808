//! From a call to the steps that it wants to send.

use std::sync::Arc;

use super::call::Call;
use super::read;
use super::reply::Reply;
use super::tool::Route;
use crate::instruments::{Instrument, Session, steps};
use crate::plugin::{LinkHandle, Prepared};
use labgate_model::{Action, Failure, Step, only_switches_off};

pub enum Proposal {
    /// The call turned out to need no change.
    Answered(Reply),
    Steps(Arc<[Step]>),
}

/// It only reads. A switch-off is worked out even if none of that is answered.
pub async fn propose(call: &Arc<Call>, session: &Arc<Session>) -> Result<Proposal, Failure> {
    let failure = match ask_instrument(call, session).await {
        Ok(proposal) => return Ok(proposal),
        Err(failure) => failure,
    };
    let is_connected = session.connection().await.is_ok();
    match as_switch_off(call, &session.instrument).await {
        Some(steps) if is_connected || session.go_blind().await => Ok(Proposal::Steps(steps)),
        _ => Err(failure),
    }
}

async fn ask_instrument(call: &Arc<Call>, session: &Arc<Session>) -> Result<Proposal, Failure> {
    session.reconnect().await?;
    let table = session.connection().await?.link.table();
    let actions = match raw_text(call) {
        Some(text) => steps::parse_raw(&table, text)?,
        None => match read::prepare(call, session).await? {
            Prepared::Done(json) => {
                call.check_arguments()?;
                return read::conclude(call, Ok(json)).await.map(Proposal::Answered);
            }
            Prepared::Plan(requests) => steps::resolve(session, &requests).await?,
        },
    };
    if call.tool.route == Route::Raw && !actions.iter().any(Action::is_change) && !call.flag("dry_run") {
        call.check_arguments()?;
        return read::raw(call, session, &actions).await.map(Proposal::Answered);
    }
    let explained = steps::explain(&session.instrument.driver, session.clone(), &table, actions).await;
    session.settle(explained).await.map(Proposal::Steps)
}

/// An agent's own SCPI text. None for a driver's tool.
fn raw_text(call: &Call) -> Option<&str> {
    (call.tool.route == Route::Raw).then(|| call.text("command").unwrap_or_default())
}

/// Whether the call can be told to be a switch-off without asking the instrument.
pub async fn is_switch_off(call: &Call) -> bool {
    match call.likely_addressee().filter(|_| call.tool.may_switch_off() && !call.flag("dry_run")) {
        Some(Ok(instrument)) => as_switch_off(call, &instrument).await.is_some(),
        _ => false,
    }
}

/// The call's steps, if they can be told to be a switch-off without asking the instrument.
async fn as_switch_off(call: &Call, instrument: &Instrument) -> Option<Arc<[Step]>> {
    let table = instrument.manifest.table(instrument.presumed_model()?);
    let actions = match raw_text(call) {
        Some(text) => steps::parse_raw(&table, text).ok()?,
        None => {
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
