//! One tool call: who asks for what, and what comes back.

use std::sync::{Arc, Mutex, OnceLock};

use futures::FutureExt;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::entry::Facts;
use super::rehearsal::Rehearsal;
use super::{Bench, Instrument, Rulebook, Session, Tool, Turn};
use crate::artifacts::Batch;
use crate::gate::Question;
use crate::plugin::manifest::Manifest;
use labgate_model::text::{excerpt, hint};
use labgate_model::{Failure, Object};

/// In base64 this is just under the 1 MB that some clients allow a result.
const MAX_IMAGE_BYTES: usize = 700_000;

#[derive(Clone, Default)]
pub struct Caller {
    /// Such as `mcp:claude-code/2.1` or `cli`. A client's name is its own claim.
    pub initiator: String,
    pub cancel: CancellationToken,
    /// Holds the latest report only, so that no amount of them can hold up the call or flood the client.
    pub progress: Option<watch::Sender<Progress>>,
    /// Where a call leaves a question that the client's user may answer.
    pub question: Arc<Mutex<Option<Question>>>,
    /// Whether it waits for the end of long work, having no way to come back for it.
    pub stays: bool,
    /// For a dry run that is one of a series.
    pub rehearsal: Option<Arc<Rehearsal>>,
    /// Whether it has chosen its own time to read after a change, in place of the settling time.
    pub has_dwelt: bool,
    /// Its place among the calls of its client.
    pub turn: Turn,
}

#[derive(Clone, Default)]
pub struct Progress {
    pub done: f64,
    pub total: Option<f64>,
    pub message: String,
}

impl Caller {
    pub fn report(&self, progress: Progress) {
        let is_finite = progress.done.is_finite() && progress.total.is_none_or(f64::is_finite);
        if let Some(listener) = self.progress.as_ref().filter(|last| is_finite && progress.done > last.borrow().done) {
            listener.send_replace(progress);
        }
    }
}

#[derive(Clone)]
pub struct Reply {
    pub json: Object,
    /// PNG files.
    pub images: Vec<Vec<u8>>,
}

impl Reply {
    pub fn new(json: Object) -> Self {
        Self { json, images: Vec::new() }
    }

    pub fn of(result: impl Serialize) -> Result<Self, Failure> {
        match serde_json::to_value(result) {
            Ok(Value::Object(json)) => Ok(Self::new(json)),
            _ => Err(Failure::new("labgate has a bug: a result is not a JSON object")),
        }
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.json.insert(key.into(), serde_json::json!(value));
        self
    }
}

pub struct Call {
    pub bench: Arc<Bench>,
    pub tool: Arc<Tool>,
    pub arguments: Object,
    pub caller: Caller,
    pub artifacts: Arc<Batch>,
    /// Cancelled when a stop needs an instrument that this call holds.
    pub interrupt: CancellationToken,
    pub(super) rulebook: OnceLock<Arc<Rulebook>>,
    pub(super) facts: Mutex<Facts>,
    pub(super) images: Mutex<Vec<Vec<u8>>>,
}

impl Call {
    pub(super) fn new(bench: Arc<Bench>, tool: Arc<Tool>, arguments: Object, caller: Caller) -> Self {
        let (arguments, artifacts) = (tool.normalise(arguments), Arc::new(Batch::new(bench.home.artifacts.clone())));
        let (interrupt, rulebook, facts, images) = Default::default();
        Self { bench, arguments, tool, caller, artifacts, interrupt, rulebook, facts, images }
    }

    /// Adds a picture to the result.
    pub fn show(&self, png: Vec<u8>) -> Result<(), Failure> {
        let mut images = crate::lock(&self.images);
        if !png.starts_with(b"\x89PNG\r\n\x1a\n") {
            return Err(Failure::new("the picture is not a PNG"));
        } else if images.len() >= 8 || images.iter().map(Vec::len).sum::<usize>() + png.len() > MAX_IMAGE_BYTES {
            return Err(Failure::new(format!("a result may hold 8 pictures of {MAX_IMAGE_BYTES} bytes in all")));
        }
        images.push(png);
        Ok(())
    }

    pub fn text(&self, argument: &str) -> Option<&str> {
        self.arguments.get(argument)?.as_str()
    }

    pub fn flag(&self, argument: &str) -> bool {
        self.arguments.get(argument) == Some(&Value::Bool(true))
    }

    /// The arguments that are the tool's own, and not added by the host.
    pub fn own_arguments(&self) -> Value {
        let is_own =
            |name: &String| self.tool.schema()["properties"].get(name).is_some() && !self.tool.added.contains(name);
        let own = self.arguments.iter().filter(|(name, _)| is_own(name));
        Value::Object(own.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    /// The instrument that `argument` names or, if it is left out, the only one that `fits`.
    pub async fn instrument(
        &self,
        argument: &str,
        fits: impl Fn(&Manifest) -> bool,
    ) -> Result<Arc<Instrument>, Failure> {
        let mut candidates = self.bench.all_instruments();
        candidates.retain(|instrument| fits(&instrument.manifest));
        let aliases = || candidates.iter().map(|instrument| &instrument.alias[..]).collect::<Vec<_>>();
        let tool = &self.tool.name;
        let instrument = match (self.text(argument), &candidates[..]) {
            (Some(alias), _) => self.bench.instrument(alias).await?,
            (None, [only]) => only.clone(),
            (None, []) => {
                let file = self.bench.config.source.path.display();
                return Err(Failure::new(format!("no instrument for `{tool}` is configured; add one to {file}")));
            }
            (None, _) => return Err(Failure::new(format!("give `{argument}`: one of {}", aliases().join(", ")))),
        };
        if !fits(&instrument.manifest) {
            let alias = excerpt(&instrument.alias, 64);
            return Err(Failure::new(format!("`{tool}` is not for `{alias}`; {}", hint("", aliases()))));
        }
        crate::lock(&self.facts).instrument = Some(instrument.clone());
        Ok(instrument)
    }

    /// Takes the instrument's lease and opens its link.
    pub async fn session(&self, instrument: &Arc<Instrument>) -> Result<Arc<Session>, Failure> {
        self.unless_cancelled(async {
            let session = Session::wait_for(instrument, &self.interrupt).await?;
            session.reconnect().await.map(|()| session.clone())
        })
        .await
    }

    /// Runs work that may be dropped at any point.
    pub fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> impl Future<Output = Result<T, Failure>> {
        let work = self.bench.closing.run_until_cancelled(self.unless_interrupted(work));
        let cancelled = || Err(Failure::new("the call was cancelled"));
        self.caller.cancel.run_until_cancelled(work).map(move |done| done.flatten().unwrap_or_else(cancelled))
    }

    /// Runs work that only a stop may drop.
    ///
    /// The work is boxed before any `async fn` gets it. Each would hold it twice, and a few levels of that fill a stack.
    pub fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> impl Future<Output = Result<T, Failure>> {
        let interrupted = || Err(Failure::new("the call was cut short by a stop, to make an instrument safe"));
        self.interrupt.run_until_cancelled(Box::pin(work)).map(move |done| done.unwrap_or_else(interrupted))
    }
}
