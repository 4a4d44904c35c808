//! Clients put numbers, switches, lists and whole objects in quotes, and send `""` for what they mean to leave out.
//! The schema tells what was meant. Whatever it does not settle is left for the check to report.

use labgate_model::Object;
use serde_json::Value;

use crate::input::json::Budget;

/// For one list or object in quotes.
const QUOTED_MIB: usize = 20;

/// The one of `choices` that is `text` in some letter case. None if that fits two, as `mv` fits `mV` and `MV`.
pub fn choice(choices: &Value, text: &str) -> Option<Value> {
    let is_meant = |choice: &&Value| choice.as_str().is_some_and(|choice| choice.eq_ignore_ascii_case(text));
    let mut meant = choices.as_array()?.iter().filter(is_meant);
    meant.next().filter(|_| meant.next().is_none()).cloned()
}

pub fn convert_members(schema: &Value, members: &mut Object) {
    members.retain(|name, value| {
        let Some(declared) = schema["properties"].get(name) else { return true };
        let is_required = schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name.as_str()));
        convert(declared, value);
        is_required || !(value.is_null() || value == "")
    });
}

fn convert(schema: &Value, value: &mut Value) {
    let branches = schema["anyOf"].as_array().map_or(std::slice::from_ref(schema), Vec::as_slice);
    let taking = |kind: &str| branches.iter().find(|branch| branch["type"] == kind);
    let meant = match &*value {
        Value::String(text) => match taking("string") {
            Some(branch) => choice(&branch["enum"], text),
            None => branches.iter().find_map(|branch| unquote(branch, text)),
        },
        // Such as a channel that is given by its number.
        Value::Number(number) if number.is_u64() && schema["type"] == "string" => Some(number.to_string().into()),
        _ => None,
    };
    if let Some(meant) = meant {
        *value = meant;
    }
    match (value, taking("array"), taking("object")) {
        (Value::Array(items), Some(list), _) => items.iter_mut().for_each(|item| convert(&list["items"], item)),
        (Value::Object(members), _, Some(object)) => convert_members(object, members),
        _ => {}
    }
}

fn unquote(schema: &Value, quoted: &str) -> Option<Value> {
    let text = quoted.trim();
    let json = || Budget::mib(QUOTED_MIB).parse::<Value>(text).ok();
    match schema["type"].as_str() {
        None => choice(&schema["enum"], quoted),
        Some(_) if text == "null" => Some(Value::Null),
        Some("boolean") => text.to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
        Some("integer") => text.parse::<i64>().ok().map(Value::from),
        Some("number") => text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from),
        Some("array") => json().filter(Value::is_array),
        Some("object") => json().filter(Value::is_object),
        Some(_) => None,
    }
}
