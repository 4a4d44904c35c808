//! What writes, calls and the passing of time do to the viscometer.

use std::time::Instant;

use anyhow::{Context, bail};
use opcua::types::{DataValue, DateTime, LocalizedText, StatusCode, Variant};
use serde_json::json;

use super::model::{self, FUNCTIONS, PROGRAMS, UNIT_STATE};
use super::order::Order;
use super::process::{Controller, Process, TEMPLATES, Template};
use super::records::{Records, Step};
use super::tree::Tree;
use crate::fault::Faults;
use crate::journal::Journal;

struct Run {
    template: &'static Template,
    id: String,
    result: String,
    measured: Vec<Step>,
    step: usize,
    seconds: f64,
}

#[derive(Default)]
pub struct Machine {
    pub journal: Journal,
    pub faults: Faults,
    pub records: Records,
    process: Process,
    run: Option<Run>,
    orders: Vec<Order>,
    advanced_at: Option<Instant>,
}

impl Machine {
    /// Catches up with the clock.
    pub fn advance(&mut self, tree: &mut Tree) {
        let mut left = self.advanced_at.replace(Instant::now()).map_or(0.0, |then| then.elapsed().as_secs_f64());
        // Step by step, so that a late tick changes no result.
        while let Some(run) = &mut self.run {
            let step_end = run.template.step_seconds * (run.step + 1) as f64;
            let to_step_end = step_end - run.seconds;
            if left < to_step_end {
                run.seconds += left;
                break;
            }
            left -= to_step_end;
            run.seconds = step_end;
            self.process.advance(to_step_end);
            let (step, values) = (run.template.step_name(run.step), self.process.sensors());
            model::add_step_values(tree, &run.result, &step, &values);
            self.records.announce(100, format!("{} measured {step}", run.id));
            run.measured.push((step, values));
            if let Some(&celsius) = run.template.temperatures.get(run.step + 1) {
                run.step += 1;
                self.process.temperature.target = celsius;
            } else {
                self.end_run(tree);
                self.switch_controllers(false);
            }
        }
        self.process.advance(left);
    }

    /// Brings the live values of the address space up to date.
    pub fn show(&mut self, tree: &mut Tree) {
        model::show_state(tree, UNIT_STATE, self.run.is_some());
        for (name, controller) in self.process.controllers() {
            tree.set(&format!("{FUNCTIONS}/{name}/TargetValue"), controller.target);
            let (current, value) = (format!("{FUNCTIONS}/{name}/CurrentValue"), DataValue::new_now(controller.current));
            self.records.sample(&current, &value);
            tree.set_data(&current, value);
            model::show_state(tree, &format!("{FUNCTIONS}/{name}/ControlFunctionState"), controller.running);
        }
        for (name, value) in self.process.sensors() {
            let idle = name == "Viscosity" && !self.process.is_measuring();
            let status = if idle { StatusCode::UncertainLastUsableValue } else { StatusCode::Good };
            let (sensor, value) = (format!("{FUNCTIONS}/{name}/SensorValue"), DataValue::new_now_status(value, status));
            self.records.sample(&sensor, &value);
            tree.set_data(&sensor, value);
        }
        if let Some(run) = &self.run {
            run.show(tree);
        }
    }

    pub fn write(&mut self, path: &str, value: &Variant) -> Result<(), StatusCode> {
        let controller = self.controller_of(path, "TargetValue").ok_or(StatusCode::BadNotWritable)?;
        let &Variant::Double(target) = value else { return Err(StatusCode::BadTypeMismatch) };
        controller.target = target;
        Ok(())
    }

    pub fn call(
        &mut self,
        tree: &mut Tree,
        object: &str,
        method: &str,
        arguments: &[Variant],
        user: &str,
    ) -> Result<Vec<Variant>, StatusCode> {
        let name = method.strip_prefix(object).and_then(|rest| rest.strip_prefix('/'));
        match (object, name.ok_or(StatusCode::BadMethodInvalid)?) {
            (UNIT_STATE, "Start") => return Err(StatusCode::BadNotExecutable),
            (UNIT_STATE, "StartProgram") if arguments.len() <= 5 => {
                return Ok(vec![self.start_run(tree, Order::decode(arguments)?, user)?.into()]);
            }
            _ if !arguments.is_empty() => return Err(StatusCode::BadTooManyArguments),
            (UNIT_STATE, "Stop") if self.run.is_none() => return Err(StatusCode::BadInvalidState),
            (UNIT_STATE, "Stop") => self.end_run(tree),
            (_, name @ ("Start" | "Stop")) => {
                let controller =
                    self.controller_of(object, "ControlFunctionState").ok_or(StatusCode::BadMethodInvalid)?;
                if controller.running == (name == "Start") {
                    return Err(StatusCode::BadInvalidState);
                }
                controller.running = !controller.running;
            }
            _ => return Err(StatusCode::BadMethodInvalid),
        }
        Ok(Vec::new())
    }

