//! One client's calls reach an instrument in the order in which it sent them, though it has not waited for answers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Bench, Instrument, Tool};
use crate::plugin::manifest::{Protocol, ToolKind};
use labgate_model::{Object, Step, is_within};

/// By endpoint, the client's latest change.
#[derive(Default)]
pub struct Queue {
    latest: HashMap<String, Latest>,
    count: u64,
}

struct Latest {
    /// Cancelled once it and all before it are over.
    done: CancellationToken,
    place: Weak<Place>,
    lane: Arc<Lane>,
}

/// What one client's changes to one instrument share.
struct Lane {
    endpoint: String,
    /// Whether a rule is keeping the first of them waiting.
    is_stalled: watch::Sender<bool>,
    /// By channel, the number of the latest change that went ahead of its turn to switch it off.
    jumped: Mutex<HashMap<String, u64>>,
}

#[derive(Clone, Default)]
pub struct Turn(Arc<Place>);

#[derive(Default)]
struct Place {
    ahead: Vec<CancellationToken>,
    /// What later calls wait for, if any do.
    own: Mutex<Option<CancellationToken>>,
    has_successor: AtomicBool,
    /// For a change: its lane, and its number there.
    lane: Option<(Arc<Lane>, u64)>,
}

impl Queue {
    /// A read waits for the changes before it, and holds up nothing. So does a sweep, which may change any instrument.
    pub fn join(&mut self, bench: &Bench, tool: &Tool, arguments: &Object) -> Turn {
        self.latest.retain(|_, latest| !latest.done.is_cancelled() || latest.place.strong_count() > 0);
        let endpoint = addressee(bench, tool, arguments);
        let is_change = tool.kind == ToolKind::Change;
        let is_ahead = |at: &String| endpoint.as_ref().map_or(is_change, |own| own == at);
        let ahead = self.latest.iter().filter(|(at, _)| is_ahead(at)).map(|(_, latest)| latest.done.clone()).collect();
        let done = CancellationToken::new();
        self.count += 1;
        let lane = endpoint.filter(|_| is_change && arguments.get("dry_run") != Some(&true.into())).map(|endpoint| {
            let known = self.latest.get(&endpoint).map(|latest| latest.lane.clone());
            known.unwrap_or_else(|| {
                Arc::new(Lane { endpoint, is_stalled: Default::default(), jumped: Mutex::default() })
            })
        });
        let own = Mutex::new(Some(done.clone()));
        let numbered = lane.clone().map(|lane| (lane, self.count));
        let place = Arc::new(Place { ahead, own, has_successor: false.into(), lane: numbered });
        if let Some(lane) = lane
            && let Some(before) =
                self.latest.insert(lane.endpoint.clone(), Latest { done, place: Arc::downgrade(&place), lane })
            && let Some(before) = before.place.upgrade()
        {
            before.has_successor.store(true, Ordering::Relaxed);
        }
        Turn(place)
    }
}

/// The endpoint that a call is for. An alias that leads nowhere yet stands for its own.
fn addressee(bench: &Bench, tool: &Tool, arguments: &Object) -> Option<String> {
    let has_it = |instrument: &Arc<Instrument>| {
        instrument.manifest.tools.iter().any(|own| own.name == tool.name)
            || (tool.name == "send_raw" && instrument.manifest.protocol == Protocol::Scpi)
    };
    let argument = tool.instrument_argument().or((tool.name == "send_raw").then_some("instrument"))?;
    let Some(alias) = arguments.get(argument).filter(|alias| !alias.is_null() && *alias != "") else {
        return bench.all_instruments().into_iter().find(has_it).map(|instrument| instrument.endpoint.clone());
    };
    let alias = alias.as_str().map_or_else(|| alias.to_string(), Into::into);
    let instrument = bench.instruments.get(&alias).cloned().or_else(|| bench.aliases.bound().remove(&alias));
    Some(instrument.map_or(alias, |instrument| instrument.endpoint.clone()))
}

impl Turn {
    pub fn has_come(&self) -> bool {
        self.0.ahead.iter().all(CancellationToken::is_cancelled)
    }

    pub async fn wait(&self) {
        for earlier in &self.0.ahead {
            earlier.cancelled().await;
        }
    }

    /// Ends when a rule keeps a change ahead of this one waiting, and gives their endpoint.
    pub async fn stalled(&self) -> &str {
        let Some((lane, _)) = &self.0.lane else { return std::future::pending().await };
        let _ = lane.is_stalled.subscribe().wait_for(|is_stalled| *is_stalled).await;
        &lane.endpoint
    }

    /// For a switch-off that goes ahead of its turn.
    pub fn jump(&self, steps: &[Step]) {
        if let Some((lane, number)) = &self.0.lane {
            let channels = steps.iter().flat_map(|step| &step.effects).map(|effect| (effect.channel.clone(), *number));
            crate::lock(&lane.jumped).extend(channels);
        }
    }

    /// Waits, and meanwhile lets the switch-offs behind it go ahead.
    pub async fn stall(&self, pause: Duration) {
        let mark = |is_stalled| self.0.lane.iter().for_each(|(lane, _)| _ = lane.is_stalled.send_replace(is_stalled));
        mark(true);
        tokio::time::sleep(pause).await;
        mark(false);
    }

    /// Whether these steps may undo a switch-off that was sent after them, and went ahead.
    pub fn would_undo(&self, steps: &[Step]) -> bool {
        let Some((lane, number)) = &self.0.lane else { return false };
        let jumped = crate::lock(&lane.jumped);
        let mut effects = steps.iter().flat_map(|step| &step.effects).filter(|it| it.kind != "set" && it.energises());
        effects
            .any(|effect| jumped.iter().any(|(channel, later)| later > number && is_within(channel, &effect.channel)))
    }

    /// Whether it has given up its place to wait for something, and a later change has had it.
    pub fn is_overtaken(&self) -> bool {
        crate::lock(&self.0.own).is_none() && self.0.has_successor.load(Ordering::Relaxed)
    }

    /// Lets the next call go ahead.
    pub fn end(&self) {
        self.0.end();
    }
}

impl Place {
    /// A call that ends while it waits must not let the next overtake those ahead.
    fn end(&self) {
        let Some(own) = crate::lock(&self.own).take() else { return };
        let mut ahead = self.ahead.clone();
        ahead.retain(|earlier| !earlier.is_cancelled());
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if !ahead.is_empty() => {
                runtime.spawn(async move {
                    futures::future::join_all(ahead.iter().map(CancellationToken::cancelled)).await;
                    own.cancel();
                });
            }
            _ => own.cancel(),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.end();
    }
}
