//! The tools that describe a unit, set its targets, call its methods and wait for it.

use std::collections::BTreeMap;

use labgate_sdk::manifest::Tool;
use labgate_sdk::manifest::ToolKind::{Change, Measure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tools::{AtFunction, AtUnit};
use crate::typed::Given;

pub fn tools() -> [Tool; 4] {
    [
        Tool::new::<Describe>(
            "lads_describe_unit",
            Measure,
            "Start here. Gives a functional unit's functions with values, targets, ranges and states, the methods that \
             can be called with their arguments, and its program templates.",
        ),
        Tool::new::<SetTarget>(
            "lads_set_target",
            Change,
            "Sets a controller's target and reads it back. It does not start the controller; read the `notes`.",
        ),
        Tool::new::<Invoke>(
            "lads_call_method",
            Change,
            "Calls a method of `function` (a controller's Start, a cover's Open), or else of the unit or the device. \
             A vendor's own method needs the operator's approval.",
        ),
        Tool::new::<Wait>(
            "lads_wait",
            Measure,
            "Waits until a run has finished and its result is complete, a state is reached, or a value has settled. \
             If `reached` is false, time ran out: call again.",
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Describe {
    #[serde(flatten)]
    pub at: AtUnit,
    /// The `next_offset` of the previous call.
    pub offset: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct SetTarget {
    #[serde(flatten)]
    pub at: AtFunction,
    /// A number in the target's unit, a boolean, a label, or a mode.
    pub value: Given,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Invoke {
    #[serde(flatten)]
    pub at: AtFunction,
    /// Exactly as lads_describe_unit gives it.
    pub method_name: String,
    /// By name, such as {"TargetValue": 37}.
    pub arguments: Option<BTreeMap<String, Input>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Input {
    One(Given),
    Many(Vec<Given>),
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Wait {
    #[serde(flatten)]
    pub at: AtFunction,
    /// What to wait for.
    pub until: Until,
    /// For run_finished; the latest run if not given.
    pub run_id: Option<String>,
    /// Of `function`, or else of the unit or the device, such as Stopped or Closed.
    pub state: Option<String>,
    /// Of `function`; a controller's target if not given.
    pub value: Option<Given>,
    /// How far an analog value may be from `value`.
    #[schemars(range(min = 0))]
    pub tolerance: Option<f64>,
    /// How long the state or value must last.
    #[schemars(range(min = 0, max = 3600))]
    pub hold_s: Option<f64>,
    /// 45 if not given. Must exceed `hold_s`.
    #[schemars(range(min = 0, max = 3600))]
    pub timeout_s: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    RunFinished,
    State,
    Value,
}
