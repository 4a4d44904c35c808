//! The tools that list devices and units, and read a state or a value.

use labgate_sdk::driver::{Failure, Result};
use serde_json::{Value, json};

use crate::model::{Function, Kind, Server};
use crate::reading::{nameplate, quality_name, to_json};
use crate::tools::{AtDevice, AtFunction, AtUnit};
use crate::ua::Values;

/// As many numbers as surely fit a tool's result.
const MAX_ELEMENTS: usize = 768;

pub fn devices(server: &Server) -> Result<Value> {
    let devices = &server.model.devices;
    let nodes = devices.iter().flat_map(|device| {
        [&device.manufacturer, &device.model, &device.serial_number].into_iter().flatten().chain(device.machine.nodes())
    });
    let values = Values::read(server.link, nodes)?;
    let listed = devices.iter().enumerate().map(|(index, device)| {
        json!({
            "index": index,
            "browse_name": device.names.browse,
            "display_name": device.names.display,
            "manufacturer": nameplate(&values, &device.manufacturer),
            "model": nameplate(&values, &device.model),
            "serial_number": nameplate(&values, &device.serial_number),
            "state": device.machine.state_in(&values, server.model.lads).name,
        })
    });
    Ok(json!({ "devices": Value::from_iter(listed) }))
}

pub fn units(server: &Server, at: &AtDevice) -> Result<Value> {
    let units = &server.device(at)?.units;
    let values = Values::read(server.link, units.iter().flat_map(|unit| unit.machine.nodes()))?;
    let listed = units.iter().enumerate().map(|(index, unit)| {
        let functions = unit.functions.iter().enumerate().map(|(index, function)| {
            json!({ "index": index, "browse_name": function.names.browse, "kind": function.kind.name() })
        });
        let mut entry = json!({
            "index": index,
            "browse_name": unit.names.browse,
            "state": null,
            "functions": Value::from_iter(functions),
        });
        unit.machine.state_in(&values, server.model.lads).put_in(&mut entry);
        entry
    });
    Ok(json!({ "functional_units": Value::from_iter(listed) }))
}

pub fn state(server: &Server, at: &AtUnit) -> Result<Value> {
    let state = server.unit(at)?.machine.read(server)?;
    let mut result = json!({ "state": null, "quality": quality_name(state.quality) });
    state.put_in(&mut result);
    Ok(result)
}

pub fn sensor_value(server: &Server, at: &AtFunction) -> Result<Value> {
    let function = server.function(at)?;
    let nodes = function.value.nodes().into_iter().chain(function.machine.nodes()).chain([&function.target.node]);
    let values = Values::read(server.link, nodes)?;
    let state = function.machine.state_in(&values, server.model.lads);
    let mut result = match function.kind {
        Kind::Cover => {
            json!({ "value": state.name, "unit": "", "quality": quality_name(state.quality), "time": state.time })
        }
        // A part of a composed target has no value but its target.
        _ if function.facet.is_some() && function.value.node.is_none() => json!({}),
        _ => reading(function, &values)?,
    };
    result["function"] = json!(function.names.browse);
    result["kind"] = json!(function.kind.name());
    if function.kind == Kind::Controller {
        state.put_in(&mut result);
        result["target"] = json!(values.elements(&function.target.node).and_then(<[_]>::first).map(to_json));
    }
    Ok(result)
}

fn reading(function: &Function, values: &Values) -> Result<Value> {
    let variable = &function.value;
    let data = values.get(&variable.node).ok_or_else(|| {
        Failure::new(format!(
            "{} has no value of its own. lads_get_functional_units lists the functions within it",
            function.names.channel
        ))
    })?;
    let mut result = variable.shown_in(values, MAX_ELEMENTS);
    result["status"] = json!(data.status_name);
    Ok(result)
}
