//! Making many instruments safe at once: for an emergency stop, or when nobody is left to look after them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::safe::{self, Report, Status};
use super::scribe::Scribe;
use super::{Bench, Instrument, Session};
use crate::evidence::Gist;
use crate::gate::Latch;
use crate::witness::Phase;

/// How long the other instruments wait for the loads, one of which may be unreachable.
const LOADS_FIRST: Duration = Duration::from_millis(1500);
/// How long other processes leave the work to the one that set the latch.
const HEAD_START: Duration = Duration::from_millis(500);

#[derive(Serialize)]
pub struct Stopped {
    /// Whether every instrument is confirmed or exempt.
    pub ok: bool,
    pub instruments: Vec<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latch_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness_error: Option<String>,
}

#[derive(Serialize)]
pub struct Entry {
    pub instrument: String,
    #[serde(flatten)]
    pub report: Report,
}

impl Entry {
    pub(super) fn brief(&self) -> Value {
        json!({"instrument": self.instrument, "status": self.report.status, "error": self.report.error})
    }
}

/// What an emergency stop is for.
#[derive(Default)]
pub struct Targets {
    pub instruments: Vec<Arc<Instrument>>,
    /// The aliases that could not be set up, and why.
    pub unusable: Vec<(String, String)>,
    /// Whether the latch is for all instruments, known or not.
    pub all: bool,
}

/// Sets the latch, makes the instruments safe, and records that if it can.
pub async fn emergency_stop(latch: &Latch, scribe: &Scribe, targets: Targets) -> Stopped {
    let latched = match &targets.instruments[..] {
        [only] if !targets.all => latch.set(Some(&only.endpoint)),
        _ => latch.set(None),
    };
    let (exempt, others): (Vec<_>, _) = targets.instruments.into_iter().partition(|it| it.config.exempt_from_stop);
    let mut instruments = make_safe(scribe, "emergency_stop", &others).await;
    let untouched = |instrument, status, error| Entry { instrument, report: Report::untouched(status, error) };
    instruments.extend(exempt.iter().map(|it| untouched(it.alias.clone(), Status::Exempt, None)));
    instruments.extend(targets.unusable.into_iter().map(|it| untouched(it.0, Status::Unconfirmed, Some(it.1))));
    tokio::task::block_in_place(|| latch.sync());
    let keys = json!({
        "instruments": instruments.iter().map(Entry::brief).collect::<Vec<_>>(),
        "simulated": !others.is_empty() && others.iter().all(|it| it.profile().identity.is_simulated()),
    });
    let recorded = scribe.record(Phase::Stopped, "emergency_stop", None, keys).await;
    Stopped {
        ok: instruments.iter().all(|entry| entry.report.status != Status::Unconfirmed),
        instruments,
        latch_error: latched.err(),
        witness_error: recorded.clone().err(),
        witness_hash: recorded.ok().map(|receipt| receipt.sha256),
    }
}

/// All at once, except that loads go before the rest: a load that outlasts its supply can drag the rail negative.
pub async fn make_safe(scribe: &Scribe, why: &str, instruments: &[Arc<Instrument>]) -> Vec<Entry> {
    let loads_left = &watch::Sender::new(instruments.iter().filter(|it| is_load(it)).count());
    let one = async |instrument: Arc<Instrument>| {
        let turn = async {
            if !is_load(&instrument) {
                let _ = timeout(LOADS_FIRST, loads_left.subscribe().wait_for(|left| *left == 0)).await;
            }
        };
        let session = Session::seize(&instrument).await;
        let report = safe::drive(&session, None, turn).await;
        loads_left.send_modify(|left| *left -= usize::from(is_load(&instrument)));
        let _ = report.witness(scribe, why, &instrument).await;
        Entry { instrument: instrument.alias.clone(), report }
    };
    let all: Vec<_> = instruments.iter().cloned().map(one).collect();
    join_all(all).await
}

fn is_load(instrument: &Instrument) -> bool {
    instrument.manifest.models.iter().flat_map(|model| &model.channels).any(|channel| channel.role == "load")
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
        make_safe(&self.scribe("labgate"), "emergency_stop", &rest).await;
    }

    /// The endpoints that are confirmed as wholly safe. An attempt is not enough: it may have lacked our password.
    fn confirmed_since(&self, since: Timestamp) -> Vec<String> {
        let records = self.ledger.newest_first().into_iter().flatten().map_while(Result::ok);
        records
            .take_while(|it| Gist(it).time() >= Some(since))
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
        make_safe(&self.scribe("labgate"), "client_disconnected", &wanted).await;
    }
}
