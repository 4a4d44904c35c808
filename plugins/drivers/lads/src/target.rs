//! Setting a controller's target, and reading it back.

use labgate_sdk::driver::{Draft, Failure, Link, Result, StepOutcome, StepStatus};
use labgate_sdk::{Quality, Value};
use serde_json::json;

use crate::control_tools::SetTarget;
use crate::domain::Domain;
use crate::model::{Function, Server, Variable};
use crate::place::refusal;
use crate::reading::single;
use crate::tools::AtFunction;
use crate::typed::Given;
use crate::ua::{self, Values};
use crate::{describe, methods};

/// A server may answer a write before its device has taken the value.
const READ_BACKS: u32 = 6;
const READ_BACK_PAUSE_S: f64 = 0.2;

impl Function {
    pub fn target_domain(&self, link: &Link) -> Result<Domain> {
        Domain::read(link, &self.target, format!("the target of {}", self.names.channel))
    }
}

/// The variable that a call means. Of a multi-mode controller, that is the mode.
fn addressed<'a>(server: &'a Server, set: &SetTarget) -> Result<(&'a Variable, Domain)> {
    let function = server.function(&set.at)?;
    let channel = &function.names.channel;
    let facets: Vec<_> = server.model.facets_of(function).map(|facet| facet.names.browse.as_str()).collect();
    if function.mode.node.is_some() && matches!(&set.value, Given::Text(text) if text.trim().parse::<f64>().is_err()) {
        return Ok((&function.mode, Domain::read(server.link, &function.mode, format!("the mode of {channel}"))?));
    }
    // A number alone does not say whether it is a speed or a flow.
    if !facets.is_empty() && !ua::is_writable(server.link, &function.target.node)? {
        let problem = format!("{channel} is set through its modes or parts, so give one of them as `function`");
        return Err(refusal(&problem, "function", &facets));
    }
    Ok((&function.target, function.target_domain(server.link)?))
}

pub fn plan(server: &Server, set: &SetTarget) -> Result<Draft> {
    let (variable, domain) = addressed(server, set)?;
    let value = domain.admit(&set.value)?;
    let draft = Draft::new();
    variable.node.iter().for_each(|node| draft.write(node, &value));
    Ok(draft)
}

pub fn finish(link: &Link, set: &SetTarget, outcome: &StepOutcome) -> Result<serde_json::Value> {
    if outcome.status != StepStatus::Done {
        let advice = methods::advice(outcome).filter(|_| outcome.message.contains("Lock"));
        return Ok(advice.map_or_else(|| json!({}), |advice| json!({ "advice": advice })));
    }
    let mut tries = 1;
    loop {
        let server = Server::on(link)?;
        let (_, domain) = addressed(&server, set)?;
        if is_same(&single(&domain.typed(&set.value)?.elements), &domain.now) {
            return report(&server, &set.at);
        }
        if tries == READ_BACKS {
            let message = format!(
                "the device answered {}, but its target does not read back as {}. `target` is what it holds",
                outcome.message,
                set.value.shown()
            );
            return Err(Failure::new(message).with(report(&server, &set.at)?));
        }
        tries += 1;
        link.sleep(READ_BACK_PAUSE_S)?;
    }
}

/// Devices keep numbers in single precision, whatever they declare.
fn is_same(sent: &Value, held: &Value) -> bool {
    match (sent, held) {
        (Value::Number(sent), Value::Number(held)) => sent == held || f64::from(*sent as f32) == *held,
        _ => sent == held,
    }
}

/// A function as it is after a change, with notes on what the agent may not expect.
pub fn report(server: &Server, at: &AtFunction) -> Result<serde_json::Value> {
    let (unit, function) = (server.unit(&at.of)?, server.function(at)?);
    let values = Values::read(server.link, function.nodes().chain(unit.machine.nodes()))?;
    let mut notes = Vec::new();
    if function.target.node.is_some() {
        let state = function.machine.state_in(&values, server.model.lads);
        match state.is_active().filter(|_| state.quality == Quality::Good) {
            Some(true) => {}
            Some(false) => notes.push(
                "The controller is not running, so the target may have no effect until lads_call_method calls its Start.",
            ),
            None => notes.push("The device does not say whether this controller is running. Watch its value."),
        }
    }
    if server.is_dormant(function)? {
        notes.push("The controller is not in this mode. To choose it, give its label as the controller's `value`.");
    }
    // A unit with no programs, such as a freezer's, is Running all the time.
    if unit.template_set.is_some() && unit.machine.state_in(&values, server.model.lads).is_active() == Some(true) {
        notes.push("A run is in progress. This change alters it, and its result may not show that.");
    }
    let mut result = describe::function(server, function, &values);
    result["notes"] = json!(notes);
    Ok(result)
}
