//! An attached client. If its service dies it starts another, and carries on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::OptionFuture;
use labgate_model::Failure;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::attach::{ServicePeer, attach, oblige};
use super::site::Site;
use crate::pipeline::{Progress, Rights};
use crate::safety::Latch;
use crate::service::protocol::{Answer, Errand, Hello, Notice, Request, Way, Welcome};

/// How long a client that leaves waits for the service to see its work out.
const LEAVING_PATIENCE: Duration = Duration::from_secs(60);
const CUT_OFF: &str = "labgate's service ended during this call, so it is unknown whether a change took effect. It will \
                       not be sent again; read the state before going on";

pub struct Connection {
    pub site: Site,
    /// This client's own, which keeps a stop that could not be stored.
    pub latch: Arc<Latch>,
    /// The latest.
    pub welcome: watch::Receiver<Welcome>,
    pub tools_changed: Arc<Notify>,
    commands: mpsc::UnboundedSender<Command>,
    count: AtomicU64,
}

/// A place in the order in which errands go to the service. Until it is used or dropped, later ones wait.
pub struct Slot(oneshot::Sender<(u64, Asked)>);

enum Command {
    Ask(oneshot::Receiver<(u64, Asked)>),
    Cancel(u64),
    Leave(oneshot::Sender<()>),
}

struct Asked {
    errand: Errand,
    progress: Option<watch::Sender<Progress>>,
    answer: oneshot::Sender<Answer>,
    /// How many messages went before it on the present connection, once it has been sent.
    position: Option<u64>,
}

impl Connection {
    pub async fn open(site: Site, way: Way, rights: Rights) -> anyhow::Result<Self> {
        let hello = Hello {
            way,
            pid: std::process::id(),
            files: site.files(),
            rights,
            scope: site.setup().scope,
            artifacts: site.moved_artifacts(),
            memento: Default::default(),
            holds_stop: false,
        };
        let (peer, first) = attach(&site, &hello).await?;
        let hello = Hello { files: first.files.clone(), ..hello };
        let (welcomed, welcome) = watch::channel(first);
        let (commands, inbox) = mpsc::unbounded_channel();
        let latch = Arc::new(Latch::new(&site.home().root));
        let tools_changed = Arc::new(Notify::new());
        let relay = Relay {
            site: site.clone(),
            hello,
            latch: latch.clone(),
            welcomed,
            tools_changed: tools_changed.clone(),
            peer: Some(peer),
            sent: GREETING,
            is_ending: false,
            asked: BTreeMap::new(),
        };
        tokio::spawn(relay.run(inbox));
        Ok(Self { site, latch, welcome, tools_changed, commands, count: AtomicU64::new(0) })
    }

    pub fn reserve(&self) -> Slot {
        let (slot, filled) = oneshot::channel();
        let _ = self.commands.send(Command::Ask(filled));
        Slot(slot)
    }

    pub async fn ask(&self, errand: Errand) -> Answer {
        self.ask_in(self.reserve(), errand, None, &CancellationToken::new()).await
    }

    /// `cancel` asks the call to end, and its answer still comes.
    pub async fn ask_in(
        &self,
        slot: Slot,
        errand: Errand,
        progress: Option<watch::Sender<Progress>>,
        cancel: &CancellationToken,
    ) -> Answer {
        let id = self.count.fetch_add(1, Ordering::Relaxed);
        let (answer, mut answered) = oneshot::channel();
        let _ = slot.0.send((id, Asked { errand, progress, answer, position: None }));
        let answer = match cancel.run_until_cancelled(&mut answered).await {
            Some(answer) => answer,
            None => {
                let _ = self.commands.send(Command::Cancel(id));
                answered.await
            }
        };
        answer.unwrap_or_else(|_| Failure::new(CUT_OFF).into())
    }

    /// Ends when the service has ended this client's work, and itself if nothing else needs it.
    pub async fn leave(&self) {
        let (done, left) = oneshot::channel();
        let _ = self.commands.send(Command::Leave(done));
        let _ = tokio::time::timeout(LEAVING_PATIENCE, left).await;
    }
}

/// How many messages it takes to attach.
const GREETING: u64 = 2;

struct Relay {
    site: Site,
    hello: Hello,
    latch: Arc<Latch>,
    welcomed: watch::Sender<Welcome>,
    tools_changed: Arc<Notify>,
    peer: Option<ServicePeer>,
    sent: u64,
    /// Whether the service has said that it ends.
    is_ending: bool,
    asked: BTreeMap<u64, Asked>,
}

