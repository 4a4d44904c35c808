//! The emergency stop, and what a server does about one that another process has begun.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::precedence::Wiring;
use super::safe::{Report, Status};
use super::scribe::Scribe;
use super::shutdown::{Entry, Shutdown};
use super::{Bench, Instrument, UNREADABLE_ARGUMENTS};
use crate::gate::Latch;
use labgate_ledger::Phase;
use labgate_model::Object;
use labgate_model::text::excerpt;

/// How long other processes leave the work to the one that set the latch.
const HEAD_START: Duration = Duration::from_millis(500);

#[derive(Serialize)]
pub struct Stopped {
    /// Whether it has done what it was asked to.
    pub ok: bool,
    /// Why it is not `ok`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What it was told and could not make sense of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    pub instruments: Vec<Entry>,
    latched: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latch_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness_error: Option<String>,
}

impl Stopped {
    /// One account of two stops that were made together.
    pub fn and(mut self, other: Self) -> Self {
        self.error = self.error.filter(|_| !self.instruments.is_empty()).or(other.error);
        self.ok = self.error.is_none();
        self.instruments.extend(other.instruments);
        self.latch_error = self.latch_error.or(other.latch_error);
        self
    }
}

/// What an emergency stop is for.
#[derive(Default)]
pub struct Targets {
    pub instruments: Vec<Arc<Instrument>>,
    /// The aliases that could not be set up, and why.
    pub unusable: Vec<(String, String)>,
    /// The endpoints that are among them only because labgate has changed them.
    pub remembered: Vec<String>,
    /// Whether the latch is for all instruments, known or not.
    pub all: bool,
    pub wiring: Wiring,
    pub ignored: Vec<String>,
}

/// Sets the latch, makes the instruments safe, and records that if it can.
pub async fn emergency_stop(latch: &Latch, scribe: &Scribe, targets: Targets) -> Stopped {
    let Targets { instruments: all, unusable, remembered, wiring, ignored, .. } = targets;
    let latched = match &all[..] {
        [only] if !targets.all => latch.set(Some(&only.endpoint)),
        _ => latch.set(None),
    };
    let (exempt, others): (Vec<_>, _) = all.into_iter().partition(|it| it.config.exempt_from_stop);
    let mut instruments = Shutdown::new(scribe, "emergency_stop", wiring).of_instruments(&others).await;
    for former in others.iter().filter(|it| remembered.contains(&it.endpoint)) {
        let entries = instruments.iter_mut().filter(|entry| entry.instrument == former.alias);
        for error in entries.filter_map(|entry| entry.report.error.as_mut()) {
            let file = former.known.changed_file(&former.endpoint);
            *error += &format!(". labgate changed it earlier; if it is gone for good, delete {}", file.display());
        }
    }
    let untouched = |instrument, status, error| Entry { instrument, report: Report::untouched(status, error) };
    instruments.extend(exempt.iter().map(|it| untouched(it.alias.clone(), Status::Exempt, None)));
    instruments.extend(unusable.into_iter().map(|it| untouched(it.0, Status::Unconfirmed, Some(it.1))));
    tokio::task::block_in_place(|| latch.sync());
    let error = shortfall(&instruments, targets.all);
    let mut keys = json!({
        "instruments": instruments.iter().map(Entry::brief).collect::<Vec<_>>(),
        "simulated": !others.is_empty() && others.iter().all(|it| it.profile().identity.is_simulated()),
    });
    if let Some(error) = &error {
        keys["error"] = json!(error);
    }
    let recorded = scribe.record(Phase::Stopped, "emergency_stop", None, keys).await;
    Stopped {
        ok: error.is_none(),
        error,
        ignored,
        instruments,
        latched: true,
        latch_error: latched.err(),
        witness_error: recorded.clone().err(),
        witness_hash: recorded.ok().map(|receipt| receipt.sha256),
    }
}

