//! One client's calls reach an instrument in the order in which it sent them, though it has not waited for answers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tokio_util::sync::CancellationToken;

use super::{Bench, Instrument, Tool};
use crate::plan::Object;
use crate::plugin::manifest::{Protocol, ToolKind};

/// By endpoint, the client's latest change.
#[derive(Default)]
pub struct Queue(HashMap<String, Latest>);

struct Latest {
    /// Cancelled once it and all before it are over.
    done: CancellationToken,
    place: Weak<Place>,
}

#[derive(Clone, Default)]
pub struct Turn(Arc<Place>);

#[derive(Default)]
struct Place {
    ahead: Vec<CancellationToken>,
    /// What later calls wait for, if any do.
    own: Mutex<Option<CancellationToken>>,
    has_successor: AtomicBool,
}

impl Queue {
    /// A read waits for the changes before it, and holds up nothing. So does a sweep, which may change any instrument.
    pub fn join(&mut self, bench: &Bench, tool: &Tool, arguments: &Object) -> Turn {
        self.0.retain(|_, latest| !latest.done.is_cancelled() || latest.place.strong_count() > 0);
        let endpoint = addressee(bench, tool, arguments);
        let is_change = tool.kind == ToolKind::Change;
        let is_ahead = |at: &String| endpoint.as_ref().map_or(is_change, |own| own == at);
        let ahead = self.0.iter().filter(|(at, _)| is_ahead(at)).map(|(_, latest)| latest.done.clone()).collect();
        let done = CancellationToken::new();
        let place = Arc::new(Place { ahead, own: Mutex::new(Some(done.clone())), has_successor: false.into() });
        if let Some(endpoint) = endpoint.filter(|_| is_change && arguments.get("dry_run") != Some(&true.into()))
            && let Some(before) = self.0.insert(endpoint, Latest { done, place: Arc::downgrade(&place) })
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
