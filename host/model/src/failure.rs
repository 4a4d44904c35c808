//! The error that an agent sees.

use serde::Serialize;

use super::Object;

/// Why a call was refused or failed: what was tried, what came back and what to do next.
#[derive(Debug, Clone, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    #[serde(rename = "error")]
    pub message: String,
    /// Further keys of the tool's error, such as `verdicts`.
    #[serde(flatten)]
    pub detail: Object,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), detail: Object::new() }
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.detail.insert(key.to_owned(), serde_json::json!(value));
        self
    }

    /// Puts who or what the failure is about in front of its message.
    pub fn about(self, subject: &str) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}
