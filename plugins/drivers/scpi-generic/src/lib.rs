//! The driver for any SCPI instrument that the operator describes in its settings.

mod check;
mod consistency;
mod declare;
mod description;
mod explain;
mod product;
mod safe;
mod state;
mod syntax;
mod tools;
mod unit;

use std::cell::Cell;

use description::{Description, Values};
use labgate_sdk::driver::{
    Call, Draft, Driver, Expectation, Explanation, Failure, Link, Prepared, Result, SafeSteps, StepOutcome, all_done,
};
use labgate_sdk::manifest::Manifest;
use labgate_sdk::{Observation, Step, export_driver, schema_of};
use state::{Sheet, State};

thread_local! {
    /// What the last plan that was explained sets, for `finish` to read back.
    static PLANNED: Cell<Option<Sheet>> = const { Cell::new(None) };
}

/// The driver.
pub struct Generic;
export_driver!(Generic);

impl Driver for Generic {
    fn describe(settings: &str) -> Result<Manifest, String> {
        let bare = Manifest {
            name: "scpi-generic",
            version: env!("CARGO_PKG_VERSION"),
            description: "Any SCPI instrument, from a description in TOML",
            protocol: "scpi",
            settings_schema: Some(schema_of::<Description>()),
            ..Manifest::default()
        };
        if settings == "{}" {
            return Ok(bare);
        }
        let description: Description = serde_json::from_str(settings).map_err(|error| error.to_string())?;
        description.check()?;
        description.check_consistency()?;
        Ok(Manifest {
            default_port: description.port,
            models: declare::models(&description),
            tools: description.tools.iter().map(|(name, tool)| tools::declare(&description, name, tool)).collect(),
            units: declare::units(&description),
            commands: declare::commands(&description),
            uses: declare::uses(&description),
            ..bare
        })
    }

    fn prepare(link: &Link, call: &Call) -> Result<Prepared> {
        let (description, arguments) = (description(link)?, call.arguments::<Values>()?);
        let tool = description.tools.get(&call.tool).ok_or_else(|| call.unknown())?;
        if !tool.send.is_empty() {
            return Ok(Prepared::Plan(Draft::of(tools::commands(&description, tool, &arguments)?)));
        }
        let channel = tools::channel(&description, &arguments)?;
        Prepared::result(tools::report(&description, &mut State::new(link, &description), channel, &tool.read)?)
    }

    fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
        let (explanations, planned) = explain::explain(link, &description(link)?, steps)?;
        if !link.is_offline() {
            PLANNED.set(Some(planned));
        }
        Ok(explanations)
    }

    fn finish(link: &Link, call: &Call, outcomes: &[StepOutcome]) -> Result<serde_json::Value> {
        let description = description(link)?;
        let tool = description.tools.get(&call.tool).ok_or_else(|| call.unknown())?;
        let channel = tools::channel(&description, &call.arguments()?)?;
        let planned = PLANNED.take().ok_or_else(|| Failure::new("the driver has lost the plan; read the state"))?;
        let mut state = State::new(link, &description);
        if all_done(outcomes) {
            tools::confirm(&description, &mut state, &planned)?;
        }
        let changed = planned.keys().filter(|(on, _)| *on == channel).map(|(_, name)| name);
        tools::report(&description, &mut state, channel, changed.chain(&tool.read))
    }

    fn observe(link: &Link, channel: &str, quantity: &str) -> Result<Observation> {
        let description = description(link)?;
        let known = State::new(link, &description).value(position(&description, channel)?, quantity)?;
        Ok(Observation::good(channel, quantity, known.ok(), &description.quantities[quantity].unit))
    }

    fn safe_state(link: &Link, channel: Option<&str>) -> Result<SafeSteps> {
        let description = description(link)?;
        let channels = match channel {
            Some(name) => vec![position(&description, name)?],
            None => (0..description.channels.len()).collect(),
        };
        let mut commands = Vec::new();
        if let Some(safe) = &description.safe_state {
            for template in &safe.send {
                let mut each: Vec<String> = channels.iter().map(|at| description.for_channel(template, *at)).collect();
                each.dedup();
                commands.extend(each);
            }
        }
        let expected = description.expected().into_iter().filter(|((at, _), _)| channels.contains(at));
        let confirm = expected.map(|((at, quantity), value)| Expectation {
            channel: description.channels[at].name.clone(),
            quantity,
            value,
        });
        Ok(SafeSteps { steps: Draft::of(commands), confirm: confirm.collect() })
    }
}

/// `describe` has checked it.
fn description(link: &Link) -> Result<Description> {
    serde_json::from_str(&link.settings()).map_err(|error| Failure::new(format!("bad description: {error}")))
}

fn position(description: &Description, channel: &str) -> Result<usize> {
    description.channel(channel).ok_or_else(|| Failure::new(format!("there is no channel `{channel}`")))
}
