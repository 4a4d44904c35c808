//! The operator's description of an instrument. `docs/generic.md` is its manual.

use std::collections::BTreeMap;

use labgate_sdk::Value;
use labgate_sdk::manifest::{CommandKind, Watchdog};
use labgate_sdk::scpi::{is_form_of, short_form};
use schemars::JsonSchema;
use serde::Deserialize;

/// In `sets`, the parameter that names the channel; in a tool, the argument that does.
pub const CHANNEL: &str = "channel";

/// SCPI's infinity. Effects and observations carry it as it is, so that it compares above any bound.
pub const INFINITY: f64 = 9.9e37;

/// Quantities by name, each with a value.
pub type Values = BTreeMap<String, serde_json::Value>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Description {
    #[schemars(length(min = 1))]
    pub vendor: String,
    #[schemars(length(min = 1))]
    pub models: Vec<String>,
    pub energy: bool,
    pub port: Option<u16>,
    #[serde(default)]
    #[schemars(range(max = 1000))]
    pub pacing_ms: u32,
    #[serde(default)]
    #[schemars(range(max = 5000))]
    pub settling_ms: u32,
    #[serde(default)]
    #[schemars(range(max = 5000))]
    pub switch_on_ms: u32,
    #[serde(default)]
    pub serial_crlf: bool,
    pub error_query: Option<String>,
    #[schemars(length(min = 1, max = 64))]
    pub channels: Vec<Channel>,
    #[serde(default)]
    pub quantities: BTreeMap<String, Quantity>,
    pub commands: Vec<Row>,
    pub safe_state: Option<SafeState>,
    pub watchdog: Option<Watchdog>,
    #[serde(default)]
    pub tools: BTreeMap<String, Tool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    #[schemars(length(min = 1))]
    pub name: String,
    pub role: String,
    /// Where this channel's differ from the quantity's own.
    #[serde(default)]
    pub ratings: BTreeMap<String, Rating>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rating {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

#[derive(Deserialize, JsonSchema, Default, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    #[default]
    Number,
    Switch,
    Boolean,
    Text,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Quantity {
    #[serde(default, rename = "type")]
    pub kind: Type,
    #[serde(default)]
    pub unit: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub query: Option<String>,
    #[serde(default)]
    pub product: Vec<String>,
    #[serde(default)]
    pub measured: bool,
    #[serde(default)]
    pub infinity: bool,
    #[serde(default)]
    pub resolution: f64,
    #[serde(default)]
    pub keywords: Vec<String>,
    #[serde(default)]
    pub needs: Values,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Row {
    pub query: Option<String>,
    pub readout: Option<String>,
    pub change: Option<String>,
    pub setting: Option<String>,
    /// The quantity that each parameter sets. None makes a change opaque.
    pub sets: Option<Vec<String>>,
    #[serde(default)]
    pub also: Values,
    #[serde(default)]
    pub rescales: Vec<String>,
    #[schemars(range(min = 0, max = 600))]
    pub takes_s: Option<f64>,
    #[schemars(range(min = 0, max = 10))]
    pub rest_s: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SafeState {
    #[schemars(length(min = 1))]
    pub send: Vec<String>,
    pub expect: Values,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    #[schemars(length(min = 1, max = 2000))]
    pub description: String,
    #[serde(default)]
    pub arguments: BTreeMap<String, Argument>,
    #[serde(default)]
    pub send: Vec<String>,
    #[serde(default)]
    pub read: Vec<String>,
}

#[derive(Deserialize, JsonSchema, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum ArgumentType {
    Number,
    Boolean,
    Choice,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Argument {
    #[serde(rename = "type")]
    pub kind: ArgumentType,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub unit: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// What the agent may say, and the text that goes into the command for it.
    #[serde(default)]
    pub choices: BTreeMap<String, String>,
    #[serde(default)]
    pub optional: bool,
}

impl Description {
    /// The position of a channel, from 0.
    pub fn channel(&self, name: &str) -> Option<usize> {
        self.channels.iter().position(|channel| channel.name.eq_ignore_ascii_case(name))
    }

    /// Fills in `{n}` and `{channel}`.
    pub fn for_channel(&self, template: &str, channel: usize) -> String {
        template.replace("{n}", &(channel + 1).to_string()).replace("{channel}", &self.channels[channel].name)
    }
}

impl Quantity {
    /// A value that the description gives, if it is of this quantity's type.
    pub fn value_of(&self, given: &serde_json::Value) -> Option<Value> {
        match self.kind {
            Type::Number => given.as_f64().map(Value::Number),
            Type::Switch | Type::Boolean => given.as_bool().map(Value::Boolean),
            Type::Text => given.as_str().map(|text| self.word(text)),
        }
    }

    /// The one spelling of a text: upper case, and the short form of a keyword.
    pub fn word(&self, text: &str) -> Value {
        let keyword = self.keywords.iter().find(|keyword| is_form_of(text, keyword));
        Value::Text(keyword.map_or_else(|| text.to_uppercase(), |keyword| short_form(keyword)))
    }
}

impl Row {
    /// Its kind, header and parameters, if it has exactly one kind.
    pub fn syntax(&self) -> Option<(CommandKind, &str, &str)> {
        use CommandKind::{Change, Query, Readout, Setting};
        let all = [(Query, &self.query), (Readout, &self.readout), (Change, &self.change), (Setting, &self.setting)];
        let mut given = all.into_iter().filter_map(|(kind, text)| Some((kind, text.as_deref()?.trim())));
        let (kind, text) = given.next()?;
        let (header, parameters) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        given.next().is_none().then_some((kind, header, parameters))
    }

    /// The header, with each of the spellings of a numeric suffix as `<n>`.
    pub fn header(&self) -> String {
        self.syntax().map_or("", |(_, header, _)| header).replace("[<n>]", "<n>").replace("[n]", "<n>")
    }

    /// The position of the parameter that names the channel.
    pub fn channel_parameter(&self) -> Option<usize> {
        self.sets.iter().flatten().position(|name| name == CHANNEL)
    }

    /// The quantities that parameters set, each with its parameter's position.
    pub fn set_by_parameters(&self) -> impl Iterator<Item = (usize, &str)> {
        let names = self.sets.iter().flatten().map(String::as_str).enumerate();
        names.filter(|(_, name)| !name.is_empty() && *name != CHANNEL)
    }

    pub fn is_change(&self) -> bool {
        self.change.is_some() || self.setting.is_some()
    }

    pub fn has_effects(&self) -> bool {
        self.set_by_parameters().next().is_some() || !self.also.is_empty() || !self.rescales.is_empty()
    }
}

/// The values that a need such as `{ not = "DC" }` or `{ not = ["DC", "NOISe"] }` rules out.
pub fn excluded(need: &serde_json::Value) -> Option<&[serde_json::Value]> {
    let values = need.as_object().filter(|table| table.len() == 1)?.get("not")?;
    Some(values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice))
}

/// The names in braces.
pub fn placeholders(template: &str) -> impl Iterator<Item = &str> {
    template.split('{').skip(1).map(|rest| rest.split_once('}').map_or(rest, |(name, _)| name))
}
