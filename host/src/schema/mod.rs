//! Checking JSON against a schema, with messages that name the place and the nearest valid name.

mod as_sent;
mod portable;

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

pub use as_sent::choice;
use labgate_model::Object;
use labgate_model::text::{excerpt, hint};

/// A mistake in a document.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    /// A JSON pointer to where it is.
    pub path: String,
    pub message: String,
}

impl Problem {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }

    /// The same problem in a document that holds this one at `parent`.
    pub fn under(self, parent: &str) -> Self {
        Self { path: format!("{parent}{}", self.path), ..self }
    }
}

/// The type of no arguments.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Nothing {}

pub fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object"})
}

pub struct Schema {
    json: Value,
    portable: OnceLock<Value>,
    validator: OnceLock<Result<jsonschema::Validator, String>>,
}

impl Schema {
    /// It is compiled at its first use, since a session calls few of its tools.
    pub fn new(json: Value) -> Self {
        Self { json, portable: OnceLock::new(), validator: OnceLock::new() }
    }

    /// For a schema from outside.
    pub fn checked(json: Value) -> Result<Self, String> {
        let schema = Self::new(json);
        schema.validator()?;
        Ok(schema)
    }

    fn validator(&self) -> Result<&jsonschema::Validator, String> {
        let compile = || jsonschema::validator_for(&self.json).map_err(|error| format!("not a JSON schema: {error}"));
        self.validator.get_or_init(compile).as_ref().map_err(String::clone)
    }

    pub fn of<T: schemars::JsonSchema>() -> Self {
        Self::new(Self::json_of::<T>())
    }

    /// The schema of `T`, in the plain form that every MCP client takes.
    pub fn json_of<T: schemars::JsonSchema>() -> Value {
        let settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(simplify)).with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<T>();
        schema.remove("title");
        schema.remove("description");
        schema.to_value()
    }

    pub fn json(&self) -> &Value {
        &self.json
    }

    /// The form to give a client. It may allow more than the schema does.
    pub fn portable(&self) -> &Value {
        self.portable.get_or_init(|| portable::of(&self.json))
    }

    /// Takes a tool's arguments as agents and their clients send them.
    pub fn understand(&self, mut arguments: Object) -> Object {
        arguments.retain(|_, value| !value.is_null());
        as_sent::convert_members(self.portable(), &mut arguments);
        arguments
    }

    /// Checks what a person has typed, and returns it with each choice in the letter case of the schema.
    pub fn read(&self, mut document: Value) -> Result<Value, Problem> {
        let errors = self.validator().into_iter().flat_map(|validator| validator.iter_errors(&document));
        let meant: Vec<_> = errors
            .filter_map(|error| {
                let ValidationErrorKind::Enum { options } = error.kind() else { return None };
                Some((error.instance_path().to_string(), choice(options, error.instance().as_str()?)?))
            })
            .collect();
        for (path, choice) in meant {
            *document.pointer_mut(&path).expect("an error is inside its document") = choice;
        }
        self.check(&document).map(|()| document)
    }

    /// The message never quotes a value, which may be a password.
    pub fn check(&self, document: &Value) -> Result<(), Problem> {
        // A misspelt key also shows as a missing one, and is the better thing to report.
        let is_unknown_key = |kind: &_| matches!(kind, ValidationErrorKind::AdditionalProperties { .. });
        let validator = self.validator().map_err(|why| Problem::new("", format!("its schema is {why}")))?;
        let Some(error) = validator.iter_errors(document).min_by_key(|error| !is_unknown_key(error.kind())) else {
            return Ok(());
        };
        let path = error.instance_path().to_string();
        if let ValidationErrorKind::AdditionalProperties { unexpected } = error.kind()
            && let Some(key) = unexpected.first()
        {
            let owner = error.schema_path().as_str().rsplit_once('/').unwrap_or_default().0;
            let known = self.json.pointer(&format!("{owner}/properties")).and_then(Value::as_object);
            let hint = hint(key, known.into_iter().flat_map(|known| known.keys()));
            return Err(Problem::new(format!("{path}/{key}"), format!("unknown name `{}`; {hint}", excerpt(key, 60))));
        }
        let subject = if path.is_empty() { "it".to_owned() } else { format!("`{}`", excerpt(&path[1..], 100)) };
        let message = match error.kind() {
            ValidationErrorKind::Enum { options } => format!("{subject} must be one of {options}"),
            _ => error.masked_with(subject).to_string(),
        };
        Err(Problem::new(path, message))
    }
}

/// Some clients fail on formats and on nullable types.
fn simplify(schema: &mut schemars::Schema) {
    schema.remove("format");
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    for key in ["enum", "type"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    if let Some([only]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        schema.insert("type".into(), only.clone());
    }
}
