//! Whether a value fits the data type and rank that the server declares for it.

use std::collections::BTreeSet;

use opcua::types::{AttributeId, DataTypeId, NodeId, ReferenceTypeId, VariantScalarTypeId as Type};

use super::convert;
use super::link::{Link, MAX_SUPERTYPES};
use super::request::{attribute, references};
use labgate_model::Failure;
use labgate_model::opcua::{Scalar, Variant};
use labgate_model::text::excerpt;

impl Link {
    /// `subject` names the argument or the variable in the error.
    pub(super) async fn check_value(
        &mut self,
        subject: &str,
        value: &Variant,
        data_type: &NodeId,
        rank: i32,
    ) -> Result<(), Failure> {
        let refuse = |why: String| Failure::new(format!("{subject} {why}"));
        convert::to_wire(value).map_err(refuse)?;
        // A server drops the connection over a longer one, and the outcome would be unknown.
        let (length, most) = (value.elements.len(), self.max_array_length);
        if length > most {
            return Err(refuse(format!("has {length} elements, but the server takes at most {most}. Send fewer")));
        }
        if !fits_rank(value.array, rank) {
            let shape = if value.array { "an array" } else { "a single value" };
            return Err(refuse(format!("is {shape}, but the server declares the value rank {rank}")));
        }

        let root = self.lineage(data_type).await?.last().and_then(root_type);
        let given = convert::built_in(value);
        if !root.is_some_and(|root| fits_type(given, root)) {
            let given = given.map_or("no type".to_owned(), |given| format!("the type {given}"));
            return Err(refuse(format!("has {given}, but the server declares {}", self.name_of(data_type).await?)));
        }

        let encodings: BTreeSet<_> = value
            .elements
            .iter()
            .filter_map(|element| if let Scalar::Structure { encoding, .. } = element { Some(encoding) } else { None })
            .collect();
        for encoding in encodings {
            if !self.encodes(&convert::node_id(encoding)?, data_type).await? {
                let (encoding, declared) = (excerpt(encoding, 80), self.name_of(data_type).await?);
                return Err(refuse(format!("has the encoding {encoding}, which is not one of {declared}")));
            }
        }
        Ok(())
    }

    async fn lineage(&mut self, data_type: &NodeId) -> Result<Vec<NodeId>, Failure> {
        if let Some(known) = self.lineages.get(data_type) {
            return Ok(known.clone());
        }
        let mut lineage = vec![data_type.clone()];
        while let Some(last) = lineage.last().filter(|last| root_type(last).is_none())
            && lineage.len() <= MAX_SUPERTYPES
            && let Some(parent) = self.browse_one(references(last, ReferenceTypeId::HasSubtype, false)).await?.pop()
        {
            lineage.push(parent.node_id.node_id);
        }
        self.lineages.insert(data_type.clone(), lineage.clone());
        Ok(lineage)
    }

    /// Whether the encoding belongs to the data type or to a subtype. True if the server links neither to anything.
    async fn encodes(&mut self, encoding: &NodeId, data_type: &NodeId) -> Result<bool, Failure> {
        if root_type(data_type).is_some() {
            return Ok(true);
        }
        let declared = self.browse_one(references(data_type, ReferenceTypeId::HasEncoding, true)).await?;
        if declared.iter().any(|reference| reference.node_id.node_id == *encoding) {
            return Ok(true);
        }
        match self.browse_one(references(encoding, ReferenceTypeId::HasEncoding, false)).await?.pop() {
            Some(owner) => Ok(self.lineage(&owner.node_id.node_id).await?.contains(data_type)),
            None => Ok(declared.is_empty()),
        }
    }

    /// The browse name for a message, or else the node id.
    pub(super) async fn name_of(&mut self, node: &NodeId) -> Result<String, Failure> {
        Ok(excerpt(&self.browse_name(node).await?.unwrap_or_else(|| node.to_string()), 80))
    }

    pub(super) async fn browse_name(&mut self, node: &NodeId) -> Result<Option<String>, Failure> {
        Ok(match self.read_values([attribute(node, AttributeId::BrowseName)]).await? {
            [opcua::types::Variant::QualifiedName(name)] => Some(name.name.as_ref().to_owned()),
            _ => None,
        })
    }
}

/// The built-in types and the abstract ones above them, which alone say how a value is encoded.
fn root_type(data_type: &NodeId) -> Option<DataTypeId> {
    data_type.as_data_type_id().ok().filter(|id| *id as u32 <= DataTypeId::Enumeration as u32)
}

fn fits_type(given: Option<Type>, declared: DataTypeId) -> bool {
    let Some(given) = given else { return declared == DataTypeId::BaseDataType };
    match declared {
        DataTypeId::BaseDataType => true,
        DataTypeId::Number => given.is_numeric(),
        DataTypeId::Integer => matches!(given, Type::SByte | Type::Int16 | Type::Int32 | Type::Int64),
        DataTypeId::UInteger => matches!(given, Type::Byte | Type::UInt16 | Type::UInt32 | Type::UInt64),
        DataTypeId::Enumeration => given == Type::Int32,
        _ => given as u32 == declared as u32,
    }
}

/// The ranks of OPC 10000-3: -3 is a scalar or one dimension, -2 anything, -1 a scalar, 0 any number of dimensions.
fn fits_rank(array: bool, rank: i32) -> bool {
    match rank {
        -3 | -2 => true,
        -1 => !array,
        0 | 1 => array,
        _ => false,
    }
}
