//! What a step does and what an instrument holds, free of vendor syntax. `wit/types.wit` defines the terms.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Unknown,
    /// Always finite.
    Number(f64),
    Boolean(bool),
    Text(String),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("unknown"),
            Self::Number(number) => number.fmt(f),
            Self::Boolean(on) => f.write_str(if *on { "on" } else { "off" }),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EffectKind {
    Set,
    Switch,
    Start,
    Opaque,
    /// A newer driver's word. It counts as opaque, and is recorded as it was given.
    #[serde(untagged)]
    Other(String),
}

impl From<String> for EffectKind {
    fn from(word: String) -> Self {
        serde_json::from_value(word.clone().into()).unwrap_or(Self::Other(word))
    }
}

impl From<EffectKind> for String {
    fn from(kind: EffectKind) -> Self {
        serde_json::json!(kind).as_str().unwrap_or_default().into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub kind: EffectKind,
    pub channel: String,
    pub quantity: String,
    pub value: Value,
    pub unit: String,
}

impl Effect {
    pub fn new(kind: EffectKind, channel: &str, quantity: &str, value: Value) -> Self {
        Self { kind, channel: channel.into(), quantity: quantity.into(), value, unit: String::new() }
    }

    pub fn opaque(why: &str) -> Self {
        Self::new(EffectKind::Opaque, "", "", Value::Text(why.into()))
    }

    pub fn switch(channel: &str, quantity: &str, value: Value) -> Self {
        Self::new(EffectKind::Switch, channel, quantity, value)
    }

    pub fn is_opaque(&self) -> bool {
        matches!(self.kind, EffectKind::Opaque | EffectKind::Other(_))
    }

    pub fn is_set(&self) -> bool {
        self.kind == EffectKind::Set
    }

    pub fn switches_off(&self) -> bool {
        self.kind == EffectKind::Switch && self.value == Value::Boolean(false)
    }

    /// Whether the effect can put a setpoint that the instrument holds to work.
    pub fn energises(&self) -> bool {
        match self.kind {
            EffectKind::Set => self.quantity == "mode",
            EffectKind::Switch => self.value != Value::Boolean(false),
            _ => true,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quality {
    Good,
    Uncertain,
    Bad,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub channel: String,
    pub quantity: String,
    pub value: Value,
    pub unit: String,
    pub quality: Quality,
    pub time: String,
}

impl Observation {
    /// A value that no instrument was asked for. Its quality is bad if it is unknown.
    pub fn assumed(channel: &str, quantity: &str, value: Value, unit: &str) -> Self {
        let quality = if value == Value::Unknown { Quality::Bad } else { Quality::Good };
        let time = jiff::Timestamp::now().to_string();
        Self { channel: channel.into(), quantity: quantity.into(), value, unit: unit.into(), quality, time }
    }

    /// Unknown unless its quality is good.
    pub fn trusted(self) -> Value {
        if self.quality == Quality::Good { self.value } else { Value::Unknown }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastValue {
    /// In seconds since 1970.
    pub time: f64,
    pub value: Value,
    pub certain: bool,
}

impl PastValue {
    /// Those since `from`, behind those that tell the state at that time: the last certain one, and any after it.
    pub fn since(mut all: Vec<Self>, from: f64) -> Vec<Self> {
        let inside = all.iter().position(|value| value.time >= from).unwrap_or(all.len());
        all.split_off(all[..inside].iter().rposition(|value| value.certain).unwrap_or(0))
    }
}
