//! Calling a method of a function, a unit or a device by name.

use labgate_sdk::OpcuaValue;
use labgate_sdk::driver::{Draft, Failure, Link, Result, StepOutcome, StepStatus};
use serde_json::{Value, json};

use crate::control_tools::{Input, Invoke};
use crate::explain::{MODIFY_TARGET, START_WITH_TARGET, target_after};
use crate::methods::{self, Methods, START_PROGRAM};
use crate::model::{Device, Function, Lock, Method, Server, Unit};
use crate::place::refusal;
use crate::reading::to_json;
use crate::signature::Signature;
use crate::typed::{Given, Type};
use crate::{lock, target, ua};

/// Keeps a method's outputs within a tool's result.
const MAX_OUTPUT_BYTES: usize = 16_000;

#[derive(Clone, Copy)]
enum Owner<'a> {
    Device(&'a Device),
    Unit(&'a Unit),
    Function(&'a Function),
}

impl<'a> Owner<'a> {
    /// What the arguments may mean, the likeliest first.
    fn candidates(server: &'a Server, call: &Invoke) -> Result<Vec<Self>> {
        let at = &call.at;
        if at.names_a_function() {
            return Ok(vec![Self::Function(server.function(at)?)]);
        }
        let device = server.device(&at.of.of)?;
        Ok(match (at.of.unit.is_some() || at.of.unit_index.is_some(), &device.units[..]) {
            (true, _) => vec![Self::Unit(server.unit(&at.of)?), Self::Device(device)],
            (false, [_]) => vec![Self::Device(device), Self::Unit(server.unit(&at.of)?)],
            (false, _) => vec![Self::Device(device)],
        })
    }

    fn channel(self) -> &'a str {
        match self {
            Self::Device(Device { names, .. })
            | Self::Unit(Unit { names, .. })
            | Self::Function(Function { names, .. }) => &names.channel,
        }
    }

    fn lock(self) -> Option<&'a Lock> {
        match self {
            Self::Device(Device { lock, .. }) | Self::Unit(Unit { lock, .. }) => Some(lock),
            Self::Function(_) => None,
        }
    }

    fn methods(self) -> Vec<&'a Method> {
        match self {
            Self::Device(Device { machine, methods, .. })
            | Self::Unit(Unit { machine, methods, .. })
            | Self::Function(Function { machine, methods, .. }) => machine.methods_with(methods),
        }
    }
}

fn declared<'a>(owners: &[Owner<'a>], name: &str) -> Option<(Owner<'a>, &'a Method)> {
    owners.iter().find_map(|owner| Some((*owner, owner.methods().into_iter().find(|method| method.name == name)?)))
}

pub fn plan(server: &Server, call: &Invoke) -> Result<Draft> {
    let (owners, name) = (Owner::candidates(server, call)?, call.method_name.as_str());
    let methods = Methods::among(server.link, owners.iter().flat_map(|owner| owner.methods()).collect())?;
    let refuse = |problem: String| {
        let valid = methods.executable.iter().map(|method| method.name.as_str());
        refusal(&problem, "method", &valid.filter(|name| *name != START_PROGRAM).collect::<Vec<_>>())
    };
    let Some((owner, method)) = declared(&owners, name) else {
        let channels: Vec<_> = owners.iter().map(|owner| owner.channel()).collect();
        return Err(refuse(format!(
            "no method `{name:.80}` is declared by {}. For that of a unit or a function, give `unit` or `function`",
            channels.join(" or ")
        )));
    };
    if methods.not_executable.iter().any(|it| it.node == method.node) {
        let channel = owner.channel();
        return Err(refuse(format!("{channel} declares `{name}`, but it is not executable now, or not by this user")));
    }
    if name == START_PROGRAM {
        return Err(refuse("`StartProgram` needs a template, so use lads_start_program".into()));
    }
    let draft = Draft::new();
    draft.call(&method.object, &method.node, &arguments(server.link, owner, method, call)?);
    Ok(draft)
}

