//! The tools and their arguments. The host adds `alias`.

use std::collections::BTreeMap;

use labgate_sdk::Nothing;
use labgate_sdk::manifest::Tool;
use labgate_sdk::manifest::ToolKind::{Change, Measure, Read};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new::<Nothing>(
            "lads_list_devices",
            Read,
            "Lists the devices of a LADS server, with manufacturer, model, serial number and state.",
        ),
        Tool::new::<AtDevice>(
            "lads_get_functional_units",
            Read,
            "Lists the functional units of a LADS device, with each unit's state and its functions (sensors, \
             controllers and covers).",
        ),
        Tool::new::<AtUnit>(
            "lads_get_state",
            Read,
            "Reads the state of a functional unit, such as Stopped, Running or Aborted; null if the device does not say.",
        ),
        Tool::new::<AtUnit>(
            "lads_get_state_machine_methods",
            Read,
            "Lists the methods of a functional unit that can be called, and apart from them those that the device \
             declares but does not execute.",
        ),
        Tool::new::<Listing>(
            "lads_list_program_templates",
            Read,
            "Lists the program templates of a functional unit. A description often names the properties that the \
             program takes.",
        ),
        Tool::new::<Listing>(
            "lads_list_results",
            Read,
            "Lists the runs of a functional unit, newest first, with their times, properties and samples. `stopped` is \
             null until a run has ended.",
        ),
        Tool::new::<GetResult>(
            "lads_get_result",
            Read,
            "Gets a run's values, samples and properties, and saves its files. `ended` does not mean that it \
             succeeded; read `notes`.",
        ),
        Tool::new::<ReadHistory>(
            "lads_read_history",
            Read,
            "Summarises, plots and saves as CSV the past values of a sensor or controller; by default all that the \
             server has. `span` is what it really had.",
        ),
        Tool::new::<RecentEvents>(
            "lads_recent_events",
            Read,
            "Lists a LADS server's events, newest first. Only those after `known_since` are known.",
        ),
        Tool::new::<AtFunction>(
            "lads_get_sensor_value",
            Measure,
            "Reads a sensor, a controller's current value or a cover's state, with its unit. Trust the value only if \
             `quality` is good.",
        ),
        Tool::new::<CallMethod>(
            "lads_call_state_machine_method",
            Change,
            "Calls a method of a functional unit, such as Stop, Abort or Clear, and returns the device's status and \
             the new state. Stop may leave heaters and motors running; the result names them.",
        ),
        Tool::new::<StartProgram>(
            "lads_start_program",
            Change,
            "Starts a program on a functional unit, and returns the device's status and run id without waiting for \
             the end. A device may record a property and still ignore it.",
        ),
    ]
}

// Serde cannot refuse unknown fields together with `flatten`. The schemas do, and the host checks those first.

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct AtDevice {
    /// Name, if several.
    pub device: Option<String>,
    /// Or its index.
    pub device_index: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct AtUnit {
    #[serde(flatten)]
    pub of: AtDevice,
    /// Name, if several.
    pub unit: Option<String>,
    /// Or its index.
    pub unit_index: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct AtFunction {
    #[serde(flatten)]
    pub of: AtUnit,
    /// Name, if several.
    pub function: Option<String>,
    /// Or its index.
    pub function_index: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct GetResult {
    #[serde(flatten)]
    pub at: AtUnit,
    /// From lads_start_program, or a name from lads_list_results.
    pub run_id: String,
    /// The run's start time, if several share the id.
    pub started: Option<String>,
    /// The `next_file_offset` of the previous call.
    pub file_offset: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ReadHistory {
    #[serde(flatten)]
    pub at: AtFunction,
    /// The last so many seconds, in place of `start` and `end`.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub last_s: Option<f64>,
    /// By the server's clock, such as 2026-08-26T10:00:00Z.
    pub start: Option<String>,
    /// Like `start`.
    pub end: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct RecentEvents {
    /// The most events to return; 50 if not given.
    #[schemars(range(min = 1, max = 200))]
    pub limit: Option<usize>,
    /// Leaves out less severe events. Many devices give all theirs 0.
    #[schemars(range(max = 1000))]
    pub min_severity: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Listing {
    #[serde(flatten)]
    pub at: AtUnit,
    /// The most entries to return; 50 if not given. Fewer come back if they are large.
    #[schemars(range(min = 1, max = 200))]
    pub limit: Option<u64>,
    /// How many entries to skip: the `next_offset` of the previous call.
    pub offset: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct CallMethod {
    #[serde(flatten)]
    pub at: AtUnit,
    /// Exactly as lads_get_state_machine_methods gives it. For StartProgram, use lads_start_program.
    pub method_name: String,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct StartProgram {
    #[serde(flatten)]
    pub at: AtUnit,
    /// Exactly as lads_list_program_templates gives it.
    pub template_name: String,
    /// Settings of this run, each as text, such as {"Speed": "30"}.
    pub properties: Option<BTreeMap<String, String>>,
    /// What is being processed. With none, one marked placeholder is sent.
    pub samples: Option<Vec<Sample>>,
    /// Your id of the job, which the device stores in the result.
    pub supervisory_job_id: Option<String>,
    /// Your id of the task, which the device stores in the result.
    pub supervisory_task_id: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "PascalCase")]
pub struct Sample {
    /// The vial, tube or plate.
    pub container_id: String,
    /// The sample in it.
    pub sample_id: String,
    /// Its place in the container, such as A1.
    pub position: String,
    /// Anything else.
    pub custom_data: String,
}
