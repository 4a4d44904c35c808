//! Making and reading effects, values and observations.

use crate::{Effect, Observation, Quality, Value};

impl Effect {
    /// A quantity takes a value.
    pub fn set(channel: &str, quantity: &str, value: impl Into<Value>, unit: &str) -> Self {
        Self::new("set", channel, quantity, value.into(), unit)
    }

    /// A quantity such as `output` goes on or off. An unknown value says that it may go on.
    pub fn switch(channel: &str, quantity: &str, on: impl Into<Value>) -> Self {
        Self::new("switch", channel, quantity, on.into(), "")
    }

    /// A program starts from a template.
    pub fn start(channel: &str, template: impl Into<Value>) -> Self {
        Self::new("start", channel, "program", template.into(), "")
    }

    /// A step that cannot be shown safe. An empty channel means any.
    pub fn opaque(channel: &str, why: &str) -> Self {
        Self::new("opaque", channel, "", why.into(), "")
    }

    fn new(kind: &str, channel: &str, quantity: &str, value: Value, unit: &str) -> Self {
        Self { kind: kind.into(), channel: channel.into(), quantity: quantity.into(), value, unit: unit.into() }
    }

    /// True also for a kind that is newer than this crate.
    pub fn is_opaque(&self) -> bool {
        !matches!(self.kind.as_str(), "set" | "switch" | "start")
    }

    /// Whether this switches `quantity` on, or may do.
    pub fn switches_on(&self, quantity: &str) -> bool {
        self.kind == "switch" && self.quantity == quantity && self.value != Value::Boolean(false)
    }

    /// Whether this surely switches something off.
    pub fn switches_off(&self) -> bool {
        self.kind == "switch" && self.value == Value::Boolean(false)
    }

    /// The value that this gives a quantity, if it gives it one. A unit's `output`, `state` and `program` move together.
    pub fn gives(&self, channel: &str, quantity: &str) -> Option<Value> {
        let stops = self.switches_off() && self.quantity == "output";
        match quantity {
            _ if self.is_opaque() || self.channel != channel => None,
            _ if self.quantity == quantity => Some(self.value.clone()),
            "output" if self.kind == "start" => Some(true.into()),
            "state" if self.kind == "start" => Some("Running".into()),
            "state" if stops => Some("Stopped".into()),
            "program" if stops => Some("".into()),
            _ => None,
        }
    }
}

impl Observation {
    /// A good value, read just now.
    pub fn good(channel: &str, quantity: &str, value: impl Into<Value>, unit: &str) -> Self {
        Self {
            channel: channel.into(),
            quantity: quantity.into(),
            value: value.into(),
            unit: unit.into(),
            quality: Quality::Good,
            time: None,
        }
    }

    /// The value if its quality is good, and otherwise [`Value::Unknown`].
    pub fn trusted(self) -> Value {
        if self.quality == Quality::Good { self.value } else { Value::Unknown }
    }
}

impl Value {
    /// For a sentence: `5 V`, `on`, `"Closed"`.
    pub fn shown(&self, unit: &str) -> String {
        match self {
            Self::Unknown => "unknown".into(),
            Self::Number(number) if number.abs() >= 1e15 => format!("{number:e} {unit}").trim_end().into(),
            Self::Number(number) => format!("{number} {unit}").trim_end().into(),
            Self::Boolean(on) => if *on { "on" } else { "off" }.into(),
            Self::Text(text) => format!("\"{text}\""),
        }
    }

    /// The number, if this is one.
    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    /// The text, if this is text.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<bool> for Value {
    fn from(boolean: bool) -> Self {
        Self::Boolean(boolean)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, Into::into)
    }
}
