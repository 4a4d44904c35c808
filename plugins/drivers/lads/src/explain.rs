//! What a write or a call does, judged from the operation as the host resolved it and not from the tool behind it.

use labgate_sdk::driver::Result;
use labgate_sdk::{Effect, OpcuaOperation, OpcuaValue, Step, Value};

use crate::domain::Domain;
use crate::facets::{mode_effects, target_effects};
use crate::methods::START_PROGRAM;
use crate::model::{Device, Function, Kind, Server, Unit};
use crate::programs::templates;
use crate::reading::single;
use crate::structure::decode_strings;
use crate::ua::{self, Values};
use crate::{lock, properties};

pub const START_WITH_TARGET: &str = "StartWithTargetValue";
pub const MODIFY_TARGET: &str = "ModifyTargetValueBy";

/// A function can belong to several units, so one step can have an effect on several channels.
pub fn effects(server: &Server, step: &Step) -> Result<Vec<Effect>> {
    let mut effects = Vec::new();
    if let Some(operation) = step.opcua() {
        let node = Some(operation.node.clone());
        let devices = server.model.devices.iter().filter(|device| device.machine.node == node);
        effects.extend(devices.map(|device| of_device_method(device, &operation)));
        for unit in server.model.units().filter(|unit| unit.machine.node == node) {
            effects.extend(of_unit_method(server, unit, &operation)?);
        }
        effects.extend(lock::effects(&server.model, &operation));
        for function in server.model.functions() {
            let is_own = |name| function.methods.iter().any(|it| it.name == name && it.object == operation.node);
            if function.machine.node == node
                || (operation.method.as_deref() == Some(MODIFY_TARGET) && is_own(MODIFY_TARGET))
            {
                effects.extend(of_function_method(server, function, &operation)?);
            } else if function.target.node == node || function.mode.node == node {
                effects.extend(of_write(server, function, &operation)?);
            }
        }
    }
    if effects.is_empty() {
        effects.push(unknown_method(step.opcua().and_then(|operation| operation.method).as_deref()));
    }
    Ok(effects)
}

fn of_device_method(device: &Device, operation: &OpcuaOperation) -> Effect {
    let state = match (operation.method.as_deref(), &operation.values[..]) {
        (Some("GotoOperate"), []) => "Operate",
        (Some("GotoSleep"), []) => "Sleep",
        (Some("GotoShutdown"), []) => "Shutdown",
        (name, _) => return unknown_method(name),
    };
    Effect::set(&device.names.channel, "state", state, "")
}

fn of_unit_method(server: &Server, unit: &Unit, operation: &OpcuaOperation) -> Result<Vec<Effect>> {
    let channel = &unit.names.channel;
    Ok(vec![match (operation.method.as_deref(), &operation.values[..]) {
        (Some(START_PROGRAM), [template, given, ..]) => {
            let pairs: Option<Vec<_>> = given.elements.iter().map(|it| decode_strings(ua::body_of(it)?)).collect();
            let mut effects = match pairs {
                Some(pairs) => properties::effects(server, unit, &pairs)?,
                None => vec![Effect::opaque("", "the program's properties cannot be read")],
            };
            effects.extend(of_program(server, unit, template.elements.first().and_then(ua::text_of))?);
            return Ok(effects);
        }
        (Some("Start"), values) if values.iter().all(|value| value.elements.is_empty()) => {
            Effect::start(channel, Value::Unknown)
        }
        (Some("Stop" | "Abort"), []) => Effect::switch(channel, "output", false),
        (Some("Clear"), []) => Effect::set(channel, "state", "Stopped", ""),
        (name, _) => unknown_method(name),
    }])
}

/// Operators know templates by name, while the call carries an id, which several may share.
fn of_program(server: &Server, unit: &Unit, id: Option<&str>) -> Result<Vec<Effect>> {
    let named = templates(server.link, unit)?.into_iter().filter(|template| Some(template.id.as_str()) == id);
    let starts: Vec<_> = named.map(|template| Effect::start(&unit.names.channel, &template.name[..])).collect();
    Ok(if starts.is_empty() { vec![Effect::opaque("", "the unit has no such template")] } else { starts })
}

fn of_function_method(server: &Server, function: &Function, operation: &OpcuaOperation) -> Result<Vec<Effect>> {
    let channel = &function.names.channel;
    let state = |name: &str| Effect::set(channel, "state", name, "");
    Ok(vec![match (function.kind, operation.method.as_deref(), &operation.values[..]) {
        // What it does to the target is told for the whole controller.
        (_, Some(START_WITH_TARGET), _) if function.facet.is_some() => Effect::switch(channel, "output", true),
        (_, Some(MODIFY_TARGET), _) if function.facet.is_some() => return Ok(Vec::new()),
        (Kind::Controller, Some(name @ (START_WITH_TARGET | MODIFY_TARGET)), [value])
            if function.target.node.is_some() =>
        {
            let domain = function.target_domain(server.link)?;
            let set = target_effects(server, function, target_after(name, value, &domain), &domain.unit)?;
            let start = (name == START_WITH_TARGET).then(|| Effect::switch(channel, "output", true));
            return Ok(set.into_iter().chain(start).collect());
        }
        (Kind::Controller, Some("Start"), []) => Effect::switch(channel, "output", true),
        (Kind::Controller, Some("Stop" | "Abort" | "Clear"), []) => Effect::switch(channel, "output", false),
        (Kind::Cover, Some("Open"), []) => state("Opened"),
        (Kind::Cover, Some("Close" | "Unlock"), []) => state("Closed"),
        (Kind::Cover, Some("Lock"), []) => state("Locked"),
        (_, name, _) => unknown_method(name),
    }])
}

/// What the target will be after a call of `StartWithTargetValue` or `ModifyTargetValueBy`.
pub fn target_after(method: &str, argument: &OpcuaValue, target: &Domain) -> Value {
    let value = single(&argument.elements);
    if method == MODIFY_TARGET {
        return target
            .now
            .number()
            .zip(value.number())
            .map(|(now, step)| now + step)
            .filter(|sum| sum.is_finite())
            .into();
    }
    value
}

fn of_write(server: &Server, function: &Function, operation: &OpcuaOperation) -> Result<Vec<Effect>> {
    let (None, [value]) = (&operation.method, &operation.values[..]) else {
        return Ok(vec![unknown_method(operation.method.as_deref())]);
    };
    if function.mode.node.as_ref() == Some(&operation.node) {
        return mode_effects(server, function, &single(&value.elements));
    }
    let unit = function.target.unit_in(&Values::read(server.link, [&function.target.unit])?);
    target_effects(server, function, single(&value.elements), &unit)
}

/// A vendor's method can drive any function, whichever it is declared on, so no one channel is named.
fn unknown_method(name: Option<&str>) -> Effect {
    Effect::opaque("", &format!("the driver does not know what `{:.80}` does", name.unwrap_or("this write")))
}
