//! One tool call: who asks for what, and what comes back.

use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::entry::Facts;
use super::{Bench, Instrument, Session, Tool};
use crate::plan::{Failure, Object};
use crate::plugin::manifest::Manifest;
use crate::text::{excerpt, hint};

#[derive(Clone, Default)]
pub struct Caller {
    /// Such as `mcp:claude-code/2.1` or `cli`. A client's name is its own claim.
    pub initiator: String,
    pub cancel: CancellationToken,
}

pub struct Reply {
    pub json: Object,
}

impl Reply {
    pub fn of(result: impl Serialize) -> Result<Self, Failure> {
        match serde_json::to_value(result) {
            Ok(Value::Object(json)) => Ok(Self { json }),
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
    pub(super) facts: Mutex<Facts>,
}

impl Call {
    pub(super) fn new(bench: Arc<Bench>, tool: Arc<Tool>, arguments: Object, caller: Caller) -> Self {
        Self { bench, arguments: tool.normalise(arguments), tool, caller, facts: Mutex::default() }
    }

    pub fn text(&self, argument: &str) -> Option<&str> {
        self.arguments.get(argument)?.as_str()
    }

    pub fn flag(&self, argument: &str) -> bool {
        self.arguments.get(argument) == Some(&Value::Bool(true))
    }

    /// The arguments less those that the host added to the tool.
    pub fn own_arguments(&self) -> Value {
        let own = self.arguments.iter().filter(|(name, _)| !self.tool.added.contains(name));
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
        self.unless_cancelled(Session::open(instrument)).await
    }

    /// Runs work that may be dropped at any point.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let cancelled = || Err(Failure::new("the call was cancelled"));
        self.caller.cancel.run_until_cancelled(work).await.unwrap_or_else(cancelled)
    }
}