/// The names of the arguments that a stop has no use for. Their values are not repeated, as one may be a password.
pub fn ignored_arguments(arguments: &Object) -> Vec<String> {
    let names = arguments.keys().filter(|name| *name != "instrument").take(10);
    let describe = |name: &String| match arguments[name].as_str().filter(|_| name == UNREADABLE_ARGUMENTS) {
        Some(why) => format!("the arguments: {}", excerpt(why, 200)),
        None => format!("the argument `{}`", excerpt(name, 40)),
    };
    names.map(describe).collect()
}

/// For an instrument's name that is not understood.
pub fn ignored_name(name: Option<&str>) -> String {
    let name = name.filter(|name| Instrument::check_alias(name).is_ok()).map(|name| format!(" `{name}`"));
    format!("the instrument{}, which is no known alias; so the stop was for everything", name.unwrap_or_default())
}

/// Why whoever asked for the stop must not take it as done.
fn shortfall(entries: &[Entry], is_for_all: bool) -> Option<String> {
    let that_are = |status| entries.iter().filter(move |it| it.report.status == status).map(|it| &it.instrument[..]);
    let unconfirmed: Vec<&str> = that_are(Status::Unconfirmed).collect();
    let what = match that_are(Status::Exempt).next() {
        _ if entries.is_empty() => "nothing was stopped, as labgate knows of no instrument in this home".into(),
        _ if !unconfirmed.is_empty() => format!("not confirmed as safe: {}", unconfirmed.join(", ")),
        Some(exempt) if !is_for_all => format!("{exempt} was left running, as it has `exempt_from_stop`"),
        _ => return None,
    };
    Some(format!("{what}. Someone must check by hand, now"))
}

impl Bench {
    /// Whoever sets the latch may have another configuration, and knows nothing of an agent's connections. So each
    /// process makes safe those of its instruments that the ledger does not soon show to be safe.
    pub(super) async fn heed_stops(self: Arc<Self>) -> Infallible {
        let (mut checks, mut last_clear) = (JoinSet::new(), None);
        loop {
            let now = Timestamp::now();
            if !self.latch.is_stored_for_all() {
                last_clear = Some(now);
            } else if let Some(since) = last_clear.take().filter(|_| !self.latch.was_set_here()) {
                checks.spawn(self.clone().stop_the_rest(since));
            }
            while checks.try_join_next().is_some() {}
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn stop_the_rest(self: Arc<Self>, since: Timestamp) {
        sleep(HEAD_START).await;
        let (done, mut rest) = (tokio::task::block_in_place(|| self.confirmed_since(since)), self.ever_reached());
        rest.retain(|it| !it.config.exempt_from_stop && !done.contains(&it.endpoint) && self.latch.is_stored_for_all());
        Shutdown::new(&self.scribe("labgate"), "emergency_stop", self.wiring()).of_instruments(&rest).await;
    }

    /// The endpoints that are confirmed as wholly safe. An attempt is not enough: it may have lacked our password.
    fn confirmed_since(&self, since: Timestamp) -> Vec<String> {
        let records = self.ledger.newest_first().into_iter().flatten().map_while(Result::ok);
        records
            .take_while(|it| it.event().time >= Some(since))
            .filter(|it| it.phase() == Some(Phase::MadeSafe) && it.get("channel").is_none())
            .filter(|it| it.text("status") == Some("confirmed"))
            .filter_map(|it| it.text("endpoint").map(str::to_owned))
            .collect()
    }

    /// Every instrument, with those whose alias an agent has since pointed elsewhere. They may still be running.
    pub(super) fn ever_reached(&self) -> Vec<Arc<Instrument>> {
        let mut all = self.all_instruments();
        for former in self.aliases.former() {
            if all.iter().all(|known| known.endpoint != former.endpoint) {
                all.push(former);
            }
        }
        all
    }

    /// For when the client has gone.
    pub(super) async fn abandon(&self) {
        let mut wanted = self.all_instruments();
        wanted.retain(|instrument| instrument.config.safe_on_disconnect);
        Shutdown::new(&self.scribe("labgate"), "client_disconnected", self.wiring()).of_instruments(&wanted).await;
    }
}
