//! Whether a run has finished. A real unit says Stopped before its result has an end time, values or files.

use labgate_sdk::NodeId;
use labgate_sdk::driver::{Failure, Link, Result};
use serde_json::json;

use crate::control_tools::Wait;
use crate::model::{Server, Unit};
use crate::reading::single;
use crate::state::State;
use crate::ua::{self, Tree, Values};
use crate::wait::Look;

/// How long a result must stay as it is to count as complete. LADS has no signal for that.
pub const QUIET_S: f64 = 1.0;

#[derive(Default)]
pub struct RunWatch {
    /// The connection that the node ids below belong to.
    connection: Option<u64>,
    /// The result set as it was when `run` was last sought.
    members: Option<Vec<NodeId>>,
    run: Option<Run>,
    /// Kept when the result is deleted.
    name: Option<String>,
    /// A result that had ended while the unit was running, so that it is not this run's.
    earlier: Option<(String, Option<String>)>,
    progress: [Option<NodeId>; 3],
    contents: Vec<NodeId>,
    was_active: bool,
    was_aborted: bool,
}

struct Run {
    name: String,
    node: NodeId,
    started: Option<String>,
    stopped: Option<NodeId>,
    is_newest: bool,
}

impl RunWatch {
    pub fn look(&mut self, server: &Server, asked: &Wait) -> Result<Look> {
        let (link, unit) = (server.link, server.unit(&asked.at.of)?);
        let is_first = self.connection.is_none();
        if self.connection.replace(link.connection_id()) != Some(link.connection_id()) {
            let tree = Tree::of(link, &unit.active_program)?;
            let find = |name| tree.find(unit.active_program.as_ref()?, name);
            self.progress = ["CurrentStepName", "CurrentRuntime", "EstimatedRuntime"].map(find);
            self.members = None;
            self.seek(link, unit, asked)?;
        }
        let mut values = self.read(link, unit)?;
        let is_running = |values: &Values| {
            let state = unit.machine.state_in(values, server.model.lads);
            state.is_running() && !state.is_complete() && !is_reset(&state)
        };
        if is_first && asked.run_id.is_none() && is_running(&values) && self.stopped(&values).is_some() {
            self.earlier = self.run.take().map(|run| (run.name, run.started));
            self.name = None;
        }
        // While the run goes on, one read is all that a look costs.
        if (!is_running(&values) || self.stopped(&values).is_some()) && self.seek(link, unit, asked)? {
            values = self.read(link, unit)?;
        }

        let state = unit.machine.state_in(&values, server.model.lads);
        let is_latest = self.run.as_ref().is_none_or(|run| run.is_newest);
        self.was_active |= state.is_active() == Some(true);
        self.was_aborted |= is_latest && matches!(state.name.as_deref(), Some("Aborting" | "Aborted"));
        let stopped = self.stopped(&values);
        let is_closed = stopped.is_some() || self.run.as_ref().is_none_or(|run| run.stopped.is_none());
        let is_over =
            state.is_surely_idle() || !is_latest || state.is_complete() || (is_reset(&state) && stopped.is_some());
        if is_over && self.name.is_none() && !self.was_active && !self.was_aborted {
            return Err(missing(unit, asked));
        }
        // A unit that is Complete may leave its result open until it is reset.
        let is_met = is_over && (is_closed || state.is_complete());
        let contents = if is_met { self.contents_now(link)? } else { Vec::new() };
        let has_changed = std::mem::replace(&mut self.contents, contents) != self.contents;

        let mut result = json!({
            "state": null,
            "run_id": self.name.as_ref().or(asked.run_id.as_ref()),
            "started": self.run.as_ref().and_then(|run| run.started.as_ref()),
            "stopped": stopped,
        });
        state.put_in(&mut result);
        if is_over {
            let (outcome, note) = self.outcome(is_latest && state.is_complete());
            (result["outcome"], result["note"]) = (json!(outcome), json!(note));
        }
        let [step, runtime, estimate] = &self.progress;
        if is_latest {
            let seconds = |node| values.elements(node).and_then(|it| single(it).number()).map(|ms| ms / 1000.0);
            result["step"] = json!(values.text(step));
            (result["runtime_s"], result["estimated_runtime_s"]) = (json!(seconds(runtime)), json!(seconds(estimate)));
        }
        let message = match (
            is_over,
            state.sub_state.or(state.name).as_deref().unwrap_or("in an unknown state"),
            values.text(step),
        ) {
            (true, ..) => "the run has ended, but its result is not complete".into(),
            (false, state, Some(step)) => format!("the unit is {state:.80}, at `{step:.80}`"),
            (false, state, None) => format!("the unit is {state:.80}"),
        };
        Ok(Look { is_met, has_changed, message, result })
    }

