//! The list of tools: the host's own, and those of the drivers in use.

mod driver;
mod evidence;
mod import;
mod overview;
mod scpi;
mod stop;
mod verify;

use std::sync::Arc;

use super::Tool;
use crate::compat;
use crate::plugin::manifest::{Manifest, ToolKind};
use crate::switches::Switches;

pub fn all(switches: Switches, aliases: &compat::Aliases, drivers: &[Arc<Manifest>]) -> anyhow::Result<Vec<Arc<Tool>>> {
    let mut tools = overview::tools();
    tools.push(stop::tool());
    tools.extend(super::sweep::tools());
    tools.push(verify::tool());
    tools.extend(scpi::tools(switches));
    tools.push(import::tool(switches));
    tools.extend(evidence::tools());
    tools.extend(compat::tools(aliases));
    tools.extend(driver::tools(drivers, &tools)?);
    let unless_read_only = |tool: Tool| {
        let is_allowed = !(switches.read_only && tool.kind == ToolKind::Change);
        Arc::new(tool.only_if(is_allowed, "labgate was started with --read-only. emergency_stop still works"))
    };
    Ok(tools.into_iter().map(unless_read_only).collect())
}
