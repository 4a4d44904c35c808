//! What a job's plot is to show.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plot {
    pub x: Option<String>,
    #[serde(default)]
    #[schemars(length(max = 6))]
    pub y: Vec<String>,
    pub log_x: Option<bool>,
}

/// By the columns' whole names.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Chart {
    pub x: String,
    /// With none, the measurements are chosen.
    pub y: Vec<String>,
    pub is_log_x: bool,
    /// Whether it shows the table's points, and not all its rows.
    pub is_of_points: bool,
    /// The column that has a line for each of its values.
    pub lines: Option<String>,
    /// What was set, and not measured.
    pub inputs: Vec<String>,
    /// What the caller has named, and so wants to see.
    pub named: Vec<String>,
}
