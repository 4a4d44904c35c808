//! Keeping what may be a password out of the ledger: an argument that a tool does not declare may be one that was
//! meant for another tool, and an alias that is none may be an address that holds one. Only their names are kept.

use std::sync::Arc;

use serde_json::Value;

use super::tool::{Need, Tool};
use crate::instruments::Instrument;
use labgate_model::Object;

/// A tool's arguments, with `null` for each value that may not be recorded, at any depth.
pub fn arguments(tools: &[Arc<Tool>], tool: Option<&Tool>, arguments: &Object) -> Object {
    arguments.iter().map(|(name, value)| (name.clone(), argument(tools, tool, name, value))).collect()
}

/// Whether an argument that takes an alias has been given something else.
pub fn is_false_alias(name: &str, value: &Value) -> bool {
    let is_alias = value.is_u64() || value.as_str().is_some_and(|text| Instrument::check_alias(text).is_ok());
    matches!(name, "alias" | "instrument") && !is_alias
}

fn argument(tools: &[Arc<Tool>], tool: Option<&Tool>, name: &str, value: &Value) -> Value {
    match tool.and_then(|tool| tool.schema()["properties"].get(name)) {
        Some(schema) if !is_false_alias(name, value) => part(tools, schema, value),
        _ => Value::Null,
    }
}

fn part(tools: &[Arc<Tool>], schema: &Value, value: &Value) -> Value {
    match (schema["type"].as_str(), value) {
        (Some("array"), Value::Array(items)) => items.iter().map(|item| part(tools, &schema["items"], item)).collect(),
        (Some("object"), Value::Object(members)) => object(tools, schema, members).into(),
        // No schema tells what such a value holds, and it may be arguments in the wrong place or in quotes.
        (Some("array" | "object"), _) | (Some(_), Value::Array(_) | Value::Object(_)) => Value::Null,
        _ => value.clone(),
    }
}

/// An object that declares a `tool` is a call of it, with `arguments`, and with `values` for the one in `vary`.
fn object(tools: &[Arc<Tool>], schema: &Value, members: &Object) -> Object {
    let declared = &schema["properties"];
    let is_call = declared.get("tool").is_some();
    let text = |key| members.get(key).and_then(Value::as_str).unwrap_or_default();
    // Those that connect take a log-in.
    let tool = tools.iter().find(|tool| tool.name == text("tool") && tool.need != Need::Connect);
    let tool = tool.map(AsRef::as_ref);
    let member = |name: &str, value: &Value| match (declared.get(name), name, value) {
        (Some(_), "arguments", Value::Object(nested)) if is_call => arguments(tools, tool, nested).into(),
        (Some(_), "values", Value::Array(values)) if is_call => {
            values.iter().map(|value| argument(tools, tool, text("vary"), value)).collect()
        }
        (Some(schema), ..) => part(tools, schema, value),
        (None, ..) if schema["additionalProperties"] == false => Value::Null,
        (None, ..) => value.clone(),
    };
    members.iter().map(|(name, value)| (name.clone(), member(name, value))).collect()
}
