//! What a function's variable holds, with its unit, range and label.

use labgate_sdk::{NodeId, Quality, Scalar, Value};
use serde_json::json;

use crate::model::{Nameplate, Variable};
use crate::structure;
use crate::ua::{Values, text_of, true_quality};

impl Variable {
    /// What must be read for the other methods.
    pub fn nodes(&self) -> [&Option<NodeId>; 6] {
        [&self.node, &self.unit, &self.range, &self.enum_strings, &self.false_state, &self.true_state]
    }

    /// Empty if there is none.
    pub fn unit_in(&self, values: &Values) -> String {
        values.body(&self.unit).and_then(structure::unit_symbol).unwrap_or_default()
    }

    pub fn range_in(&self, values: &Values) -> Option<(f64, f64)> {
        values.body(&self.range).and_then(structure::range)
    }

    /// The name of a two-state or multi-state value.
    pub fn label_in<'a>(&self, values: &'a Values) -> Option<&'a str> {
        match values.elements(&self.node)? {
            [Scalar::Boolean(true)] => values.text(&self.true_state),
            [Scalar::Boolean(false)] => values.text(&self.false_state),
            [Scalar::Unsigned(index)] => {
                text_of(values.elements(&self.enum_strings)?.get(usize::try_from(*index).ok()?)?)
            }
            _ => None,
        }
    }

    /// The names of all its values, by index. For two states, false comes first.
    pub fn labels_in<'a>(&self, values: &'a Values) -> Vec<&'a str> {
        if let (Some(off), Some(on)) = (values.text(&self.false_state), values.text(&self.true_state)) {
            return vec![off, on];
        }
        let labels = values.elements(&self.enum_strings).unwrap_or_default();
        if labels.iter().all(|label| text_of(label).is_none()) {
            return Vec::new();
        }
        labels.iter().map(|label| text_of(label).unwrap_or_default()).collect()
    }

    pub fn value_in(&self, values: &Values) -> Value {
        values.elements(&self.node).map_or(Value::Unknown, single)
    }

    /// As an agent is shown it; empty if the server lacks it.
    pub fn shown_in(&self, values: &Values, max_elements: usize) -> serde_json::Value {
        let Some(data) = values.get(&self.node) else { return json!({}) };
        let elements = values.elements(&self.node).unwrap_or_default();
        let mut shown = elements.iter().take(max_elements).map(to_json);
        let value = if data.value.array { shown.collect() } else { shown.next().unwrap_or_default() };
        let quality = quality_name(true_quality(data));
        let mut entry = json!({ "value": value, "unit": self.unit_in(values), "quality": quality, "time": data.time });
        let optional = [
            ("status", (data.status != 0).then(|| json!(data.status_name))),
            ("range", self.range_in(values).map(|(min, max)| json!({ "min": min, "max": max }))),
            ("label", self.label_in(values).map(Into::into)),
            ("values_omitted", (elements.len() > max_elements).then(|| json!(elements.len() - max_elements))),
        ];
        for (key, value) in optional.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            entry[key] = value;
        }
        entry
    }
}

/// The value of a scalar; unknown for anything else.
pub fn single(elements: &[Scalar]) -> Value {
    match elements {
        [Scalar::Boolean(value)] => Value::Boolean(*value),
        [Scalar::Signed(value)] => Value::Number(*value as f64),
        [Scalar::Unsigned(value)] => Value::Number(*value as f64),
        [Scalar::Real(value)] if value.is_finite() => Value::Number(*value),
        [Scalar::Text(text)] => Value::Text(text.clone()),
        _ => Value::Unknown,
    }
}

pub fn to_json(scalar: &Scalar) -> serde_json::Value {
    match scalar {
        Scalar::Boolean(value) => json!(value),
        Scalar::Signed(value) => json!(value),
        Scalar::Unsigned(value) => json!(value),
        Scalar::Real(value) => json!(value),
        Scalar::Text(text) => json!(text),
        Scalar::Null | Scalar::Bytes(_) | Scalar::Structure(_) => json!(null),
    }
}

pub fn quality_name(quality: Quality) -> &'static str {
    match quality {
        Quality::Good => "good",
        Quality::Uncertain => "uncertain",
        Quality::Bad => "bad",
    }
}

pub fn nameplate<'a>(values: &'a Values, nodes: &Nameplate) -> Option<&'a str> {
    nodes.iter().find_map(|node| values.text(node))
}
