//! The tools that drivers declare.

use std::sync::Arc;

use anyhow::{anyhow, ensure};

use crate::bench::change;
use crate::bench::proposal::Origin;
use crate::bench::{Call, Reply, Tool, read};
use crate::plugin::manifest::{self, Manifest, ToolKind};
use labgate_model::Failure;

/// Drivers that declare one name with one schema share the tool.
pub fn tools(drivers: &[Arc<Manifest>], host_tools: &[Tool]) -> anyhow::Result<Vec<Tool>> {
    let mut seen: Vec<(&Manifest, &manifest::Tool)> = Vec::new();
    let mut tools = Vec::new();
    for (manifest, tool) in drivers.iter().flat_map(|manifest| manifest.tools.iter().map(move |tool| (manifest, tool)))
    {
        let (driver, name) = (&manifest.about.name, &tool.name);
        ensure!(
            host_tools.iter().all(|taken| taken.name != *name),
            "the driver `{driver}` declares the tool `{name}`, which is one of labgate's own"
        );
        if let Some((other, twin)) = seen.iter().find(|(_, twin)| twin.name == *name) {
            ensure!(
                (twin.kind, &twin.input_schema, &other.instrument_argument)
                    == (tool.kind, &tool.input_schema, &manifest.instrument_argument),
                "the drivers `{}` and `{driver}` both declare the tool `{name}`, but with different arguments",
                other.about.name
            );
            continue;
        }
        seen.push((manifest, tool));
        tools.push(wrap(manifest, tool).map_err(|why| anyhow!("the driver `{driver}` gives `{name}` {why}"))?);
    }
    Ok(tools)
}

fn wrap(manifest: &Manifest, tool: &manifest::Tool) -> Result<Tool, String> {
    let argument = manifest.instrument_argument.clone().unwrap_or_else(|| "instrument".into());
    let instrument = Some((&argument[..], manifest.instrument_argument.is_some()));
    let (schema, argument) = (tool.input_schema.clone().into(), argument.clone());
    let handler = Box::new(move |call| Box::pin(run(call, argument.clone())) as _);
    Tool::new(&tool.name, tool.kind, &tool.description, schema, instrument, handler)
}

async fn run(call: Arc<Call>, argument: String) -> Result<Reply, Failure> {
    let declares_it = |manifest: &Manifest| manifest.tools.iter().any(|tool| tool.name == call.tool.name);
    let instrument = call.instrument(&argument, declares_it).await?;
    match call.tool.kind {
        ToolKind::Change => change::run(&call, &instrument, Origin::Driver).await,
        ToolKind::Read | ToolKind::Measure => read::run(&call, &instrument).await,
    }
}
