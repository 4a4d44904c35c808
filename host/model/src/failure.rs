//! The error that an agent sees.

use serde::{Deserialize, Serialize};

use super::Object;

/// Why a call was refused or failed: what was tried, what came back and what to do next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    #[serde(rename = "error")]
    pub message: String,
    /// Further keys of the tool's error, such as `verdicts`.
    #[serde(flatten)]
    pub detail: Object,
    #[serde(skip)]
    pub kind: FailureKind,
}

/// What a caller may act on, so that none has to read the message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum FailureKind {
    #[default]
    Other,
    UnknownTool,
    /// The configuration or the plugin folder has a mistake.
    EditNotInForce,
    Cancelled,
    /// A replay has asked for something that the record does not hold.
    NotRecorded,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), detail: Object::new(), kind: FailureKind::Other }
    }

    pub fn of_kind(self, kind: FailureKind) -> Self {
        Self { kind, ..self }
    }

    pub fn with_detail(self, detail: Object) -> Self {
        Self { detail, ..self }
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