    /// A controller's name, then a target, `start` or `stop`.
    pub fn panel(&mut self, text: &str) -> anyhow::Result<()> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let is_named = |name: &str| words.first().is_some_and(|word| word.eq_ignore_ascii_case(name));
        let named = self.process.controllers().into_iter().find(|(name, _)| is_named(name));
        let (Some((_, controller)), [_, action]) = (named, &words[..]) else {
            bail!("the panel takes TemperatureController or SpeedController, then a number, start or stop");
        };
        match &*action.to_lowercase() {
            "start" => controller.running = true,
            "stop" => controller.running = false,
            number => controller.target = number.parse().with_context(|| format!("`{action}` is no number"))?,
        }
        Ok(())
    }

    pub fn state(&mut self) -> serde_json::Value {
        let mut state =
            json!({ "running": self.run.is_some(), "runs": self.orders, "open_files": self.records.open_files() });
        for (name, controller) in self.process.controllers() {
            state[name] = json!(controller);
        }
        state
    }

    fn controller_of(&mut self, path: &str, child: &str) -> Option<&mut Controller> {
        let owns = |name: &str| path == format!("{FUNCTIONS}/{name}/{child}");
        self.process.controllers().into_iter().find(|(name, _)| owns(name)).map(|(_, controller)| controller)
    }

    fn switch_controllers(&mut self, running: bool) {
        self.process.controllers().into_iter().for_each(|(_, controller)| controller.running = running);
    }

    fn start_run(&mut self, tree: &mut Tree, order: Order, user: &str) -> Result<String, StatusCode> {
        if self.run.is_some() {
            return Err(StatusCode::BadInvalidState);
        }
        // Real servers crash on an unknown template or an empty sample list. This one refuses.
        let template = TEMPLATES.iter().find(|template| template.name == order.template);
        let template = template.filter(|_| !order.samples.is_empty()).ok_or(StatusCode::BadInvalidArgument)?;
        let run_id = format!("Run-{:04}", self.orders.len() + 1);
        let result = model::add_result(tree, &run_id, template, &order, user);
        tree.set(&format!("{PROGRAMS}/ActiveProgram/DeviceProgramRunId"), run_id.as_str());
        self.orders.push(order);
        self.process.speed.target = template.rpm;
        self.process.temperature.target = template.temperatures[0];
        self.switch_controllers(true);
        self.records.announce(100, format!("{run_id} started: {}", template.name));
        self.run = Some(Run { template, id: run_id.clone(), result, measured: Vec::new(), step: 0, seconds: 0.0 });
        Ok(run_id)
    }

    fn end_run(&mut self, tree: &mut Tree) {
        if let Some(run) = self.run.take() {
            run.show(tree);
            self.records.add_files(tree, &run.result, &run.measured);
            let completed = run.measured.len() == run.template.temperatures.len();
            let (severity, how) = if completed { (100, "completed") } else { (500, "was stopped early") };
            self.records.announce(severity, format!("{} {how}", run.id));
            tree.set(&format!("{}/Stopped", run.result), DateTime::now());
        }
    }
}

impl Run {
    fn show(&self, tree: &mut Tree) {
        let mut set = |name: &str, value: Variant| tree.set(&format!("{PROGRAMS}/ActiveProgram/{name}"), value);
        set("CurrentStepName", LocalizedText::from(self.template.step_name(self.step)).into());
        set("CurrentStepNumber", (self.step as u32 + 1).into());
        set("EstimatedStepNumbers", (self.template.temperatures.len() as u32).into());
        set("CurrentRuntime", (self.seconds * 1000.0).into());
        set("EstimatedRuntime", (self.template.seconds() * 1000.0).into());
    }
}
