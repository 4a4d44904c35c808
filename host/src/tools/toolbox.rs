//! The list of tools, and sending each call to what runs it.

use std::collections::HashMap;
use std::sync::Arc;

use labgate_model::Failure;
use schemars::JsonSchema;

use super::host_tool::{Handler, HostTool};
use super::{driver, evidence, import, jobs, lads_connect, lads_history, overview, scpi, verify};
use crate::bench::Bench;
use crate::jobs::Jobs;
use crate::pipeline::{self, Call, Need, Reply, Tool, View};
use crate::plugin::manifest::ToolKind;

/// It is listed here, but is no call: a client sends it past all queues, or makes it without the service.
pub const STOP: &str = "emergency_stop";

#[derive(Default)]
pub struct Toolbox {
    own: Vec<Arc<Tool>>,
    handlers: HashMap<String, Handler>,
}

impl Toolbox {
    pub fn new(jobs: &Arc<Jobs>) -> Self {
        let mut toolbox = Self::default();
        toolbox.add(overview::tools());
        toolbox.own.push(stop().into());
        let of_scpi = scpi::tools();
        let of_evidence = evidence::tools();
        let steps = of_scpi.iter().chain(&of_evidence).map(|it| (it.tool.name.clone(), it.handler.clone()));
        toolbox.add(jobs::tools(jobs, steps.collect()));
        toolbox.add([verify::tool()]);
        toolbox.add(of_scpi);
        toolbox.own.push(scpi::send_raw().into());
        toolbox.add([import::tool()]);
        toolbox.add(of_evidence);
        toolbox.add(lads_connect::tools());
        toolbox.add(lads_history::tools());
        toolbox
    }

    fn add(&mut self, tools: impl IntoIterator<Item = HostTool>) {
        for HostTool { tool, handler } in tools {
            self.handlers.insert(tool.name.clone(), handler);
            self.own.push(tool.into());
        }
    }

    /// The bench with the host's tools and its drivers'. It fails if two of those clash.
    pub fn equip(&self, bench: Bench) -> anyhow::Result<View> {
        let of_drivers = driver::tools(bench.manifests(), &self.own)?.into_iter().map(Arc::new);
        Ok(View { tools: self.own.iter().cloned().chain(of_drivers).collect(), bench: bench.into() })
    }

    pub async fn call(&self, call: &Arc<Call>) -> Result<Reply, Failure> {
        match self.handlers.get(&call.tool.name) {
            Some(handler) => pipeline::run(call, async { handler(call.clone()).await }).await,
            None => pipeline::call_instrument(call).await,
        }
    }
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "a stop reads its arguments itself, whatever they are")]
struct Which {
    /// Stop only the instrument with this alias.
    instrument: Option<String>,
}

fn stop() -> Tool {
    let description = "Take every instrument to its safe state now (outputs off, runs and controllers stopped) and \
        read that back. It always works, whatever the rules say. All changes are then refused until the operator runs \
        `labgate reset`, so use the ordinary tools for an ordinary switch-off.";
    Tool::host::<Which>(STOP, ToolKind::Read, description).drastic().taking_anything().needing(Need::Stop)
}
