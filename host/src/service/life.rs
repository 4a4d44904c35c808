//! The service from its start to its end.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use labgate_model::Endpoint;
use labgate_model::event::StopSummary;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

use super::clients::Clients;
use super::peer::Peer;
use super::protocol::{Files, Notice, Request};
use super::reload::Reloader;
use super::shared::{Ending, Service};
use super::socket::Socket;
use super::{attach, session, status, stop};
use crate::config::Setup;
use crate::jobs::{Jobs, end_killed_sweeps};
use crate::pipeline::Lab;
use crate::supervisor::Deadlines;
use crate::tools::Toolbox;

/// How often it looks at the operator's files, so that an edit takes effect with no call.
const TICK: Duration = Duration::from_secs(1);
/// How long a new service waits for the client that started it, and a connection for its first word.
const FIRST_WORD: Duration = Duration::from_secs(3);
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    /// Until nothing needs it.
    OnDemand,
    Lasting,
}

type Connection = Peer<Request, Notice>;

/// Gives what went safe for it to end.
pub async fn run(
    mut socket: Socket,
    setup: Setup,
    files: Files,
    life: Life,
    told_to_end: impl Future<Output = ()>,
) -> anyhow::Result<Vec<StopSummary>> {
    let service = open(setup, files, life).await?;
    let mut duties = JoinSet::new();
    duties.spawn(recover(service.clone()));
    duties.spawn(compile_plugins(service.clone()));
    duties.spawn(follow_edits(service.clone()));
    let mut connections: JoinSet<Connection> = JoinSet::new();
    // A client knows that the links and the home are free once its connection closes, so those are closed last.
    let mut last: Option<Connection> = None;
    let mut tick = interval_at(Instant::now() + FIRST_WORD, TICK);
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut told_to_end = std::pin::pin!(told_to_end.fuse());
    let mut ended = std::pin::pin!(end(&service));
    let made_safe = loop {
        tokio::select! {
            accepted = socket.accept() => match accepted {
                Ok(stream) => _ = connections.spawn(attend(service.clone(), Peer::new(stream))),
                Err(_) => sleep(Duration::from_millis(50)).await,
            },
            Some(closed) = connections.join_next() => last = closed.ok(),
            () = service.deadlines.met.notified() => {}
            () = service.recovered.cancelled(), if last.is_some() && !service.recovered.is_cancelled() => {}
            _ = tick.tick() => {
                if !socket.is_in_place() {
                    service.end(Ending::ForGood);
                }
            }
            () = &mut told_to_end => service.end(Ending::ForGood),
            made_safe = &mut ended => break made_safe,
        }
        if connections.is_empty() && service.recovered.is_cancelled() && service.needed_by().is_none() {
            service.end(Ending::ForGood);
        }
        last.take_if(|_| {
            service.ending.borrow().is_none() && (service.recovered.is_cancelled() || !connections.is_empty())
        });
    };
    drop((duties, socket));
    service.ended.send_replace(Some(made_safe.clone()));
    let _ = timeout(CLOSING_PATIENCE, connections.join_all()).await;
    Ok(made_safe)
}

async fn open(setup: Setup, files: Files, life: Life) -> anyhow::Result<Arc<Service>> {
    let lab = Lab::new(&setup.home);
    if setup.simulators.is_some() {
        // These simulators are new, so no earlier stop is about them.
        lab.latch.reset(&lab.latch.stored()?)?;
    }
    let jobs = Arc::new(Jobs::default());
    let reloader = Reloader::open(setup, Toolbox::new(&jobs), lab.records.clone()).await?;
    if life == Life::Lasting {
        reloader
            .view()
            .bench
            .fault
            .iter()
            .for_each(|it| tracing::warn!("changes are refused until this is mended: {it}"));
        reloader.publish();
    }
    let clients = Arc::new(Clients::default());
    Ok(Arc::new(Service {
        deadlines: Deadlines::new(lab.clone(), reloader.in_force.subscribe(), clients.keyring(None)),
        lab,
        reloader,
        jobs,
        clients,
        files,
        is_on_demand: life == Life::OnDemand,
        recovered: Default::default(),
        work: Default::default(),
        ending: Default::default(),
        ended: Default::default(),
    }))
}

