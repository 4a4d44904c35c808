//! The one shape of JSON that has a name of its own here.

/// A JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;
