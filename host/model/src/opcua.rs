//! OPC UA values and steps, free of any OPC UA stack. `wit/types.wit` and `wit/driver.wit` define the terms.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scalar {
    Null,
    Boolean(bool),
    Signed(i64),
    Unsigned(u64),
    Real(f64),
    Text(String),
    Bytes(#[serde(with = "hex")] Vec<u8>),
    Structure {
        encoding: String,
        #[serde(with = "hex")]
        body: Vec<u8>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// The number of the built-in type; 0 is no value.
    pub data_type: u8,
    pub array: bool,
    pub elements: Vec<Scalar>,
}

#[derive(Debug, Clone)]
pub struct Reference {
    pub reference_type: String,
    pub node: String,
    pub node_class: u32,
    pub browse_namespace: u16,
    pub browse_name: String,
    pub display_name: String,
    pub type_definition: String,
}

#[derive(Debug, Clone)]
pub struct DataValue {
    pub value: Variant,
    pub status: u32,
    pub status_name: String,
    pub time: Option<String>,
}

#[derive(Debug, Clone)]
pub struct History {
    pub values: Vec<DataValue>,
    pub complete: bool,
}

#[derive(Debug, Clone)]
pub struct Event {
    pub event_type: String,
    pub time: Option<String>,
    pub severity: u16,
    pub source: String,
    pub source_name: String,
    pub message: String,
}

#[derive(Debug, Clone)]
pub struct EventLog {
    pub since: String,
    pub events: Vec<Event>,
}

/// Takes each piece of a file in turn.
pub type Sink<'a> = &'a (dyn Fn(&[u8]) -> Result<(), super::Failure> + Send + Sync);

/// A write or a call as a driver proposes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Write { node: String, value: Variant },
    Call { object: String, method: String, arguments: Vec<Variant> },
}

/// A write or a call that the server declares, with the server's own names for its nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// The variable written, or the object called.
    pub node: String,
    /// The browse names from below `Objects` down to `node`.
    pub path: Vec<String>,
    /// None for a write.
    pub method: Option<Method>,
    pub values: Vec<Variant>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Method {
    pub node: String,
    pub name: String,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.join("/");
        let values = joined(&self.values);
        match &self.method {
            Some(method) => write!(f, "call {path}/{}({values})", method.name),
            None => write!(f, "write {path} = {values}"),
        }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.array, &self.elements[..]) {
            (false, []) => f.write_str("null"),
            (false, elements) => f.write_str(&joined(elements)),
            (true, elements) => write!(f, "[{}]", joined(elements)),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(value) => value.fmt(f),
            Self::Signed(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Real(value) => value.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Bytes(bytes) => write!(f, "<{} bytes>", bytes.len()),
            Self::Structure { body, .. } => write!(f, "<structure of {} bytes>", body.len()),
        }
    }
}

fn joined(items: &[impl fmt::Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
