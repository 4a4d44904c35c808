//! Values from an agent, in the data types that a server declares.

use std::collections::BTreeMap;

use labgate_sdk::driver::{Link, Result};
use labgate_sdk::{NodeId, OpcuaValue, Scalar, opcua};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ua::HAS_SUBTYPE;

/// The built-in data types and the abstract ones above them, by their numbers in namespace 0.
const NAMES: &str = "unknown Boolean SByte Byte Int16 UInt16 Int32 UInt32 Int64 UInt64 Float Double String DateTime Guid \
    ByteString XmlElement NodeId ExpandedNodeId StatusCode QualifiedName LocalizedText Structure DataValue \
    BaseDataType DiagnosticInfo Number Integer UInteger Enumeration";
/// Ends the walk up a type hierarchy that has a cycle.
const MAX_SUPERTYPES: usize = 16;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Given {
    Boolean(bool),
    Number(serde_json::Number),
    Text(String),
}

impl Given {
    /// Some clients send every argument as text.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Boolean(_) => None,
            Self::Number(number) => number.as_f64(),
            Self::Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
        }
    }

    fn whole(&self) -> Option<i128> {
        let exact = match self {
            Self::Boolean(_) => None,
            Self::Number(number) => number.as_i128(),
            Self::Text(text) => text.parse().ok(),
        };
        exact.or_else(|| self.number().filter(|it| it.fract() == 0.0 && it.abs() < 9e15).map(|it| it as i128))
    }

    fn boolean(&self) -> Option<bool> {
        match self {
            Self::Boolean(value) => Some(*value),
            Self::Number(_) => None,
            Self::Text(text) => text.to_ascii_lowercase().parse().ok(),
        }
    }

    pub fn shown(&self) -> String {
        format!("{:.80}", serde_json::json!(self).to_string())
    }
}

/// The number of a built-in or abstract data type; 0 if it is not known.
#[derive(Clone, Copy, PartialEq, Default)]
pub struct Type(pub u8);

impl Type {
    pub const BOOLEAN: Self = Self(1);
    pub const DOUBLE: Self = Self(11);
    pub const STRUCTURE: Self = Self(22);

    /// Follows each data type up to the one that says how its values are encoded.
    pub fn of_each(link: &Link, declared: impl IntoIterator<Item = NodeId>) -> Result<BTreeMap<NodeId, Self>> {
        let root = |node: &str| node.strip_prefix("i=")?.parse().ok().filter(|number| *number <= 29).map(Self);
        let mut ancestors: BTreeMap<_, _> = declared.into_iter().map(|node| (node.clone(), node)).collect();
        for _ in 0..MAX_SUPERTYPES {
            let open: Vec<_> = ancestors.values_mut().filter(|node| root(node).is_none()).collect();
            if open.is_empty() {
                break;
            }
            let nodes: Vec<_> = open.iter().map(|node| (**node).clone()).collect();
            for (node, mut parents) in open.into_iter().zip(opcua::browse(link, &nodes, HAS_SUBTYPE, false)?) {
                *node = parents.pop().map_or_else(|| "i=0".into(), |parent| parent.node);
            }
        }
        Ok(ancestors.into_iter().map(|(node, ancestor)| (node, root(&ancestor).unwrap_or_default())).collect())
    }

    pub fn name(self) -> &'static str {
        NAMES.split(' ').nth(self.0.into()).unwrap_or("unknown")
    }

    pub fn is_abstract(self) -> bool {
        matches!(self.0, 24 | 26..=28)
    }

    pub fn is_real(self) -> bool {
        matches!(self.0, 10 | 11)
    }

    /// The built-in type in which such a value is sent.
    fn concrete(self, sample: Option<&Given>) -> Self {
        Self(match (self.0, sample) {
            (24, Some(Given::Boolean(_))) => 1,
            (24, Some(Given::Text(_))) => 12,
            (24 | 26, _) => 11,
            (27, _) => 8,
            (28, _) => 9,
            (29, _) => 6,
            (number, _) => number,
        })
    }

    /// The error completes a sentence about whatever takes the value.
    pub fn one(self, given: &Given) -> Result<OpcuaValue, String> {
        Ok(OpcuaValue { array: false, ..self.many(std::slice::from_ref(given))? })
    }

    pub fn many(self, given: &[Given]) -> Result<OpcuaValue, String> {
        let concrete = self.concrete(given.first());
        let elements = given.iter().map(|each| concrete.scalar(each)).collect::<Result<_, _>>()?;
        Ok(OpcuaValue { data_type: concrete.0, array: true, elements })
    }

    fn scalar(self, given: &Given) -> Result<Scalar, String> {
        let (scalar, wanted) = match self.0 {
            1 => (given.boolean().map(Scalar::Boolean), "true or false".into()),
            2..=9 => {
                let (bits, is_signed) = (8 << (self.0 / 2 - 1), self.0.is_multiple_of(2));
                let min: i128 = if is_signed { -(1 << (bits - 1)) } else { 0 };
                let max = min + (1 << bits) - 1;
                let whole = given.whole().filter(|whole| (min..=max).contains(whole));
                let scalar = |it| if is_signed { Scalar::Signed(it as i64) } else { Scalar::Unsigned(it as u64) };
                (whole.map(scalar), format!("a whole number from {min} to {max}"))
            }
            10 | 11 => {
                let fits = |number: &f64| self == Self::DOUBLE || (*number as f32).is_finite();
                (given.number().filter(fits).map(Scalar::Real), "a finite number".into())
            }
            // The host checks the spelling of times, ids and names.
            12..=14 | 16 | 17 | 20 | 21 => {
                (if let Given::Text(text) = given { Some(Scalar::Text(text.clone())) } else { None }, "text".into())
            }
            _ => return Err(format!("has the type {}, which labgate cannot send", self.name())),
        };
        scalar.ok_or_else(|| format!("takes {wanted} ({}), not {}", self.name(), given.shown()))
    }
}
