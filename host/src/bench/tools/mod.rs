//! The list of tools: the host's own, and those of the drivers in use.

mod driver;
mod overview;
mod scpi;

use std::sync::Arc;

use super::Tool;
use crate::compat;
use crate::plugin::manifest::Manifest;
use crate::switches::Switches;

pub fn all(switches: Switches, aliases: &compat::Aliases, drivers: &[Arc<Manifest>]) -> anyhow::Result<Vec<Arc<Tool>>> {
    let mut tools = overview::tools();
    tools.extend(scpi::tools(switches));
    tools.extend(compat::tools(aliases));
    tools.extend(driver::tools(drivers, &tools)?);
    Ok(tools.into_iter().map(Arc::new).collect())
}
