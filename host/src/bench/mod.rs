//! The bench: instruments, leases, tools, and the path of a call.

mod aftermath;
mod ask;
mod attendant;
mod call;
mod change;
mod deadlines;
mod entry;
pub mod import;
mod instructions;
mod instrument;
mod known;
mod lease;
mod observer;
mod obstacles;
pub mod offline;
mod open;
mod precedence;
mod proposal;
mod read;
mod read_back;
mod rehearsal;
mod reload;
pub mod replay;
mod retry;
mod rulebook;
mod safe;
mod salvage;
mod screen;
mod scribe;
mod send;
mod session;
mod settling;
pub mod setup;
mod shutdown;
mod steps;
mod stop;
mod sweep;
mod tool;
mod tools;
mod turn;
mod twins;
mod underway;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use ask::answer;
pub use call::{Call, Caller, Progress, Reply};
use futures::FutureExt;
pub use instrument::Instrument;
pub use rulebook::Rulebook;
pub use salvage::Salvage;
pub use scribe::Scribe;
pub use session::Session;
pub use shutdown::Entry as StopEntry;
pub use stop::{Stopped, emergency_stop, ignored_arguments, ignored_name};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use tool::{MAX_RESULT_CHARS, Tool, UNREADABLE_ARGUMENTS};
pub use turn::{Queue, Turn};

use crate::config::Config;
use crate::gate::{Approvals, Latch};
use crate::home::Home;
use crate::plugin::Catalog;
use crate::plugin::manifest::ToolKind;
use crate::recall::Recall;
use crate::{compat, plugin};
use labgate_ledger::Ledger;
use labgate_model::text::{excerpt, hint};
use labgate_model::{Failure, Object};

pub struct Bench {
    pub home: Home,
    /// As at start-up. The settings in force are in [`Self::rulebook`].
    pub config: Config,
    pub catalog: Catalog,
    reloader: reload::Reloader,
    pub latch: Latch,
    pub approvals: Approvals,
    pub ledger: Ledger,
    recall: Recall,
    /// The operator's instruments, by alias.
    pub instruments: BTreeMap<String, Arc<Instrument>>,
    /// The instruments that an agent has connected to.
    pub aliases: compat::Aliases,
    tools: Vec<Arc<Tool>>,
    sweeps: sweep::Jobs,
    calls: TaskTracker,
    closing: CancellationToken,
}

impl Bench {
    /// The tools that are switched on, in a stable order.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.tools.iter().filter(|tool| tool.off.is_none())
    }

    /// Finds a tool that is switched off too, so that a call of it can say why.
    pub fn tool(&self, name: &str) -> Result<Arc<Tool>, Failure> {
        self.tools.iter().find(|tool| tool.name == name).cloned().ok_or_else(|| {
            let hint = hint(name, self.tools().map(|tool| &tool.name));
            Failure::new(format!(
                "there is no tool `{}`; {hint} (only the drivers in the configuration offer tools)",
                excerpt(name, 60)
            ))
        })
    }

    /// Runs one tool call. Dropping the future does not end the call; only the caller's token asks it to.
    pub async fn call(self: &Arc<Self>, tool: Arc<Tool>, arguments: Object, caller: Caller) -> Result<Reply, Failure> {
        self.run(Arc::new(Call::new(self.clone(), tool, arguments, caller))).await
    }

    async fn run(&self, call: Arc<Call>) -> Result<Reply, Failure> {
        let running = self.calls.spawn(async move {
            let run = async {
                if !call.caller.turn.has_come() {
                    call.unless_cancelled(call.await_turn().map(Ok)).await?;
                }
                if call.tool.kind == ToolKind::Change {
                    let reloaded = call.reload().await;
                    crate::lock(&call.facts).unwitnessed_edit = reloaded.err();
                }
                call.tool.run(&call).await
            };
            let result = run.await;
            call.caller.turn.end();
            match result {
                Err(failure) if call.tool.kind == ToolKind::Change && !crate::lock(&call.facts).is_delegated => {
                    Err(call.witness_refusal(failure).await)
                }
                result => result.map(|mut reply| {
                    reply.images.append(&mut crate::lock(&call.images));
                    reply
                }),
            }
        });
        running.await.unwrap_or_else(|panic| Err(Failure::new(format!("labgate has a bug: {panic}"))))
    }

    /// Heeds stops and deadlines until the result is dropped.
    pub fn keep_watch(self: &Arc<Self>) -> JoinSet<()> {
        let (stops, deadlines) = (self.clone().heed_stops(), self.clone().keep_deadlines());
        let mut duties = JoinSet::new();
        duties.spawn(async { match stops.await {} });
        duties.spawn(async { match deadlines.await {} });
        duties
    }

    /// Serves until `session` ends, doing meanwhile what a server does unasked, and then leaves the bench in order.
    pub async fn attend<T>(self: &Arc<Self>, session: impl Future<Output = T>) -> T {
        self.rulebook().publish(&self.home);
        let presence = self.roll_call().inspect(|servers| _ = servers.lock_shared());
        let (mut duties, bench) = (self.keep_watch(), self.clone());
        duties.spawn(async move { _ = bench.recover().await });
        duties.spawn(self.clone().compile_plugins());
        let bench = self.clone();
        self.calls.spawn_blocking(move || bench.end_killed_sweeps());
        let ended = session.await;
        self.closing.cancel();
        self.abandon().await;
        self.finish_calls().await;
        drop(presence);
        self.hand_over_deadlines().await;
        self.close().await;
        ended
    }

    /// So that no call has to wait for it. The client's first questions need no plugin, and go ahead.
    async fn compile_plugins(self: Arc<Self>) {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if let Err(why) = self.catalog.compile().await {
            tracing::warn!("{why}");
        }
    }

    /// Cancels the calls under way, and waits until each change has its outcome record.
    async fn finish_calls(&self) {
        self.closing.cancel();
        self.calls.close();
        self.calls.wait().await;
    }

    /// Ends the calls under way, and closes the links.
    pub async fn close(&self) {
        self.finish_calls().await;
        futures::future::join_all(self.all_instruments().iter().map(|instrument| instrument.disconnect())).await;
    }

    /// The operator's instruments, then the agent's.
    pub fn all_instruments(&self) -> Vec<Arc<Instrument>> {
        self.instruments.values().cloned().chain(self.aliases.instruments()).collect()
    }

    pub async fn instrument(&self, alias: &str) -> Result<Arc<Instrument>, Failure> {
        match self.instruments.get(alias) {
            Some(instrument) => Ok(instrument.clone()),
            None => compat::find_alias(self, alias).await,
        }
    }

    /// The bench as rules see it: `connected` as it has shown itself to be, the others as they are configured.
    fn view(&self, connected: &Instrument) -> plugin::BenchView {
        let others = self.instruments.values().filter(|other| other.alias != connected.alias);
        others.map(|other| other.configured.clone()).chain([connected.profile()]).collect()
    }
}
