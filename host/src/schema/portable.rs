//! A schema in the few keywords that every model's API takes. With Gemini, one other keyword in one tool fails the
//! whole request, so this lists what may stay, and a third party's schema cannot bring a new one.

use serde_json::{Value, json};

use labgate_model::Object;

const KEPT: [&str; 9] =
    ["description", "required", "default", "minimum", "maximum", "minItems", "maxItems", "pattern", "enum"];
/// Each with the looser keyword that stands in for it.
const LOOSENED: [(&str, &str); 2] = [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")];
/// References can go round in a circle, or double at each level. What lies beyond these is listed as anything.
const MAX_DEPTH: usize = 24;
const MAX_REFERENCES: usize = 200;

pub fn of(schema: &Value) -> Value {
    Walk { root: schema, references: 0 }.convert(schema, 0).into()
}

struct Walk<'a> {
    root: &'a Value,
    references: usize,
}

impl Walk<'_> {
    fn convert(&mut self, schema: &Value, depth: usize) -> Object {
        let mut portable = Object::new();
        let Some(keywords) = schema.as_object().filter(|_| depth < MAX_DEPTH) else { return portable };
        let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
        let referred = pointer.and_then(|pointer| self.root.pointer(pointer));
        self.references += usize::from(referred.is_some());
        for part in referred.filter(|_| self.references <= MAX_REFERENCES).into_iter().chain(list(&schema["allOf"])) {
            portable.extend(self.convert(part, depth + 1));
        }
        let mut branches: Vec<Object> = Vec::new();
        for (keyword, value) in keywords.iter().filter(|(_, value)| !value.is_null()) {
            let loosened = LOOSENED.iter().find(|(strict, _)| strict == keyword);
            let (keyword, value) = match (keyword.as_str(), value) {
                ("properties", Value::Object(members)) => {
                    let convert =
                        |(name, member): (&String, _)| (name.clone(), Value::from(self.convert(member, depth + 1)));
                    ("properties", members.iter().map(convert).collect())
                }
                ("items", _) | ("additionalProperties", Value::Object(_)) => {
                    (keyword.as_str(), self.convert(value, depth + 1).into())
                }
                ("anyOf" | "oneOf", _) => {
                    let alternatives = list(value).filter(|branch| branch["type"] != "null");
                    branches.extend(alternatives.flat_map(|branch| flatten(self.convert(branch, depth + 1))));
                    continue;
                }
                ("type", Value::Array(kinds)) => {
                    let kinds = kinds.iter().filter(|kind| *kind != "null");
                    branches.extend(kinds.map(|kind| Object::from_iter([("type".into(), kind.clone())])));
                    continue;
                }
                ("enum", _) => ("enum", list(value).filter(|choice| !choice.is_null()).cloned().collect()),
                ("const", _) => ("enum", json!([value])),
                ("type", _) | ("additionalProperties", Value::Bool(false)) => (keyword.as_str(), value.clone()),
                ("default", _) if *value == json!([]) || *value == json!({}) => continue,
                (kept, _) if KEPT.contains(&kept) => (kept, value.clone()),
                _ => match loosened.filter(|_| value.is_number()) {
                    Some((_, loose)) => (*loose, value.clone()),
                    None => continue,
                },
            };
            portable.insert(keyword.into(), value);
        }
        match &mut branches[..] {
            [] => portable,
            [only] => std::mem::take(only).into_iter().chain(portable).collect(),
            _ => portable.into_iter().chain([("anyOf".into(), json!(branches))]).collect(),
        }
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The alternatives of a schema that is nothing but alternatives, or else the schema itself.
fn flatten(schema: Object) -> Vec<Object> {
    match schema.get("anyOf").filter(|_| schema.len() == 1) {
        Some(branches) => list(branches).filter_map(Value::as_object).cloned().collect(),
        None => vec![schema],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keywords_go_and_arguments_that_are_named_like_them_stay() {
        let level = json!({"type": ["number", "null"], "exclusiveMinimum": 0, "multipleOf": 0.5, "default": null});
        let schema = json!({"$schema": "x", "$defs": {"level": level}, "type": "object", "properties": {
            "uniqueItems": {"type": "array", "uniqueItems": true, "items": {"$ref": "#/$defs/level"}},
            "mode": {"oneOf": [{"const": "a"}, {"type": "null"}], "description": "Which."},
            "any": true,
        }});
        let expected = json!({"type": "object", "properties": {
            "uniqueItems": {"type": "array", "items": {"type": "number", "minimum": 0}},
            "mode": {"enum": ["a"], "description": "Which."},
            "any": {},
        }});
        assert_eq!(of(&schema), expected);
    }

    #[test]
    fn references_that_never_end_are_cut_off() {
        let schema = json!({"type": "object", "properties": {"a": {"$ref": "#"}, "b": {"$ref": "#"}}});
        assert!(of(&schema).to_string().len() < 20_000);
    }
}
