//! Listing and calling the methods of a unit's state machine.

use labgate_sdk::OpcuaValue;
use labgate_sdk::driver::{Draft, Link, Result, StepOutcome, StepStatus};
use serde_json::{Value, json};

use crate::model::{Kind, Machine, Method, Server, Unit};
use crate::place::refusal;
use crate::signature::Signature;
use crate::state::State;
use crate::tools::{AtUnit, CallMethod};
use crate::ua::{self, Values};

pub const START_PROGRAM: &str = "StartProgram";

/// The methods of a state machine, as they are at this moment.
pub struct Methods<'a> {
    pub executable: Vec<&'a Method>,
    pub not_executable: Vec<&'a Method>,
}

impl<'a> Methods<'a> {
    pub fn of(link: &Link, machine: &'a Machine) -> Result<Self> {
        Self::among(link, machine.methods.iter().collect())
    }

    pub fn among(link: &Link, methods: Vec<&'a Method>) -> Result<Self> {
        let flags = ua::executable(link, methods.iter().map(|method| &method.node))?;
        let those = |wanted| methods.iter().zip(&flags).filter(|(_, flag)| **flag == wanted).map(|it| *it.0).collect();
        Ok(Self { executable: those(true), not_executable: those(false) })
    }

    /// The error completes a sentence about the state machine's owner.
    pub fn find(&self, name: &str) -> Result<&'a Method, String> {
        let is_named = |method: &&Method| method.name == name;
        self.executable.iter().copied().find(is_named).ok_or_else(|| {
            if self.not_executable.iter().any(is_named) {
                format!("declares `{name}`, but it is not executable now, or not by this user")
            } else {
                format!("declares no method `{name:.80}`")
            }
        })
    }
}

fn names<'a>(methods: &[&'a Method]) -> Vec<&'a str> {
    methods.iter().map(|method| method.name.as_str()).collect()
}

pub fn list(server: &Server, at: &AtUnit) -> Result<Value> {
    let methods = Methods::of(server.link, &server.unit(at)?.machine)?;
    Ok(json!({ "methods": names(&methods.executable), "not_executable": names(&methods.not_executable) }))
}

pub fn plan(server: &Server, call: &CallMethod) -> Result<Draft> {
    let unit = server.unit(&call.at)?;
    let methods = Methods::of(server.link, &unit.machine)?;
    let refuse = |problem: String| {
        let mut valid = names(&methods.executable);
        valid.retain(|name| *name != START_PROGRAM && *name != call.method_name);
        refusal(&problem, "method", &valid)
    };
    let method = methods.find(&call.method_name).map_err(|why| refuse(format!("{} {why}", unit.names.channel)))?;
    if method.name == START_PROGRAM {
        return Err(refuse("`StartProgram` needs a template, so use lads_start_program".into()));
    }
    let arguments: Vec<OpcuaValue> = match (method.name.as_str(), &input_names(server.link, method)?[..]) {
        (_, []) => Vec::new(),
        // Servers disagree on the type of these properties, and an empty list suits both.
        ("Start", [_]) => vec![ua::structures([])],
        (name, inputs) => {
            return Err(refuse(format!(
                "`{name}` takes arguments ({}), and this tool sends none; use lads_call_method",
                inputs.join(", ")
            )));
        }
    };
    let draft = Draft::new();
    draft.call(&method.object, &method.node, &arguments);
    Ok(draft)
}

fn input_names(link: &Link, method: &Method) -> Result<Vec<String>> {
    Ok(Signature::of(link, method)?.inputs.into_iter().map(|input| input.declared.name).collect())
}

/// The status of a call, and what to do if it failed.
pub fn invocation(method: &str, outcome: &StepOutcome) -> Value {
    let status = match outcome.status {
        StepStatus::Done | StepStatus::Rejected => &outcome.message,
        StepStatus::Unknown => "Unknown",
        StepStatus::NotSent => "NotSent",
    };
    let mut result = json!({ "invocation": { "method": method, "status": status }, "state": null });
    if let Some(advice) = advice(outcome) {
        result["advice"] = json!(advice);
    }
    result
}

/// The status of a call and the unit's state after it. A read-back that fails must not hide the status.
pub fn report(link: &Link, at: &AtUnit, method: &str, outcome: &StepOutcome) -> Value {
    let mut result = invocation(method, outcome);
    // Another request on a link that has just gone silent would only double the wait.
    if outcome.status == StepStatus::Unknown {
        return result;
    }
    match Server::on(link).and_then(|server| Aftermath::read(&server, server.unit(at)?)) {
        Ok(Aftermath { state, running_controllers }) => {
            state.put_in(&mut result);
            if !running_controllers.is_empty() && matches!(method, "Stop" | "Abort") {
                result["running_controllers"] = json!(running_controllers);
                result["notes"] =
                    json!(["Stopping a unit does not stop its controllers. Call Stop on each with lads_call_method."]);
            }
        }
        Err(failure) => result["state_error"] = json!(failure.message),
    }
    result
}

pub fn advice(outcome: &StepOutcome) -> Option<&'static str> {
    Some(match (outcome.status, outcome.message.as_str()) {
        (StepStatus::Done | StepStatus::NotSent, _) => return None,
        (StepStatus::Unknown, _) => {
            "The device may have acted. Look at lads_get_state and lads_list_results before you call again."
        }
        (_, "BadInvalidState" | "BadStateNotActive") => {
            "It does not take this method in its present state. A running one must finish or be stopped \
             before a start, and an aborted one needs Clear."
        }
        (_, "BadUserAccessDenied") => "This user may not call the method. Connect as one who may.",
        (_, "BadRequiresLock") => {
            "It wants its lock held. Call InitLock with lads_call_method, then this again, and ExitLock at the end."
        }
        (_, "BadLocked") => {
            "Another client holds its lock. Wait, or call BreakLock, which needs the operator's approval."
        }
        _ => "The device refused the call. Its display or its log may say why.",
    })
}

struct Aftermath {
    state: State,
    /// Real units report Stopped while their heaters and motors run on.
    running_controllers: Vec<String>,
}

impl Aftermath {
    fn read(server: &Server, unit: &Unit) -> Result<Self> {
        let controllers = || unit.functions.iter().filter(|it| it.kind == Kind::Controller && it.facet.is_none());
        let nodes = controllers().flat_map(|controller| controller.machine.nodes()).chain(unit.machine.nodes());
        let values = Values::read(server.link, nodes)?;
        let state_of = |machine: &Machine| machine.state_in(&values, server.model.lads);
        let running = controllers().filter(|controller| state_of(&controller.machine).is_active() == Some(true));
        Ok(Self {
            state: state_of(&unit.machine),
            running_controllers: running.map(|controller| controller.names.browse.clone()).collect(),
        })
    }
}