impl Relay {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Command>) {
        let mut waiting: Vec<u64> = Vec::new();
        let _leaver = loop {
            tokio::select! {
                biased;
                Some(notice) = OptionFuture::from(self.peer.as_mut().map(ServicePeer::next)) => match notice {
                    Some(notice) => self.take(notice),
                    None => _ = waiting.splice(..0, self.recover().await),
                },
                command = inbox.recv() => match command {
                    Some(Command::Ask(filled)) => {
                        if let Ok((id, asked)) = filled.await {
                            self.asked.insert(id, asked);
                            waiting.push(id);
                        }
                    }
                    Some(Command::Cancel(id)) if waiting.contains(&id) => self.fail(id, "the call was cancelled"),
                    Some(Command::Cancel(id)) => self.send(Request::Cancel(id)),
                    Some(Command::Leave(done)) => break Some(done),
                    None => break None,
                },
            }
            self.send_waiting(&mut waiting).await;
        };
        self.send(Request::Leave);
        while let Some(notice) = OptionFuture::from(self.peer.as_mut().map(ServicePeer::next)).await.flatten() {
            self.take(notice);
        }
    }

    fn send(&mut self, request: Request) {
        if let Some(peer) = &self.peer {
            peer.send(request);
            self.sent += 1;
        }
    }

    fn take(&mut self, notice: Notice) {
        self.sent += u64::from(matches!(notice, Notice::Wants(_)));
        match self.peer.as_ref().and_then(|peer| oblige(peer, notice)) {
            Some(Notice::Answer(id, answer)) => _ = self.asked.remove(&id).map(|asked| asked.answer.send(*answer)),
            Some(Notice::Progress(id, report)) => {
                _ = self.asked.get(&id).and_then(|asked| asked.progress.as_ref()).map(|it| it.send_replace(report));
            }
            Some(Notice::ToolsChanged) => self.tools_changed.notify_one(),
            Some(Notice::Keep(memento)) => self.hello.memento = memento,
            Some(Notice::Ending) => self.is_ending = true,
            _ => {}
        }
    }

    /// After the service has gone. Gives the errands that cannot have reached it, in their order.
    async fn recover(&mut self) -> Vec<u64> {
        let written = OptionFuture::from(self.peer.as_mut().map(ServicePeer::finish)).await.unwrap_or_default();
        self.peer = None;
        let is_harmless = |asked: &Asked| matches!(asked.errand, Errand::ListTools);
        self.asked.retain(|_, asked| is_harmless(asked) || asked.position.is_none_or(|position| position >= written));
        let mut unsent: Vec<(u64, u64)> =
            self.asked.iter_mut().filter_map(|(id, it)| Some((it.position.take()?, *id))).collect();
        unsent.sort();
        // The next service meets the deadlines that the dead one has left.
        if !std::mem::take(&mut self.is_ending)
            && let Err(error) = self.attach().await
        {
            tracing::warn!("the service has died, and no other can be had: {error:#}");
        }
        unsent.into_iter().map(|(_, id)| id).collect()
    }

    async fn attach(&mut self) -> anyhow::Result<()> {
        self.hello.holds_stop = self.latch.is_held();
        let (peer, welcome) = attach(&self.site, &self.hello).await?;
        if welcome.instructions != self.welcomed.send_replace(welcome.clone()).instructions {
            self.tools_changed.notify_one();
        }
        self.peer = Some(peer);
        self.sent = GREETING;
        Ok(())
    }

    async fn send_waiting(&mut self, waiting: &mut Vec<u64>) {
        if waiting.is_empty() || self.is_ending {
            return;
        } else if self.peer.is_none()
            && let Err(error) = self.attach().await
        {
            return waiting.drain(..).for_each(|id| self.fail(id, &format!("nothing was sent: {error:#}")));
        }
        for id in waiting.drain(..) {
            if let Some(asked) = self.asked.get_mut(&id) {
                asked.position = Some(self.sent);
                let errand = asked.errand.clone().into();
                self.send(Request::Ask(id, errand));
            }
        }
    }

    fn fail(&mut self, id: u64, why: &str) {
        let _ = self.asked.remove(&id).map(|asked| asked.answer.send(Failure::new(why).into()));
    }
}
