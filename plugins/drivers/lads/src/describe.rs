//! Everything about one unit, in one result.

use std::collections::BTreeMap;

use labgate_sdk::NodeId;
use labgate_sdk::driver::Result;
use serde_json::{Value, json};

use crate::control_tools::Describe;
use crate::methods::{Methods, START_PROGRAM};
use crate::model::{Function, Kind, Machine, Method, Server};
use crate::page::{MAX_BYTES, fitting};
use crate::reading::quality_name;
use crate::signature::Signature;
use crate::ua::Values;
use crate::{programs, properties};

/// For each list but that of the functions, which get the rest.
const LIST_BYTES: usize = 4000;
const MAX_ELEMENTS: usize = 16;

impl Function {
    /// What must be read for [`function`].
    pub fn nodes(&self) -> impl Iterator<Item = &Option<NodeId>> {
        self.value.nodes().into_iter().chain(self.target.nodes()).chain(self.mode.nodes()).chain(self.machine.nodes())
    }
}

pub fn unit(server: &Server, asked: &Describe) -> Result<Value> {
    let (link, device, unit) = (server.link, server.device(&asked.at.of)?, server.unit(&asked.at)?);
    let skipped = asked.offset.unwrap_or(0).min(unit.functions.len() as u64) as usize;
    let functions = &unit.functions[skipped..];
    let states = unit.machine.nodes().into_iter().chain(device.machine.nodes());
    let values = Values::read(link, functions.iter().flat_map(Function::nodes).chain(states))?;

    let owners = [(&device.machine, &device.methods), (&unit.machine, &unit.methods)].into_iter();
    let owners = owners.chain(functions.iter().map(|it| (&it.machine, &it.methods)));
    let callable =
        Methods::among(link, owners.flat_map(|(machine, own)| machine.methods_with(own)).collect())?.executable;
    let signatures: BTreeMap<_, _> =
        callable.iter().map(|it| &it.node).zip(Signature::of_each(link, &callable)?).collect();
    let methods = |machine: &Machine, own: &[Method]| -> Vec<Value> {
        let entry = |it: &Method| Some(method(it, signatures.get(&it.node)?));
        machine.methods_with(own).into_iter().filter_map(entry).collect()
    };

    let state = |machine: &Machine| machine.state_in(&values, server.model.lads).name;
    let mut result = json!({
        "device": device.names.browse,
        "device_state": state(&device.machine),
        "unit": unit.names.browse,
    });
    unit.machine.state_in(&values, server.model.lads).put_in(&mut result);
    put(&mut result, "device_methods", methods(&device.machine, &device.methods), LIST_BYTES / 2);
    put(&mut result, "methods", methods(&unit.machine, &unit.methods), LIST_BYTES);
    let templates = programs::templates(link, unit)?;
    let templates =
        templates.iter().map(|it| json!({ "name": it.name, "description": format!("{:.600}", it.description) }));
    put(&mut result, "templates", templates.collect(), LIST_BYTES);
    let property = |it: &properties::Property| {
        let controllers = it.controllers(server).map(|controller| &*controller.names.browse);
        json!({ "name": it.name, "target_of": Value::from_iter(controllers) })
    };
    put(&mut result, "properties", properties::supported(link, unit)?.iter().map(property).collect(), LIST_BYTES / 2);

    let entries = functions.iter().map(|each| {
        let mut entry = function(server, each, &values);
        let settable = [&each.mode, &each.target].into_iter().find(|variable| variable.node.is_some());
        let labels = settable.unwrap_or(&each.value).labels_in(&values);
        let labels = labels.into_iter().map(Value::from).collect();
        for (key, list) in [("labels", labels), ("methods", methods(&each.machine, &each.methods))] {
            if !list.is_empty() {
                put(&mut entry, key, list, LIST_BYTES);
            }
        }
        entry
    });
    let room = MAX_BYTES.saturating_sub(result.to_string().len());
    let shown = put(&mut result, "functions", entries.collect(), room);
    if shown < functions.len() {
        result["next_offset"] = json!(skipped + shown);
    }
    Ok(result)
}

/// Puts in as many entries as fit, and at least one. Returns how many.
fn put(object: &mut Value, key: &str, entries: Vec<Value>, room: usize) -> usize {
    let total = entries.len();
    let entries = fitting(entries, room);
    let shown = entries.len();
    if shown < total {
        object[format!("{key}_omitted")] = json!(total - shown);
    }
    object[key] = entries.into();
    shown
}

fn method(method: &Method, signature: &Signature) -> Value {
    match method.name.as_str() {
        START_PROGRAM => json!({ "name": START_PROGRAM, "tool": "lads_start_program" }),
        name => json!({ "name": name, "arguments": signature.inputs_json() }),
    }
}

/// A function's value, target and state.
pub fn function(server: &Server, function: &Function, values: &Values) -> Value {
    let mut entry = function.value.shown_in(values, MAX_ELEMENTS);
    entry["function"] = json!(function.names.browse);
    entry["kind"] = json!(function.kind.name());
    if function.target.node.is_some() {
        entry["target"] = function.target.shown_in(values, MAX_ELEMENTS);
    }
    if function.mode.node.is_some() {
        entry["mode"] = json!(function.mode.label_in(values));
    }
    if matches!(function.kind, Kind::Controller | Kind::Cover) {
        let state = function.machine.state_in(values, server.model.lads);
        state.put_in(&mut entry);
        if function.value.node.is_none() {
            entry["quality"] = json!(quality_name(state.quality));
            entry["time"] = json!(state.time);
        }
    }
    entry
}
