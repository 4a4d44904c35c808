//! What a sweep is asked to do, and its limits.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::jobs::conductor::{RESERVED, usable};
use crate::jobs::formula::Derived;
use crate::jobs::rows::Plot;
use crate::pipeline::{Call, Route, Tool, is_false_alias};
use crate::plugin::manifest::ToolKind;
use labgate_model::text::{excerpt, hint};
use labgate_model::{Failure, Object};

const MAX_POINTS: usize = 1000;
pub const MAX_TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Deserialize, JsonSchema)]
pub struct Sweep {
    /// None to log over time, or one, or two: then the second runs through for each value of the first.
    #[serde(default)]
    #[schemars(length(max = 2))]
    pub axes: Vec<Axis>,
    /// The measuring tools to call at each point.
    #[serde(default)]
    #[schemars(length(max = 8))]
    pub reads: Vec<Read>,
    /// Seconds from setting a point to reading it or, with no axis, between rows. Default: the settling time.
    #[schemars(range(min = 0, max = 86400))]
    pub dwell_s: Option<f64>,
    pub settle: Option<Settle>,
    /// Further columns, by formulas over the others, such as "load.power_w / psu.power_w".
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub derived: Vec<Derived>,
    /// Columns, if not the last axis and what was measured.
    pub plot: Option<Plot>,
    /// With no axis, how many rows to log; 10 by default.
    #[schemars(range(min = 1, max = 10000))]
    pub count: Option<usize>,
    /// Seconds to wait for the end before returning a handle; 25 by default.
    #[schemars(range(min = 0, max = 3600))]
    pub wait_s: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Axis {
    /// A changing tool.
    pub tool: String,
    /// Its other arguments.
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub arguments: Object,
    /// The argument that takes each value.
    pub vary: String,
    #[schemars(schema_with = "plain_values")]
    pub values: Vec<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    pub tool: String,
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub arguments: Object,
    /// Keep only the values whose path contains one of these, such as "measured".
    #[serde(default)]
    pub pick: Vec<String>,
}

/// After the dwell, read until one value stays steady.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settle {
    /// The end of one column's name, such as "load.measured.voltage_v".
    pub column: String,
    /// How far it may move within hold_s.
    #[schemars(range(min = 0))]
    pub tolerance: f64,
    /// 1 by default.
    #[schemars(range(min = 0.05, max = 3600))]
    pub hold_s: Option<f64>,
    /// Then the row is taken anyway, marked as not settled; 60 by default.
    #[schemars(range(min = 0, max = 86400))]
    pub timeout_s: Option<f64>,
}

fn plain_values(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let item = json!({"anyOf": [{"type": "number"}, {"type": "string"}, {"type": "boolean"}]});
    schemars::json_schema!({"type": "array", "items": item, "minItems": 1})
}

impl Sweep {
    pub fn points(&self) -> usize {
        if self.axes.is_empty() {
            self.count.unwrap_or(10)
        } else {
            self.axes.iter().map(|it| it.values.len()).product()
        }
    }

    /// Each axis with its value at a point, and whether it moves there from the point before.
    pub fn at(&self, point: usize) -> impl Iterator<Item = (&Axis, &Value, bool)> {
        self.axes.iter().enumerate().map(move |(index, axis)| {
            let stride: usize = self.axes[index + 1..].iter().map(|inner| inner.values.len()).product();
            (axis, &axis.values[point / stride % axis.values.len()], point.is_multiple_of(stride))
        })
    }

    /// Such as `point 3 of 10 (current_a = 0.5)`.
    pub fn name(&self, point: usize) -> String {
        let values = self.at(point).map(|(axis, value, _)| match is_false_alias(&axis.vary, value) {
            true => axis.vary.clone(),
            false => excerpt(&format!("{} = {value}", axis.vary), 80),
        });
        let values = values.collect::<Vec<_>>().join(", ");
        format!("point {} of {} ({values})", point + 1, self.points()).replace(" ()", "")
    }

    /// All that can be checked with no instrument.
    pub fn check(&self, call: &Call) -> Result<(), Failure> {
        let refuse = |why: String| Err(Failure::new(why));
        let dwell_s = self.dwell_s.unwrap_or_default();
        match (self.axes.is_empty(), self.points()) {
            (true, _) if self.reads.is_empty() => return refuse("give `axes`, `reads` or both".into()),
            (false, _) if self.count.is_some() => return refuse("`count` is for a sweep with no axis".into()),
            (false, points) if points > MAX_POINTS => {
                return refuse(format!("{points} points are more than the limit of {MAX_POINTS}"));
            }
            (_, points) if points as f64 * dwell_s > MAX_TIME.as_secs_f64() => {
                return refuse(format!("{points} dwells of {dwell_s} s are more than the limit of 24 hours"));
            }
            _ => {}
        }
        let is = |kind: ToolKind| move |tool: &Tool| tool.kind == kind && tool.route != Route::Host;
        for Axis { tool, arguments, vary, values } in &self.axes {
            // Such an argument counts as left out, so the point would set nothing.
            if let Some(at) = values.iter().position(|it| matches!(it.as_str().map(str::trim), Some("" | "null"))) {
                return refuse(format!(
                    "value {} of `{}` is empty; give it, or take it out",
                    at + 1,
                    excerpt(vary, 60)
                ));
            }
            let tool = usable(call, tool, arguments, "an axis needs a changing tool", is(ToolKind::Change))?;
            let own = tool.schema()["properties"].as_object().into_iter().flatten().map(|(name, _)| name);
            let own: Vec<&String> = own.filter(|name| !RESERVED.contains(&name.as_str())).collect();
            if !own.contains(&vary) {
                return refuse(format!("`{}` has no `{}` to vary; {}", tool.name, excerpt(vary, 60), hint(vary, own)));
            }
        }
        for Read { tool, arguments, .. } in &self.reads {
            usable(call, tool, arguments, "a read needs a measuring tool", is(ToolKind::Measure))?;
        }
        Ok(())
    }
}
