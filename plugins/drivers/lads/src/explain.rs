//! What a write or a call does, judged from the operation as the host resolved it and not from the tool behind it.

use labgate_sdk::driver::Result;
use labgate_sdk::{Effect, OpcuaOperation, Step, Value};

use crate::methods::START_PROGRAM;
use crate::model::{Function, Kind, Server, Unit};
use crate::programs::templates;
use crate::reading::single;
use crate::ua::{self, Values};

/// A function can belong to several units, so one step can have an effect on several channels.
pub fn effects(server: &Server, step: &Step) -> Result<Vec<Effect>> {
    let mut effects = Vec::new();
    if let Some(operation) = step.opcua() {
        let node = Some(operation.node.clone());
        for unit in server.model.units().filter(|unit| unit.machine.node == node) {
            effects.extend(of_unit_method(server, unit, &operation)?);
        }
        for function in server.model.functions() {
            if function.machine.node == node {
                effects.push(of_function_method(function, &operation));
            } else if function.target.node == node {
                effects.push(of_target_write(server, function, &operation)?);
            }
        }
    }
    if effects.is_empty() {
        effects.push(Effect::opaque("", "the driver does not know what this node does"));
    }
    Ok(effects)
}

fn of_unit_method(server: &Server, unit: &Unit, operation: &OpcuaOperation) -> Result<Vec<Effect>> {
    let channel = &unit.names.channel;
    Ok(vec![match (operation.method.as_deref(), &operation.values[..]) {
        (Some(START_PROGRAM), [template, ..]) => {
            return of_program(server, unit, template.elements.first().and_then(ua::text_of));
        }
        (Some("Start"), _) => Effect { value: Value::Unknown, ..Effect::start(channel, "") },
        (Some("Stop" | "Abort"), []) => Effect::switch(channel, "output", false),
        (Some("Clear"), []) => Effect::set(channel, "state", "Stopped", ""),
        // A unit's own method can drive any of its functions, so no one channel is named.
        _ => unknown_method("", operation),
    }])
}

/// Operators know templates by name, while the call carries an id, which several may share.
fn of_program(server: &Server, unit: &Unit, id: Option<&str>) -> Result<Vec<Effect>> {
    let named = templates(server.link, unit)?.into_iter().filter(|template| Some(template.id.as_str()) == id);
    let starts: Vec<_> = named.map(|template| Effect::start(&unit.names.channel, &template.name)).collect();
    Ok(if starts.is_empty() { vec![Effect::opaque("", "the unit has no such template")] } else { starts })
}

fn of_function_method(function: &Function, operation: &OpcuaOperation) -> Effect {
    let channel = &function.names.channel;
    match (function.kind, operation.method.as_deref().filter(|_| operation.values.is_empty())) {
        (Kind::Controller, Some("Start")) => Effect::switch(channel, "output", true),
        (Kind::Controller, Some("Stop" | "Abort")) => Effect::switch(channel, "output", false),
        (Kind::Cover, Some("Open")) => Effect::set(channel, "state", "Opened", ""),
        (Kind::Cover, Some("Close")) => Effect::set(channel, "state", "Closed", ""),
        _ => unknown_method(channel, operation),
    }
}

fn of_target_write(server: &Server, function: &Function, operation: &OpcuaOperation) -> Result<Effect> {
    let channel = &function.names.channel;
    let (None, [value]) = (&operation.method, &operation.values[..]) else {
        return Ok(unknown_method(channel, operation));
    };
    let unit = function.target.unit_in(&Values::read(server.link, [&function.target.unit])?);
    Ok(Effect::set(channel, "target", single(&value.elements), &unit))
}

fn unknown_method(channel: &str, operation: &OpcuaOperation) -> Effect {
    let name = operation.method.as_deref().unwrap_or("this write");
    Effect::opaque(channel, &format!("the driver does not know what `{name:.80}` does"))
}
