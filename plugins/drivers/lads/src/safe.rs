//! The safe state: every unit stopped, and every controller too, since stopping a real unit leaves them running.

use std::collections::BTreeSet;

use labgate_sdk::driver::{Draft, Expectation, Failure, Result, SafeSteps};
use labgate_sdk::is_within;

use crate::model::{Kind, Machine, Method, Names, Server};
use crate::ua::{self, Values};

/// In order of preference. Abort can delete the run's result.
const STOPS: [&str; 2] = ["Stop", "Abort"];

pub fn steps(server: &Server, channel: Option<&str>) -> Result<SafeSteps> {
    let Server { link, model } = server;
    let covers = |names: &Names| channel.is_none_or(|outer| is_within(&names.channel, outer));
    let devices = model.devices.iter().map(|device| &device.names);
    let mut everything = devices.chain(model.units().map(|it| &it.names)).chain(model.functions().map(|it| &it.names));
    if !everything.any(covers) {
        return Err(Failure::new(format!("the server has no channel `{:.200}`", channel.unwrap_or_default())));
    }

    let machines = || model.units().map(|it| &it.machine).chain(model.functions().map(|it| &it.machine));
    let values = Values::read(link, machines().flat_map(Machine::nodes))?;
    let state_of = |machine: &Machine| machine.state_in(&values, model.lads);
    let declared: Vec<_> = machines().flat_map(stops).map(|method| &method.node).collect();
    let flags = ua::executable(link, declared.iter().copied())?;
    let executable: BTreeSet<_> = declared.into_iter().zip(flags).filter(|(_, flag)| *flag).map(|it| it.0).collect();
    let stop_of = |machine| stops(machine).find(|method| executable.contains(&method.node));

    let (mut calls, mut confirm) = (Vec::new(), Vec::new());
    for unit in model.units() {
        // The unit goes first, or its program could start a controller again.
        let ends_a_run = covers(&unit.names) && !state_of(&unit.machine).is_surely_idle();
        if covers(&unit.names) {
            calls.extend(stop_of(&unit.machine).filter(|_| ends_a_run));
            confirm.push(Expectation::off(&unit.names.channel));
        }
        for controller in unit.functions.iter().filter(|it| it.kind == Kind::Controller && covers(&it.names)) {
            let (state, stop) = (state_of(&controller.machine), stop_of(&controller.machine));
            // Until the unit has stopped, its program may yet start a controller that is idle now.
            calls.extend(stop.filter(|_| ends_a_run || !state.is_surely_idle()));
            // One with neither a state nor a way to stop is a selector, such as a viscometer's choice of spindle.
            if state.name.is_some() || stop.is_some() {
                confirm.push(Expectation::off(&controller.names.channel));
            }
        }
    }

    let steps = Draft::new();
    calls.iter().for_each(|method| steps.call(&method.object, &method.node, &[]));
    Ok(SafeSteps { steps, confirm })
}

fn stops(machine: &Machine) -> impl Iterator<Item = &Method> {
    STOPS.iter().filter_map(|name| machine.methods.iter().find(|method| method.name == *name))
}
