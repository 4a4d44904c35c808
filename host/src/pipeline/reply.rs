//! What a call gives back.

use labgate_model::{Failure, Object};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone)]
pub struct Reply {
    pub json: Object,
    /// PNG files.
    pub images: Vec<Vec<u8>>,
}

impl Reply {
    pub fn new(json: Object) -> Self {
        Self { json, images: Vec::new() }
    }

    pub fn of(result: impl Serialize) -> Result<Self, Failure> {
        match serde_json::to_value(result) {
            Ok(Value::Object(json)) => Ok(Self::new(json)),
            _ => Err(Failure::new("labgate has a bug: a result is not a JSON object")),
        }
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.json.insert(key.into(), serde_json::json!(value));
        self
    }
}
