//! One step of a plan, from a driver's request to its outcome.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Effect, opcua, scpi};

/// A step as a driver proposes it. Nothing in it is trusted yet.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Scpi(String),
    Opcua(opcua::Request),
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scpi(text) => f.write_str(&crate::text::excerpt(text, 200)),
            Self::Opcua(opcua::Request::Write { node, .. }) => write!(f, "write {node:.200}"),
            Self::Opcua(opcua::Request::Call { method, .. }) => write!(f, "call {method:.200}"),
        }
    }
}

/// A step that the host has parsed or resolved itself.
#[derive(Debug, Clone)]
pub enum Action {
    Scpi(scpi::Command),
    Opcua(opcua::Operation),
}

impl Action {
    pub fn is_change(&self) -> bool {
        match self {
            Self::Scpi(command) => command.as_read().is_none(),
            Self::Opcua(_) => true,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scpi(command) => f.write_str(command.text()),
            Self::Opcua(operation) => operation.fmt(f),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Step {
    pub action: Action,
    pub effects: Vec<Effect>,
}

/// Whether a plan changes something, and each of its changes is known to be a switch-off.
pub fn only_switches_off(steps: &[Step]) -> bool {
    let mut changes = steps.iter().filter(|step| step.action.is_change()).peekable();
    changes.peek().is_some()
        && changes.all(|step| !step.effects.is_empty() && step.effects.iter().all(Effect::switches_off))
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Done,
    /// The instrument said no.
    Rejected,
    /// Its first byte may have left, and no answer came.
    Unknown,
    NotSent,
}

#[derive(Debug, Clone, Serialize)]
pub struct StepOutcome {
    pub status: StepStatus,
    /// The OPC UA status, the SCPI errors or the fault.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<opcua::Variant>,
}

impl StepOutcome {
    pub fn new(status: StepStatus, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), reply: None, outputs: Vec::new() }
    }
}
