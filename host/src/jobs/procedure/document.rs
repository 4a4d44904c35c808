//! A procedure as it is written.

use std::collections::BTreeMap;

use labgate_model::Object;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::jobs::formula::Derived;
use crate::jobs::rows::Plot;

/// The arguments of the tool.
#[derive(Deserialize, JsonSchema)]
pub struct Procedure {
    #[serde(flatten)]
    pub document: Document,
    /// In place of all that: a saved one, as procedure_status lists them.
    pub saved: Option<String>,
    pub file: Option<String>,
    /// Its parameters.
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub with: Object,
    /// Seconds to wait for the end before returning a handle; 25 by default.
    #[schemars(range(min = 0, max = 3600))]
    pub wait_s: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct File {
    #[serde(flatten)]
    pub document: Document,
    #[serde(default)]
    #[schemars(extend("maxProperties" = 32))]
    pub parameters: BTreeMap<String, Parameter>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    #[schemars(length(max = 300))]
    #[serde(rename = "description")]
    _description: Option<String>,
    pub unit: Option<String>,
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub default: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Document {
    #[schemars(length(max = 100))]
    pub name: Option<String>,
    #[schemars(length(max = 1000))]
    #[serde(rename = "description")]
    _description: Option<String>,
    /// Read every_s, and logged.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub signals: Vec<NamedSignal>,
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub derived: Vec<Derived>,
    /// 1 by default.
    #[schemars(range(min = 0.001, max = 86400))]
    pub every_s: Option<f64>,
    /// Conditions that end it.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub abort_if: Vec<String>,
    #[serde(default)]
    #[schemars(length(max = 200))]
    pub setup: Vec<Step>,
    /// Each does, in this order and as far as given: tool or ask; wait_s or until; check.
    #[serde(default)]
    #[schemars(length(max = 200))]
    pub steps: Vec<Step>,
    #[serde(default)]
    #[schemars(length(max = 200))]
    pub teardown: Vec<Step>,
    /// `steps` run once for each; its keys are "$key" in arguments and key in formulas.
    #[schemars(schema_with = "rows")]
    #[serde(default)]
    pub for_each: Vec<Object>,
    /// Runs all of that so many times.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub repeat: Option<usize>,
    pub plot: Option<Plot>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedSignal {
    pub name: String,
    pub instrument: String,
    pub channel: String,
    /// As list_instruments gives it, such as measured-voltage.
    pub quantity: String,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub tool: Option<String>,
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub arguments: Object,
    /// Logs the result. In formulas, NAME is its value, or NAME.key, or {NAME.odd key}; in a reading tool's arguments, "$NAME.key".
    pub name: Option<String>,
    /// As in sweep.
    #[serde(default)]
    pub pick: Vec<String>,
    /// A sentence for a person, whose yes it waits for.
    #[schemars(length(max = 1000))]
    pub ask: Option<String>,
    #[serde(default)]
    #[schemars(schema_with = "seconds")]
    pub wait_s: Value,
    /// A condition, which must last for hold_s. Needs timeout_s.
    pub until: Option<String>,
    #[serde(default)]
    #[schemars(schema_with = "seconds")]
    pub hold_s: Value,
    #[serde(default)]
    #[schemars(schema_with = "seconds")]
    pub timeout_s: Value,
    /// A condition. If it fails, that is recorded, and the procedure goes on.
    pub check: Option<String>,
}

fn rows(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "array", "items": {"type": "object", "maxProperties": 16}, "maxItems": 1000})
}

/// Or `$name`.
fn seconds(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"anyOf": [{"type": "number"}, {"type": "string"}]})
}

/// Makes the tool's schema short enough for the list of tools.
pub fn abridge(schema: &mut Value) {
    let properties = &mut schema["properties"];
    for (list, when) in [("setup", "first"), ("teardown", "last, also after a fault")] {
        properties[list] =
            json!({"type": "array", "items": {"type": "object"}, "description": format!("Steps that run {when}.")});
    }
    properties.as_object_mut().map(|all| all.remove("file"));
}
