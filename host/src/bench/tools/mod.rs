//! The list of tools: the host's own, and those of the drivers in use.

mod driver;
mod evidence;
mod import;
mod overview;
mod scpi;
mod stop;
mod verify;

use std::sync::Arc;

use anyhow::{anyhow, ensure};
use wildmatch::WildMatch;

use super::Tool;
use crate::compat;
use crate::plugin::manifest::{Manifest, ToolKind};
use crate::switches::Switches;
use labgate_model::text::{excerpt, hint};

pub fn all(
    switches: &Switches,
    aliases: &compat::Aliases,
    drivers: &[Arc<Manifest>],
) -> anyhow::Result<Vec<Arc<Tool>>> {
    let mut tools = overview::tools();
    tools.push(stop::tool());
    tools.extend(super::sweep::tools());
    tools.push(verify::tool());
    tools.extend(scpi::tools(switches));
    tools.push(import::tool(switches));
    tools.extend(evidence::tools());
    tools.extend(compat::tools(aliases));
    tools.extend(driver::tools(drivers, &tools)?);
    let chosen = patterns(&switches.tools, &tools)?;
    let offer = |tool: Tool| {
        let is_allowed = !(switches.read_only && tool.kind == ToolKind::Change);
        let is_chosen =
            chosen.is_empty() || tool.name == "emergency_stop" || chosen.iter().any(|it| it.matches(&tool.name));
        let tool = tool.only_if(is_allowed, "labgate was started with --read-only. emergency_stop still works");
        Arc::new(tool.only_if(is_chosen, "labgate was started with --tools, which leaves it out"))
    };
    Ok(tools.into_iter().map(offer).collect())
}

/// One that fits no tool is misspelt, and would silently cost the agent that tool.
fn patterns(written: &[String], tools: &[Tool]) -> anyhow::Result<Vec<WildMatch>> {
    let names = || tools.iter().map(|tool| &tool.name);
    let read = |written: &str| {
        let pattern = WildMatch::new_case_insensitive(written);
        let unknown = || anyhow!("--tools: no tool fits `{}`; {}", excerpt(written, 60), hint(written, names()));
        names().any(|name| pattern.matches(name)).then_some(pattern).ok_or_else(unknown)
    };
    let patterns =
        written.iter().map(|it| it.trim()).filter(|it| !it.is_empty()).map(read).collect::<Result<Vec<_>, _>>()?;
    ensure!(written.is_empty() || !patterns.is_empty(), "--tools names no tool");
    Ok(patterns)
}