/// Meets the deadlines that are overdue, concludes what was cut off, and from then on keeps the deadlines.
async fn recover(service: Arc<Service>) {
    let bench = service.reloader.view().bench;
    let records = service.lab.records.clone();
    let conclude = async {
        let home = bench.home().clone();
        // A ledger that is kept apart may be another home's too, whose changes may be under way.
        let is_own = home.witness.starts_with(&home.root);
        let bench = bench.clone();
        let is_ours = move |endpoint: &Endpoint| {
            is_own
                || bench.pool.known.identity(endpoint).is_some()
                || bench.instruments.values().any(|it| it.endpoint == *endpoint)
        };
        // What fails here is tried again by the next change to that instrument.
        let _ = records.conclude_cut_off(is_ours).await;
        let records = records.clone();
        let _ = tokio::task::spawn_blocking(move || end_killed_sweeps(&records, &home.artifacts)).await;
    };
    let at_work = service.work.token();
    service.deadlines.find_instruments().await;
    let recovering = async {
        tokio::join!(service.deadlines.overdue_tried(), conclude);
        service.recovered.cancel();
        drop(at_work);
    };
    tokio::join!(recovering, service.deadlines.clone().keep());
}

/// So that no call has to wait for it. The client's first questions need no plugin, and go ahead.
async fn compile_plugins(service: Arc<Service>) {
    let mut edits = service.reloader.in_force.subscribe();
    sleep(Duration::from_millis(100)).await;
    loop {
        let bench = edits.borrow_and_update().bench.clone();
        if let Err(why) = bench.catalog.compile().await {
            tracing::warn!("{why}");
        }
        if edits.changed().await.is_err() {
            return;
        }
    }
}

async fn follow_edits(service: Arc<Service>) {
    loop {
        sleep(TICK).await;
        service.reloader.take_in().await;
    }
}

async fn attend(service: Arc<Service>, mut peer: Connection) -> Connection {
    let first = timeout(FIRST_WORD, peer.next()).await.ok().flatten();
    match first {
        // It will start another.
        Some(Request::Attach { .. }) if service.ending.borrow().is_some() => {}
        Some(Request::Attach { version }) => {
            let _at_work = service.work.token();
            if let Some((id, attached)) = attach::attach(&service, &mut peer, &version).await {
                session::run(&service, &mut peer, attached).await;
                service.clients.remove(id);
                if service.clients.all().is_empty() && service.is_on_demand {
                    let _ = timeout(CLOSING_PATIENCE, service.reloader.view().bench.pool.disconnect()).await;
                }
            }
        }
        Some(Request::Stop(order)) => service.work.track_future(stop::run(&service, &mut peer, order)).await,
        Some(Request::Status) => peer.send(Notice::Status(json!(status::of(&service)))),
        Some(Request::End) => see_out(&service, &peer, Ending::ForGood).await,
        Some(Request::TakeOver(files)) => {
            let mut obstacles = attach::differences(&service, &files);
            obstacles.retain(|_| service.needed_by().is_some());
            obstacles.extend((!service.is_on_demand).then(|| "it was started with `labgate service`".into()));
            obstacles.extend((!service.jobs.running().is_empty()).then(|| "it is running a job".into()));
            match obstacles.is_empty() {
                true => see_out(&service, &peer, Ending::HandOver).await,
                false => peer.send(Notice::Refused(obstacles.join("; "))),
            }
        }
        _ => {}
    }
    peer.finish().await;
    peer
}

async fn see_out(service: &Service, peer: &Connection, how: Ending) {
    peer.send(Notice::Ending);
    service.end(how);
    let made_safe = service.ended.subscribe().wait_for(Option::is_some).await.map(|ended| ended.clone());
    peer.send(Notice::Ended(made_safe.ok().flatten().unwrap_or_default()));
}

async fn end(service: &Service) -> Vec<StopSummary> {
    let how = service.until_ending().await;
    service.work.close();
    service.work.wait().await;
    let made_safe = if how == Ending::ForGood { service.deadlines.meet_early().await } else { Vec::new() };
    let pool = service.reloader.view().bench.pool.clone();
    let _ = timeout(CLOSING_PATIENCE, async { tokio::join!(pool.disconnect(), service.lab.records.flush()) }).await;
    made_safe
}
