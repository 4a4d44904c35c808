//! Making a channel safe when the time that a rule gave it is up. The deadlines are those in the ledger, so every
//! server with this ledger keeps them, whichever process set them.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::precedence::{Part, Scope};
use super::safe::{self, Status};
use super::shutdown::{Entry, Shutdown};
use super::{Bench, Instrument, Session, steps};
use crate::plugin::SafeStep;
use crate::recall::Pending;

const POLL: Duration = Duration::from_millis(100);
/// How long a call that has the instrument may go on before it is interrupted.
const COURTESY: Duration = Duration::from_millis(200);
/// How long a deadline waits to learn what else goes off with its channel.
const LOOK_PATIENCE: Duration = Duration::from_secs(1);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(300);

type Duty = (Arc<Instrument>, Pending);

impl Bench {
    /// None if the ledger cannot be read.
    fn deadlines(&self) -> Option<Vec<Duty>> {
        let instruments = self.ever_reached();
        let duties = self.remember(|past| {
            let of = |it: &Arc<Instrument>| past.history(&it.endpoint).map(|history| history.deadlines.clone());
            let each = instruments.iter().flat_map(|it| of(it).into_iter().flatten().map(|due| (it.clone(), due)));
            each.collect()
        });
        duties.ok()
    }

    pub(super) async fn keep_deadlines(self: Arc<Self>) -> Infallible {
        let (mut known, mut tasks, mut running) = (Vec::new(), JoinSet::new(), HashMap::new());
        loop {
            // One that is known is kept even if the ledger goes away.
            known = self.deadlines().unwrap_or(known);
            while tasks.try_join_next().is_some() {}
            let key = |(it, due): &Duty| (it.alias.clone(), due.accepted_sha256.clone(), due.deadline.channel.clone());
            running.retain(|started, _| known.iter().any(|duty| key(duty) == *started));
            for duty in known.iter().filter(|(_, pending)| is_due(pending)) {
                running.entry(key(duty)).or_insert_with(|| tasks.spawn(self.clone().insist(duty.clone())));
            }
            let next =
                known.iter().filter_map(|(_, it)| Timestamp::now().duration_until(it.deadline.due).try_into().ok());
            sleep(next.fold(POLL, Duration::min)).await;
        }
    }

    async fn insist(self: Arc<Self>, duty: Duty) {
        let mut pause = Duration::from_secs(1);
        while !self.meet(&duty, "deadline").await {
            sleep(pause).await;
            pause = MAX_RETRY_PAUSE.min(pause * 2);
        }
    }

    /// False if the channel is not confirmed as safe.
    async fn meet(&self, (instrument, pending): &Duty, why: &str) -> bool {
        let session = match Session::lease(instrument, COURTESY, &Default::default()).await {
            Ok(Some(session)) => session,
            _ => Session::seize(instrument).await,
        };
        // Another process may have been quicker.
        let is_it = |(_, other): &Duty| {
            (&other.accepted_sha256, &other.deadline.channel) == (&pending.accepted_sha256, &pending.deadline.channel)
        };
        if self.deadlines().is_some_and(|all| !all.iter().any(is_it)) {
            return true;
        }
        let scribe = self.scribe("labgate");
        let params = json!({"deadline": pending.deadline, "set_by_sha256": pending.accepted_sha256});
        let channels = self.channels_that_go_with(&session, &pending.deadline.channel).await;
        let shutdown = Shutdown { params, held: Some(session), ..Shutdown::new(&scribe, why, self.wiring()) };
        let part = |channel| Part { instrument: instrument.clone(), scope: Scope::Channel(channel) };
        let mut entries = shutdown.of_parts(channels.into_iter().map(part).collect()).await;
        entries.retain(|entry| entry.report.status != Status::Confirmed);
        for Entry { instrument, report } in &entries {
            let error = report.error.as_deref().unwrap_or_default();
            tracing::warn!("a deadline has passed, but {instrument} is not confirmed as safe: {error}");
        }
        entries.is_empty()
    }

    /// A channel, and those that the instrument switches off together with it, where anything depends on them.
    async fn channels_that_go_with(&self, session: &Arc<Session>, channel: &str) -> BTreeSet<String> {
        let instrument = &session.instrument;
        let explained = async {
            let safe = safe::declared(session, Some(channel), &[]).await.ok()?;
            let table = session.connection().await.ok()?.table.clone();
            let actions = steps::parse_declared(&table, safe.steps.iter().map(SafeStep::request))?;
            session.settle(steps::explain(&instrument.driver, session.clone(), &table, actions).await).await.ok()
        };
        let is_needed = self.wiring().dependencies.iter().any(|it| it.needs_instrument == instrument.alias);
        let steps = if is_needed { timeout(LOOK_PATIENCE, explained).await.ok().flatten() } else { None };
        let effects = steps.iter().flat_map(|steps| steps.iter()).flat_map(|step| &step.effects);
        let others = effects.filter(|effect| effect.quantity == "output" && effect.switches_off());
        others.map(|effect| effect.channel.clone()).chain([channel.into()]).collect()
    }

    /// For a process that does not stay: meets the deadlines that have passed, and says whether any is left.
    pub async fn meet_overdue_deadlines(&self) -> bool {
        let (due, later): (Vec<_>, Vec<_>) = self.deadlines().into_iter().flatten().partition(|it| is_due(&it.1));
        join_all(due.iter().map(|duty| self.meet(duty, "deadline"))).await.contains(&false) || !later.is_empty()
    }

    /// Locked, shared, by each server that has this configuration.
    pub(super) fn roll_call(&self) -> Option<File> {
        let dir = self.home.root.join("leases");
        let name = crate::short_hash(&self.config.source.path.to_string_lossy()) + ".servers";
        let open = || File::options().create(true).append(true).read(true).open(dir.join(name));
        std::fs::create_dir_all(&dir).and_then(|()| open()).ok()
    }

    /// Whether no server is running that would keep the deadlines.
    pub fn is_unattended(&self) -> bool {
        self.roll_call().is_none_or(|servers| servers.try_lock().is_ok())
    }

    /// The last server to leave meets every deadline early, since nobody would be there to meet it on time.
    pub(super) async fn hand_over_deadlines(&self) {
        let duties = self.deadlines().unwrap_or_default();
        if !duties.is_empty() && self.is_unattended() {
            join_all(duties.iter().map(|duty| self.meet(duty, "deadline_unattended"))).await;
        }
    }
}

/// A clock that has been set back would stretch the time allowed, so that makes it due as well.
fn is_due(pending: &Pending) -> bool {
    !(pending.since..pending.deadline.due).contains(&Timestamp::now())
}
