//! A tool: its schema, the checks at its door, and what it runs.

use std::sync::Arc;

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::entry::{Facts, MAX_ARGUMENT_BYTES};
use super::{Call, Reply};
use crate::input::json::Budget;
use crate::plugin::manifest::ToolKind;
use crate::schema::Schema;
use labgate_model::text::{excerpt, nearest};
use labgate_model::{Failure, Object};

/// Clients cut a longer result, or move it out of the agent's sight.
pub const MAX_RESULT_CHARS: usize = 24_000;
const MAX_RAW_RESULT_CHARS: usize = 900_000;
/// The one argument of a call whose own could not be read. It says why.
pub const UNREADABLE_ARGUMENTS: &str = "unreadable_arguments";

type Handler = Box<dyn Fn(Arc<Call>) -> BoxFuture<'static, Result<Reply, Failure>> + Send + Sync>;

pub struct Tool {
    pub name: String,
    pub description: String,
    pub kind: ToolKind,
    /// False also for a tool that changes no instrument but something of labgate's.
    pub read_only: bool,
    /// Whether it can end or undo something.
    pub destructive: bool,
    /// Why it is neither listed nor callable.
    pub off: Option<String>,
    /// The arguments that the host has added to the tool's own.
    pub(super) added: Vec<String>,
    instrument_argument: Option<String>,
    max_argument_bytes: usize,
    takes_anything: bool,
    schema: Schema,
    handler: Handler,
}

impl Tool {
    /// The memory that a call may take once it is read. Any arguments within the usual limit fit.
    pub const TREE_MIB: usize = 20;

    /// One of the host's tools, whose own arguments are the fields of `A`.
    pub fn host<A, F>(name: &str, kind: ToolKind, description: &str, run: fn(Arc<Call>, A) -> F) -> Self
    where
        A: JsonSchema + DeserializeOwned + 'static,
        F: Future<Output = Result<Reply, Failure>> + Send + 'static,
    {
        let handler: Handler = Box::new(move |call| match serde_json::from_value(call.own_arguments()) {
            Ok(arguments) => Box::pin(run(call, arguments)),
            Err(error) => Box::pin(std::future::ready(Err(Failure::new(format!("bad arguments: {error}"))))),
        });
        Self::new(name, kind, description, Schema::json_of::<A>(), None, handler).expect("the host's schemas are valid")
    }

    /// `instrument` is the argument that names the instrument, and whether it is required.
    pub(super) fn new(
        name: &str,
        kind: ToolKind,
        description: &str,
        mut schema: Value,
        instrument: Option<(&str, bool)>,
        handler: Handler,
    ) -> Result<Self, String> {
        let added = add_arguments(&mut schema, kind, instrument)?;
        let (name, description, read_only) = (name.into(), description.into(), kind != ToolKind::Change);
        let schema = Schema::new(schema);
        Ok(Self {
            name,
            description,
            kind,
            read_only,
            destructive: !read_only,
            off: None,
            added,
            instrument_argument: instrument.map(|(name, _)| name.into()),
            max_argument_bytes: MAX_ARGUMENT_BYTES,
            takes_anything: false,
            schema,
            handler,
        })
    }

    /// Switches the tool off unless `on`.
    pub fn only_if(self, on: bool, why_not: &str) -> Self {
        let off = self.off.or_else(|| (!on).then(|| format!("`{}` is switched off: {why_not}", self.name)));
        Self { off, ..self }
    }

    /// Marks a tool that changes no instrument, but something of labgate's.
    pub fn stateful(self) -> Self {
        Self { read_only: false, ..self }
    }

    /// Marks a tool that changes instruments, though not through the gate.
    pub fn drastic(self) -> Self {
        Self { read_only: false, destructive: true, ..self }
    }

    /// Raises the limit on the arguments, for a tool that does not record them whole.
    pub fn taking_kib(self, kib: usize) -> Self {
        Self { max_argument_bytes: kib << 10, ..self }
    }

    /// For a tool that no argument may keep from running, here or in a client that checks the schema.
    pub fn taking_anything(self) -> Self {
        let mut schema = self.schema().clone();
        schema.as_object_mut().map(|schema| schema.remove("additionalProperties"));
        Self { schema: Schema::new(schema), takes_anything: true, ..self }
    }

    pub fn schema(&self) -> &Value {
        self.schema.json()
    }

    /// For the list of tools.
    pub fn portable_schema(&self) -> &Value {
        self.schema.portable()
    }

    /// Whether it can be asked for a result of more than [`MAX_RESULT_CHARS`].
    pub fn has_raw_results(&self) -> bool {
        self.schema()["properties"].get("raw_data").is_some()
    }

    pub fn argument_kib(&self) -> usize {
        self.max_argument_bytes >> 10
    }

