//! The model as rules see it: channels, their quantities, and observations of them.

use labgate_sdk::driver::{Failure, Identification, Result};
use labgate_sdk::{Channel, Identity, Observation, Quality, Quantity, Value};

use crate::model::{Function, Kind, Lock, Machine, Model, Names, Server, Unit, Variable};
use crate::reading::{nameplate, single};
use crate::results::running_template;
use crate::ua::{OBJECT, Tree, Values};

/// Where a quantity comes from.
#[derive(Clone, Copy)]
enum Source<'a> {
    State(&'a Machine),
    Output(&'a Machine),
    Program(&'a Unit),
    Target(&'a Function),
    Mode(&'a Variable),
    Locked(&'a Lock),
    Value(&'a Variable),
}

impl Source<'_> {
    fn quantity(self) -> &'static str {
        match self {
            Self::State(_) => "state",
            Self::Output(_) => "output",
            Self::Program(_) => "program",
            Self::Target(_) => "target",
            Self::Mode(_) => "mode",
            Self::Locked(_) => "locked",
            Self::Value(_) => "value",
        }
    }
}

struct Part<'a> {
    names: &'a Names,
    role: &'static str,
    sources: Vec<Source<'a>>,
}

/// The one list behind both `identify` and `observe`, so that whatever is listed can be observed.
fn parts(model: &Model) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    for device in &model.devices {
        let sources = [Source::State(&device.machine)].into_iter().chain(locked(&device.lock)).collect();
        parts.push(Part { names: &device.names, role: "device", sources });
        for unit in &device.units {
            let sources = [Source::Output(&unit.machine), Source::State(&unit.machine), Source::Program(unit)];
            let sources = sources.into_iter().chain(locked(&unit.lock)).collect();
            parts.push(Part { names: &unit.names, role: "unit", sources });
            parts.extend(unit.functions.iter().map(function_part));
        }
    }
    parts
}

fn locked(lock: &Lock) -> Option<Source<'_>> {
    lock.node.is_some().then_some(Source::Locked(lock))
}

fn function_part(function: &Function) -> Part<'_> {
    let Function { names, kind, machine, value, target, mode, .. } = function;
    let sources = [
        target.node.is_some().then_some(Source::Target(function)),
        mode.node.is_some().then_some(Source::Mode(mode)),
        (*kind == Kind::Controller).then_some(Source::Output(machine)),
        (*kind == Kind::Cover).then_some(Source::State(machine)),
        value.node.is_some().then_some(Source::Value(value)),
    ];
    Part { names, role: kind.name(), sources: sources.into_iter().flatten().collect() }
}

pub fn identify(server: &Server) -> Result<Identification> {
    let first = &server.model.devices[0];
    let plates = [&first.manufacturer, &first.model, &first.serial_number, &first.software_revision];
    let properties = server
        .model
        .functions()
        .flat_map(|it| [&it.value.unit, &it.target.unit, &it.target.range, &it.mode.enum_strings]);
    let values = Values::read(server.link, plates.into_iter().flatten().chain(properties))?;

    // A stop needs the connection too, so a list that cannot be read must not end it.
    if let Ok(tree) = Tree::of(server.link, server.model.units().flat_map(|unit| &unit.template_set)) {
        for unit in server.model.units() {
            let templates = unit.template_set.iter().flat_map(|set| tree.of_class(set, OBJECT));
            let names: Vec<String> = templates.map(|template| template.browse_name.clone()).collect();
            server.link.set_choices(&unit.names.channel, "program", &names);
        }
    }
    for function in server.model.functions().filter(|function| function.mode.node.is_some()) {
        let modes: Vec<String> = function.mode.labels_in(&values).into_iter().map(Into::into).collect();
        server.link.set_choices(&function.names.channel, "mode", &modes);
    }
    let [vendor, model, serial, firmware] = plates.map(|plate| nameplate(&values, plate).unwrap_or_default().into());
    let channels = parts(&server.model).into_iter().map(|part| Channel {
        name: part.names.channel.clone(),
        role: part.role.into(),
        quantities: part.sources.into_iter().map(|source| quantity(source, &values)).collect(),
    });
    Ok(Identification { identity: Identity { vendor, model, serial, firmware }, channels: channels.collect() })
}

fn quantity(source: Source, values: &Values) -> Quantity {
    let (unit, range) = match source {
        Source::Target(Function { target, .. }) => (target.unit_in(values), target.range_in(values)),
        Source::Value(variable) => (variable.unit_in(values), None),
        _ => (String::new(), None),
    };
    let (min, max) = range.unzip();
    Quantity {
        name: source.quantity().into(),
        unit,
        // A lock is no setpoint: taking it on a running unit puts nothing more to work.
        settable: !matches!(source, Source::Value(_) | Source::Locked(_)),
        min: min.filter(|min| min.is_finite()),
        max: max.filter(|max| max.is_finite()),
    }
}

pub fn observe(server: &Server, channel: &str, quantity: &str) -> Result<Observation> {
    let named = parts(&server.model).into_iter().filter(|part| part.names.channel == channel);
    let sources: Vec<_> = named.flat_map(|part| part.sources).filter(|source| source.quantity() == quantity).collect();
    let [source] = sources[..] else {
        return Err(Failure::new(format!("the server has {} quantities `{quantity}` on `{channel}`", sources.len())));
    };

    let mut observed = Observation::good(channel, quantity, Value::Unknown, "");
    match source {
        Source::Target(Function { target: variable, .. }) | Source::Value(variable) => {
            let values = Values::read(server.link, [&variable.node, &variable.unit])?;
            observed.value = variable.value_in(&values);
            observed.unit = variable.unit_in(&values);
            observed.quality = values.quality(&variable.node);
            observed.time = values.get(&variable.node).and_then(|value| value.time.clone());
        }
        Source::Mode(variable) => {
            let values = Values::read(server.link, variable.nodes())?;
            observed.value = variable.label_in(&values).into();
            observed.quality = values.quality(&variable.node);
        }
        Source::Locked(Lock { locked, .. }) => {
            let values = Values::read(server.link, [locked])?;
            observed.value = values.elements(locked).map_or(Value::Unknown, single);
            observed.quality = values.quality(locked);
        }
        Source::State(machine) | Source::Output(machine) | Source::Program(Unit { machine, .. }) => {
            let state = machine.read(server)?;
            observed.value = match (source, state.is_active()) {
                (Source::State(_), _) => state.name.as_deref().into(),
                (Source::Program(unit), Some(true)) => running_template(server.link, unit)?.as_deref().into(),
                (Source::Program(_), Some(false)) => "".into(),
                (_, active) => active.into(),
            };
            observed.quality = state.quality;
        }
    }
    if let Source::Target(function) = source
        && observed.quality == Quality::Good
        && server.is_dormant(function)?
    {
        observed.quality = Quality::Uncertain;
    }
    if observed.value == Value::Unknown {
        observed.quality = Quality::Bad;
    }
    Ok(observed)
}
