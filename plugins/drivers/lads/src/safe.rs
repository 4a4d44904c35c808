//! The safe state: every unit stopped, and every controller too, since stopping a real unit leaves them running.

use std::collections::BTreeSet;

use labgate_sdk::driver::{Draft, Expectation, Failure, Link, Result, SafeSteps};
use labgate_sdk::is_within;

use crate::lock;
use crate::model::{Kind, Lock, Machine, Method, Names, Server};
use crate::ua::{self, Values};

/// In order of preference. Abort can delete the run's result.
const STOPS: [&str; 2] = ["Stop", "Abort"];
const NEEDS_LOCK: &str = "BadRequiresLock";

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
    let failed = link.failed_calls();
    let failure = |method: &Method| failed.iter().rfind(|(node, _)| *node == method.node).map(|it| it.1.as_str());
    let wants_lock = |method: &Method| failed.iter().any(|(node, why)| *node == method.node && why == NEEDS_LOCK);
    let stop_of = |machine| {
        let mut usable = stops(machine).filter(|method| executable.contains(&method.node));
        let gentlest = usable.next()?;
        // One that is already Stopping, or has just stopped by itself, refuses Stop too.
        let disobeys = failure(gentlest).is_some_and(|why| why != NEEDS_LOCK) && state_of(machine).is_running();
        Some(usable.next().filter(|_| disobeys).unwrap_or(gentlest))
    };

    let steps = Draft::new();
    let mut confirm = Vec::new();
    for (device, unit) in model.devices.iter().flat_map(|device| device.units.iter().map(move |unit| (device, unit))) {
        let mut calls = Vec::new();
        // The unit goes first, or its program could start a controller again.
        let ends_a_run = covers(&unit.names) && !state_of(&unit.machine).is_surely_idle();
        if covers(&unit.names) {
            calls.extend(stop_of(&unit.machine).filter(|_| ends_a_run));
            confirm.push(Expectation::off(&unit.names.channel));
        }
        for controller in unit.functions.iter().filter(|it| it.kind == Kind::Controller && covers(&it.names)) {
            // A mode or a part is stopped with the whole.
            if model.whole_of(controller).is_some_and(|whole| covers(&whole.names)) {
                continue;
            }
            let (state, stop) = (state_of(&controller.machine), stop_of(&controller.machine));
            // Until the unit has stopped, its program may yet start a controller that is idle now.
            calls.extend(stop.filter(|_| ends_a_run || !state.is_surely_idle()));
            // One with neither a state nor a way to stop is a selector, such as a viscometer's choice of spindle.
            if state.name.is_some() || stop.is_some() {
                confirm.push(Expectation::off(&controller.names.channel));
            }
        }
        let own = unit.functions.iter().map(|function| &function.machine).chain([&unit.machine]);
        let is_locked_out = !calls.is_empty() && own.flat_map(stops).any(wants_lock);
        let lock = if is_locked_out { usable_lock(link, [&unit.lock, &device.lock])? } else { None };
        if let Some([take, _]) = lock {
            steps.call(&take.object, &take.node, &[ua::string(lock::CONTEXT)]);
        }
        let release = lock.map(|[_, release]| release);
        calls.into_iter().chain(release).for_each(|method| steps.call(&method.object, &method.node, &[]));
    }
    Ok(SafeSteps { steps, confirm })
}

/// The methods that take and release the first of these locks that can be had.
fn usable_lock<'a>(link: &Link, locks: [&'a Lock; 2]) -> Result<Option<[&'a Method; 2]>> {
    let pairs = locks.into_iter().filter_map(|it| Some([it.method(lock::TAKE)?, it.method(lock::RELEASE)?]));
    let pairs: Vec<_> = pairs.collect();
    let flags = ua::executable(link, pairs.iter().map(|[take, _]| &take.node))?;
    Ok(pairs.into_iter().zip(flags).find_map(|(pair, is_executable)| is_executable.then_some(pair)))
}

fn stops(machine: &Machine) -> impl Iterator<Item = &Method> {
    STOPS.iter().filter_map(|name| machine.methods.iter().find(|method| method.name == *name))
}