    /// The shortest records that can be imported take about 40 times the memory of their text.
    pub fn tree_mib(&self) -> usize {
        Self::TREE_MIB.max((48 * self.max_argument_bytes) >> 20)
    }

    /// Whether it sends one plan to one instrument.
    pub fn may_switch_off(&self) -> bool {
        self.kind == ToolKind::Change && (self.instrument_argument.is_some() || self.name == "send_raw")
    }

    /// For a driver's tool, the argument that names the instrument.
    pub(super) fn instrument_argument(&self) -> Option<&str> {
        self.instrument_argument.as_deref()
    }

    pub(super) fn normalise(&self, arguments: Object) -> Object {
        self.schema.understand(arguments)
    }

    pub(super) async fn run(&self, call: &Arc<Call>) -> Result<Reply, Failure> {
        if let Some(why) = &self.off {
            return Err(Failure::new(why));
        }
        if !self.takes_anything {
            self.check_bounds(call)?;
            if let Err(problem) = self.schema.check(&Value::Object(call.arguments.clone())) {
                let failure = Failure::new(format!("bad arguments: {}", problem.message));
                if !self.is_clear_despite_strays(&call.arguments) {
                    return Err(failure);
                }
                crate::lock(&call.facts).stray_argument = Some(failure);
            }
        }
        (self.handler)(call.clone()).await.map_err(|failure| match &*crate::lock(&call.facts) {
            Facts { instrument: Some(instrument), is_delegated: false, .. } => failure.about(&instrument.alias),
            _ => failure,
        })
    }

    /// For a call that may turn out to be a switch-off: whether all that is wrong is an id, or a name that is like none
    /// of the tool's. One that is like `dry_run` or `function` may be meant to make it another call.
    fn is_clear_despite_strays(&self, arguments: &Object) -> bool {
        let declared = || self.schema()["properties"].as_object().into_iter().flat_map(|all| all.keys());
        let is_stray =
            |name: &str| nearest(name, declared()).is_none_or(|meant| meant == "job_id" || meant == "request_id");
        let mut rest = arguments.clone();
        rest.retain(|name, _| !is_stray(name));
        self.may_switch_off() && self.schema.check(&Value::Object(rest)).is_ok()
    }

    fn check_bounds(&self, call: &Call) -> Result<(), Failure> {
        let unreadable = |why: &str| Failure::new(format!("the call cannot be read: {}", excerpt(why, 300)));
        if let Some(why) = call.text(UNREADABLE_ARGUMENTS) {
            return Err(unreadable(why));
        }
        let text = serde_json::to_vec(&call.arguments).unwrap_or_default();
        if text.len() > self.max_argument_bytes {
            let kib = self.argument_kib();
            return Err(Failure::new(format!("the arguments are larger than the limit of {kib} KiB")));
        }
        Budget::mib(self.tree_mib()).spend(&text).map_err(|error| unreadable(&error.to_string()))
    }

    pub(super) fn check_size(&self, call: &Call, reply: Reply) -> Result<Reply, Failure> {
        let limit = if call.flag("raw_data") { MAX_RAW_RESULT_CHARS } else { MAX_RESULT_CHARS };
        match json!(reply.json).to_string().chars().count() {
            size if size > limit => {
                Err(Failure::new(format!("the result has {size} characters, and the limit is {limit}; ask for less")))
            }
            _ => Ok(reply),
        }
    }
}

fn add_arguments(schema: &mut Value, kind: ToolKind, instrument: Option<(&str, bool)>) -> Result<Vec<String>, String> {
    let id = |what: &str| json!({"type": "string", "minLength": 1, "maxLength": 200, "description": what});
    let mut added = Vec::new();
    if let Some((name, required)) = instrument {
        let what = if required { "Instrument alias." } else { "Alias, if several fit." };
        added.push((name, json!({"type": "string", "description": what})));
        if required {
            let others = schema["required"].as_array().cloned().unwrap_or_default();
            schema["required"] = [json!(name)].into_iter().chain(others).collect();
        }
    }
    if kind != ToolKind::Read {
        added.push(("job_id", id("Groups ledger records.")));
    }
    if kind == ToolKind::Change {
        added.push(("dry_run", json!({"type": "boolean", "description": "Only check; send nothing."})));
        added.push(("request_id", id("A repeat of this id is not sent again.")));
    }
    // An argument that is silently ignored may be a misspelt `dry_run`.
    schema["additionalProperties"] = json!(false);
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    for (name, property) in &added {
        if properties.insert((*name).into(), property.clone()).is_some() {
            return Err(format!("a schema that declares `{name}`, which the host adds"));
        }
    }
    schema["properties"] = properties.into();
    Ok(added.into_iter().map(|(name, _)| name.into()).collect())
}
