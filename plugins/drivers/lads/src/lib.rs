//! The driver for devices that speak OPC UA LADS (OPC 30500).
//!
//! Real servers leave out mandatory nodes, so nearly every node is optional here.

mod channels;
mod clock;
mod control_tools;
mod describe;
mod discover;
mod domain;
mod events;
mod explain;
mod facets;
mod history;
mod invoke;
mod lock;
mod methods;
mod model;
mod overview;
mod page;
mod place;
mod programs;
mod properties;
mod reading;
mod results;
mod run;
mod run_files;
mod run_values;
mod run_watch;
mod safe;
mod signature;
mod state;
mod structure;
mod target;
mod tools;
mod typed;
mod ua;
mod wait;

use labgate_sdk::driver::{Call, Driver, Explanation, Identification, Link, Prepared, Result, SafeSteps, StepOutcome};
use labgate_sdk::manifest::{self, Manifest};
use labgate_sdk::{Observation, Step, export_driver};
use model::Server;

/// The driver.
pub struct Lads;
export_driver!(Lads);

impl Driver for Lads {
    fn describe(_: &str) -> Result<Manifest, String> {
        Ok(Manifest {
            name: "lads",
            version: env!("CARGO_PKG_VERSION"),
            description: "Laboratory and analytical devices that speak OPC UA LADS",
            protocol: "opcua",
            default_port: Some(4840),
            instrument_argument: Some("alias"),
            tools: control_tools::tools().into_iter().chain(tools::tools()).collect(),
            units: manifest::units(&[
                ("s", &["hold_s", "timeout_s", "last_s", "held_s", "waited_s", "longest_gap_s"]),
                ("s", &["duration_s", "runtime_s", "estimated_runtime_s"]),
            ]),
            ..Manifest::default()
        })
    }

    fn identify(link: &Link) -> Result<Option<Identification>> {
        channels::identify(&Server::on(link)?).map(Some)
    }

    fn prepare(link: &Link, call: &Call) -> Result<Prepared> {
        let server = &Server::on(link)?;
        Prepared::result(match call.tool.as_str() {
            "lads_describe_unit" => describe::unit(server, &call.arguments()?)?,
            "lads_wait" => wait::wait(link, &call.arguments()?)?,
            "lads_set_target" => return target::plan(server, &call.arguments()?).map(Prepared::Plan),
            "lads_call_method" => return invoke::plan(server, &call.arguments()?).map(Prepared::Plan),
            "lads_list_devices" => overview::devices(server)?,
            "lads_get_functional_units" => overview::units(server, &call.arguments()?)?,
            "lads_get_state" => overview::state(server, &call.arguments()?)?,
            "lads_get_sensor_value" => overview::sensor_value(server, &call.arguments()?)?,
            "lads_get_state_machine_methods" => methods::list(server, &call.arguments()?)?,
            "lads_list_program_templates" => programs::list(server, &call.arguments()?)?,
            "lads_list_results" => results::list(server, &call.arguments()?)?,
            "lads_get_result" => run::get(link, &call.arguments()?)?,
            "lads_read_history" => history::read(server, &call.arguments()?)?,
            "lads_recent_events" => events::recent(link, &call.arguments()?)?,
            "lads_call_state_machine_method" => return methods::plan(server, &call.arguments()?).map(Prepared::Plan),
            "lads_start_program" => return programs::plan(server, &call.arguments()?).map(Prepared::Plan),
            _ => return Err(call.unknown()),
        })
    }

    fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
        let server = Server::on(link)?;
        steps.iter().map(|step| explain::effects(&server, step).map(Explanation::of)).collect()
    }

    fn finish(link: &Link, call: &Call, outcomes: &[StepOutcome]) -> Result<serde_json::Value> {
        match (call.tool.as_str(), outcomes) {
            ("lads_set_target", [outcome]) => target::finish(link, &call.arguments()?, outcome),
            ("lads_call_method", [outcome]) => Ok(invoke::finish(link, &call.arguments()?, outcome)),
            ("lads_call_state_machine_method", [outcome]) => {
                let tools::CallMethod { at, method_name } = call.arguments()?;
                Ok(methods::report(link, &at, &method_name, outcome))
            }
            ("lads_start_program", [outcome]) => Ok(programs::finish(link, &call.arguments()?, outcome)),
            _ => Err(call.unknown()),
        }
    }

    fn observe(link: &Link, channel: &str, quantity: &str) -> Result<Observation> {
        channels::observe(&Server::on(link)?, channel, quantity)
    }

    fn safe_state(link: &Link, channel: Option<&str>) -> Result<SafeSteps> {
        safe::steps(&Server::on(link)?, channel)
    }
}