fn arguments(link: &Link, owner: Owner, method: &Method, call: &Invoke) -> Result<Vec<OpcuaValue>> {
    let mut signature = Signature::of(link, method)?;
    let mut given = call.arguments.clone().unwrap_or_default();
    let domain = match (owner, method.name.as_str(), &mut signature.inputs[..]) {
        // Servers disagree on the type of these properties, and an empty list suits both.
        (Owner::Unit(_), "Start", [only]) if only.data_type == Type::STRUCTURE && given.is_empty() => {
            return Ok(vec![ua::structures([])]);
        }
        // The context only tells other clients what the lock is for.
        (_, lock::TAKE, [only]) if given.is_empty() => {
            given.insert(only.declared.name.clone(), Input::One(Given::Text(lock::CONTEXT.into())));
            None
        }
        (Owner::Function(function), START_WITH_TARGET | MODIFY_TARGET, [only]) if function.target.node.is_some() => {
            let domain = function.target_domain(link)?;
            if let (START_WITH_TARGET, Some(Input::One(value))) = (&*method.name, given.get_mut(&only.declared.name)) {
                *value = domain.unlabelled(value)?;
                domain.admit(value)?;
                if only.data_type.is_abstract() && domain.data_type != Type::BOOLEAN {
                    only.data_type = domain.data_type;
                }
            }
            Some(domain)
        }
        _ => None,
    };
    let arguments = signature.bind(&given).map_err(|why| {
        Failure::new(format!("`{}` of {} {why}", method.name, owner.channel()))
            .with(json!({ "declared_arguments": signature.inputs_json() }))
    })?;
    if let (Some(domain), [argument]) = (domain, &arguments[..]) {
        domain.check(&target_after(&method.name, argument, &domain))?;
    }
    Ok(arguments)
}

/// A read-back that fails must not hide the status.
pub fn finish(link: &Link, call: &Invoke, outcome: &StepOutcome) -> Value {
    let mut result = methods::invocation(&call.method_name, outcome);
    if outcome.status != StepStatus::Unknown
        && let Err(failure) = read_back(link, call, outcome, &mut result)
    {
        result["state_error"] = json!(failure.message);
    }
    result
}

fn read_back(link: &Link, call: &Invoke, outcome: &StepOutcome, result: &mut Value) -> Result<()> {
    let server = Server::on(link)?;
    let Some((owner, method)) = declared(&Owner::candidates(&server, call)?, &call.method_name) else { return Ok(()) };
    match owner {
        Owner::Unit(_) => *result = methods::report(link, &call.at.of, &method.name, outcome),
        Owner::Device(device) => result["state"] = json!(device.machine.read(&server)?.name),
        Owner::Function(_) => {
            for (key, value) in target::report(&server, &call.at)?.as_object().into_iter().flatten() {
                result[key] = value.clone();
            }
        }
    }
    result["channel"] = json!(owner.channel());
    if let Some(lock) = owner.lock().filter(|lock| lock.node.as_ref() == Some(&method.object)) {
        result["lock"] = lock.shown(link)?;
        if outcome.outputs.iter().any(|output| lock::was_declined(&output.elements)) {
            result["advice"] =
                json!("The lock did not change: it is held already, or not by this session. See `lock`.");
        }
    }
    let share = MAX_OUTPUT_BYTES / outcome.outputs.len().max(1);
    let declared = if outcome.outputs.is_empty() { Vec::new() } else { Signature::of(link, method)?.outputs };
    for (index, output) in outcome.outputs.iter().enumerate() {
        let name = declared.get(index).map_or_else(|| index.to_string(), |it| it.declared.name.clone());
        let mut elements = output.elements.iter().map(to_json);
        let value = if output.array { elements.collect() } else { elements.next().unwrap_or_default() };
        let text = value.to_string();
        result["invocation"]["outputs"][name] = if text.len() <= share {
            value
        } else {
            json!({ "too_large_bytes": text.len(), "start": format!("{text:.*}", share / 4) })
        };
    }
    Ok(())
}