    fn outcome(&self, is_complete: bool) -> (&'static str, &'static str) {
        match (self.was_aborted, &self.run, &self.name) {
            (true, Some(_), _) => ("aborted", "The unit was aborted."),
            (true, None, _) => ("aborted", "The unit was aborted, and the device has no result of the run."),
            (false, ..) if is_complete => {
                ("ended", "The program is complete. The unit stays Running until Reset or Stop.")
            }
            (false, None, Some(_)) => ("result_deleted", "The result is gone, as after an abort or a restart."),
            (false, None, None) => ("no_result", "The unit has stopped, and the device has no result of the run."),
            (false, Some(_), _) => ("ended", "LADS does not tell a completed run from one that was stopped early."),
        }
    }

    fn read(&self, link: &Link, unit: &Unit) -> Result<Values> {
        let stopped = self.run.iter().map(|run| &run.stopped);
        Values::read(link, unit.machine.nodes().into_iter().chain(&self.progress).chain(stopped))
    }

    fn stopped<'a>(&self, values: &'a Values) -> Option<&'a str> {
        values.text(&self.run.as_ref()?.stopped)
    }

    /// Finds the run's result again if the result set has changed, and says whether it has.
    fn seek(&mut self, link: &Link, unit: &Unit, asked: &Wait) -> Result<bool> {
        let members = ua::objects_in(link, &unit.result_set)?;
        let nodes: Vec<_> = members.iter().map(|member| member.node.clone()).collect();
        if self.members.as_ref() == Some(&nodes) {
            return Ok(false);
        }
        let tree = Tree::of(link, &nodes)?;
        let fields = |node: &NodeId| ["Started", "DeviceProgramRunId"].map(|name| tree.find(node, name));
        let fields: Vec<_> = nodes.iter().map(fields).collect();
        let values = Values::read(link, fields.iter().flatten())?;
        let newest = fields.iter().map(|[started, _]| values.text(started)).max().flatten();
        let runs = members.iter().zip(&fields).filter_map(|(member, [started, id])| {
            let (name, started) = (&member.browse_name, values.text(started));
            let fits = match (&self.run, &self.name, &asked.run_id) {
                // Run ids repeat, so the start time is part of what a run is known by.
                (Some(known), ..) => {
                    known.name == *name && known.started.as_deref().is_none_or(|it| Some(it) == started)
                }
                (None, Some(_), _) => false,
                (None, None, Some(wanted)) => name == wanted || values.text(id) == Some(wanted),
                (None, None, None) => {
                    started == newest
                        && self.earlier.as_ref().is_none_or(|it| (&it.0, it.1.as_deref()) != (name, started))
                }
            };
            fits.then(|| Run {
                name: name.clone(),
                node: member.node.clone(),
                started: started.map(str::to_owned),
                stopped: tree.find(&member.node, "Stopped"),
                is_newest: started.is_none() || started == newest,
            })
        });
        self.run = runs.max_by(|a, b| a.started.cmp(&b.started));
        self.name = self.run.as_ref().map(|run| run.name.clone()).or(self.name.take());
        self.members = Some(nodes);
        Ok(true)
    }

    /// The result's files and values, by node.
    fn contents_now(&self, link: &Link) -> Result<Vec<NodeId>> {
        let Some(run) = &self.run else { return Ok(Vec::new()) };
        let parts = Tree::of(link, [&run.node])?;
        let sets: Vec<_> = ["FileSet", "VariableSet"].iter().filter_map(|name| parts.find(&run.node, name)).collect();
        let tree = Tree::of(link, &sets)?;
        Ok(sets.iter().flat_map(|set| tree.children(set)).map(|child| child.node.clone()).collect())
    }
}

/// A unit passes through these between two runs, and stays Running.
fn is_reset(state: &State) -> bool {
    matches!(state.sub_state.as_deref(), Some("Resetting" | "Idle"))
}

fn missing(unit: &Unit, asked: &Wait) -> Failure {
    let which = asked.run_id.as_ref().map(|id| format!(" `{id:.80}`")).unwrap_or_default();
    Failure::new(format!(
        "{} is not running, and has no result{which}. Some programs leave none, and some devices delete that of an \
         aborted run. See lads_list_results",
        unit.names.channel
    ))
}
