//! `$name` in arguments, times and questions.

use labgate_model::text::excerpt;
use labgate_model::{Failure, Object};
use serde_json::Value;

/// The name that a text is as a whole, with any path into a result.
pub fn whole(text: &str) -> Option<&str> {
    let name = text.trim().strip_prefix('$')?;
    let (head, _) = name.split_once('.').unwrap_or((name, ""));
    (leading(head) == head && !head.is_empty()).then_some(name)
}

/// What comes before the first dot.
pub fn head(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}

fn leading(text: &str) -> &str {
    let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    if text.starts_with(char::is_numeric) { "" } else { &text[..text.len() - rest.len()] }
}

/// Each name that stands in a value, at any depth, alone or within a text.
pub fn used_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => used_in_text(text),
        Value::Array(items) => items.iter().flat_map(used_in).collect(),
        Value::Object(members) => members.values().flat_map(used_in).collect(),
        _ => Vec::new(),
    }
}

pub fn used_in_text(text: &str) -> Vec<&str> {
    let inside = || text.split("$$").flat_map(|part| part.split('$').skip(1)).map(leading).filter(|it| !it.is_empty());
    whole(text).map_or_else(|| inside().collect(), |name| vec![name])
}

/// A name alone gives its value, of whatever type. Within a text it gives text, and `$$` gives `$`.
pub fn fill(value: &Value, names: &Object) -> Result<Value, Failure> {
    Ok(match value {
        Value::String(text) => match whole(text) {
            Some(name) => look_up(name, names)?,
            None => fill_text(text, names)?.into(),
        },
        Value::Array(items) => items.iter().map(|item| fill(item, names)).collect::<Result<_, _>>()?,
        Value::Object(members) => fill_all(members, names)?.into(),
        other => other.clone(),
    })
}

pub fn fill_all(members: &Object, names: &Object) -> Result<Object, Failure> {
    members.iter().map(|(key, value)| Ok((key.clone(), fill(value, names)?))).collect()
}

pub fn fill_text(text: &str, names: &Object) -> Result<String, Failure> {
    let fill_part = |part: &str| {
        let mut pieces = part.split('$');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let name = leading(piece);
            filled += &if name.is_empty() { "$".into() } else { shown(&look_up(name, names)?) };
            filled += &piece[name.len()..];
        }
        Ok(filled)
    };
    Ok(text.split("$$").map(fill_part).collect::<Result<Vec<_>, Failure>>()?.join("$"))
}

pub fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// The last key of a path may lie deeper than it says, if only one has that name.
pub fn look_up(name: &str, names: &Object) -> Result<Value, Failure> {
    let mut found = names.get(head(name));
    for key in name.split('.').skip(1) {
        found = found.and_then(|outer| {
            let inner = outer.as_object().into_iter().flat_map(|it| it.values()).filter_map(|it| it.get(key));
            let deeper: Vec<&Value> = inner.collect();
            outer.get(key).or(deeper.first().copied().filter(|_| deeper.len() == 1))
        });
    }
    found.filter(|value| !value.is_null()).cloned().ok_or_else(|| {
        let keys = names.get(head(name)).and_then(Value::as_object).into_iter().flat_map(|it| it.keys());
        let hint = labgate_model::text::hint(name.rsplit('.').next().unwrap_or_default(), keys);
        Failure::new(format!("`${}` has no value; {hint}", excerpt(name, 100)))
    })
}
