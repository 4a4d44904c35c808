//! The values that a function's variable can take. Servers store NaN and values far out of range, and answer Good.

use labgate_sdk::driver::{Failure, Link, Result};
use labgate_sdk::{OpcuaValue, Value, opcua};
use serde_json::json;

use crate::model::Variable;
use crate::reading::single;
use crate::typed::{Given, Type};
use crate::ua::{self, Values};

const DATA_TYPE: u32 = 14;

pub struct Domain {
    /// What errors call the variable.
    subject: String,
    pub data_type: Type,
    pub unit: String,
    /// Unknown unless its quality is good.
    pub now: Value,
    range: Option<(f64, f64)>,
    /// By index. For two states, false comes first.
    labels: Vec<String>,
}

impl Domain {
    pub fn read(link: &Link, variable: &Variable, subject: String) -> Result<Self> {
        let Some(node) = &variable.node else {
            return Err(Failure::new(format!("{subject} does not exist. See lads_describe_unit")));
        };
        let values = Values::read(link, variable.nodes())?;
        let attribute = opcua::read(link, &[(node.clone(), DATA_TYPE)])?;
        let declared = attribute.iter().flat_map(|it| &it.value.elements).filter_map(ua::text_of).map(str::to_owned);
        let declared = Type::of_each(link, declared)?.into_values().next().unwrap_or_default();
        let held = values.get(&variable.node).map(|it| Type(it.value.data_type)).filter(|held| held.0 != 0);
        let is_good = values.quality(&variable.node) == labgate_sdk::Quality::Good;
        Ok(Self {
            subject,
            data_type: held.filter(|_| declared.is_abstract()).unwrap_or(declared),
            unit: variable.unit_in(&values),
            now: if is_good { variable.value_in(&values) } else { Value::Unknown },
            range: variable.range_in(&values),
            labels: variable.labels_in(&values).into_iter().map(str::to_owned).collect(),
        })
    }

    /// A label becomes the index or the boolean that it stands for.
    pub fn unlabelled(&self, given: &Given) -> Result<Given> {
        let Given::Text(text) = given else { return Ok(given.clone()) };
        let matching = |fits: &dyn Fn(&str) -> bool| -> Vec<_> {
            (0..self.labels.len()).filter(|&index| !text.is_empty() && fits(&self.labels[index])).collect()
        };
        let exact = matching(&|label| label == text);
        let found = if exact.is_empty() { matching(&|label| label.eq_ignore_ascii_case(text)) } else { exact };
        match found[..] {
            [index] if self.data_type == Type::BOOLEAN => Ok(Given::Boolean(index == 1)),
            [index] => Ok(Given::Number(index.into())),
            [] if self.labels.is_empty() || self.data_type.one(given).is_ok() => Ok(given.clone()),
            [] => Err(self.with_labels(&format!("has no label {}", given.shown()))),
            _ => Err(self.with_labels(&format!("has the label {} more than once, so give its index", given.shown()))),
        }
    }

    /// The value in the server's data type, whether or not it is in range.
    pub fn typed(&self, given: &Given) -> Result<OpcuaValue> {
        self.data_type.one(&self.unlabelled(given)?).map_err(|why| Failure::new(format!("{} {why}", self.subject)))
    }

    /// The value to write.
    pub fn admit(&self, given: &Given) -> Result<OpcuaValue> {
        let value = self.typed(given)?;
        self.check(&single(&value.elements))?;
        Ok(value)
    }

    pub fn check(&self, value: &Value) -> Result<()> {
        let Self { subject, unit, .. } = self;
        match (value, self.range) {
            (Value::Unknown, _) => Err(Failure::new(format!("{subject} would take a value that cannot be known"))),
            (&Value::Number(number), Some((min, max))) if !(min..=max).contains(&number) => {
                let range = format!("{min} to {max} {unit}");
                let message = format!("{subject} takes {}, not {number}. Nothing was sent", range.trim_end());
                Err(Failure::new(message).with(json!({ "range": { "min": min, "max": max } })))
            }
            (&Value::Number(index), _)
                if !self.labels.is_empty() && !(0.0..self.labels.len() as f64).contains(&index) =>
            {
                Err(self.with_labels(&format!("takes an index from 0 to {}, not {index}", self.labels.len() - 1)))
            }
            _ => Ok(()),
        }
    }

    fn with_labels(&self, problem: &str) -> Failure {
        let labels: Vec<_> = self.labels.iter().map(String::as_str).collect();
        crate::place::refusal(&format!("{} {problem}", self.subject), "label", &labels)
    }
}
