//! Between the stack's types and the plain ones that drivers, rules and the ledger see.

use opcua::types::{
    self as ua, Argument, BuiltInDataEncoding, ByteStringBody, Context, DynEncodable, ExtensionObject, NodeId,
    ReferenceDescription, VariantScalarTypeId as Type,
};

use super::status::status_name;
use labgate_model::Failure;
use labgate_model::opcua::{DataValue, Reference, Scalar, Variant};
use labgate_model::text::excerpt;

const MAX_RANK: i32 = 32;

pub fn node_id(text: &str) -> Result<NodeId, Failure> {
    text.parse().map_err(|_| Failure::new(format!("`{}` is not a node id such as `ns=2;i=5001`", excerpt(text, 80))))
}

pub fn reference(reference: &ReferenceDescription) -> Reference {
    Reference {
        reference_type: reference.reference_type_id.to_string(),
        node: reference.node_id.node_id.to_string(),
        node_class: reference.node_class as u32,
        browse_namespace: reference.browse_name.namespace_index,
        browse_name: reference.browse_name.name.as_ref().to_owned(),
        display_name: reference.display_name.text.as_ref().to_owned(),
        type_definition: reference.type_definition.node_id.to_string(),
    }
}

pub fn data_value(value: &ua::DataValue, context: &Context) -> DataValue {
    let time = [value.source_timestamp, value.server_timestamp].into_iter().flatten().find(is_set);
    DataValue {
        value: value.value.as_ref().map(|value| from_wire(value, context)).unwrap_or_default(),
        status: value.status().bits(),
        status_name: status_name(value.status()),
        time: time.map(|time| time.to_rfc3339()),
    }
}

/// "No time" is the first instant of 1601, which node-opcua can round up by a millisecond.
pub fn is_set(time: &ua::DateTime) -> bool {
    *time >= ua::DateTime::ymd(1601, 1, 2)
}

pub fn from_wire(value: &ua::Variant, context: &Context) -> Variant {
    match (value, value.scalar_type_id()) {
        (ua::Variant::Array(array), _) => Variant {
            data_type: array.value_type as u8,
            array: true,
            elements: array.values.iter().map(|element| scalar(element, context)).collect(),
        },
        (_, Some(data_type)) => {
            Variant { data_type: data_type as u8, array: false, elements: vec![scalar(value, context)] }
        }
        (_, None) => Variant::default(),
    }
}

fn scalar(value: &ua::Variant, context: &Context) -> Scalar {
    use ua::Variant as V;
    match value {
        V::Boolean(value) => Scalar::Boolean(*value),
        V::SByte(value) => Scalar::Signed((*value).into()),
        V::Int16(value) => Scalar::Signed((*value).into()),
        V::Int32(value) => Scalar::Signed((*value).into()),
        V::Int64(value) => Scalar::Signed(*value),
        V::Byte(value) => Scalar::Unsigned((*value).into()),
        V::UInt16(value) => Scalar::Unsigned((*value).into()),
        V::UInt32(value) => Scalar::Unsigned((*value).into()),
        V::UInt64(value) => Scalar::Unsigned(*value),
        V::StatusCode(status) => Scalar::Unsigned(status.bits().into()),
        V::Float(value) => Scalar::Real((*value).into()),
        V::Double(value) => Scalar::Real(*value),
        V::String(text) => text.value().clone().map_or(Scalar::Null, Scalar::Text),
        V::LocalizedText(text) => text.text.value().clone().map_or(Scalar::Null, Scalar::Text),
        V::XmlElement(xml) => Scalar::Text(xml.to_string()),
        V::Guid(guid) => Scalar::Text(guid.to_string()),
        V::NodeId(node) => Scalar::Text(node.to_string()),
        V::ExpandedNodeId(node) => Scalar::Text(node.to_string()),
        V::QualifiedName(name) => Scalar::Text(format!("{}:{}", name.namespace_index, name.name.as_ref())),
        V::DateTime(time) if !is_set(time) => Scalar::Null,
        V::DateTime(time) => Scalar::Text(time.to_rfc3339()),
        V::ByteString(bytes) => bytes.value.as_ref().map_or(Scalar::Null, |bytes| Scalar::Bytes(bytes.to_vec())),
        V::ExtensionObject(object) => structure(object, context).unwrap_or(Scalar::Null),
        V::Variant(inner) => scalar(inner, context),
        V::DataValue(inner) => inner.value.as_ref().map_or(Scalar::Null, |inner| scalar(inner, context)),
        V::Empty | V::DiagnosticInfo(_) | V::Array(_) => Scalar::Null,
    }
}

/// The stack decodes the standard's own structures, so those are encoded again.
fn structure(object: &ExtensionObject, context: &Context) -> Option<Scalar> {
    let decoded = object.body.as_ref()?;
    if !matches!(decoded.override_encoding(), None | Some(BuiltInDataEncoding::Binary)) {
        return None;
    }
    let mut body = Vec::new();
    match object.inner_as::<Argument>() {
        // The stack reads an array argument that states no lengths, but will not write one. A length of 0 means any.
        Some(argument @ Argument { value_rank: rank @ 1..=MAX_RANK, array_dimensions: None, .. }) => {
            let array_dimensions = Some(vec![0; *rank as usize]);
            Argument { array_dimensions, ..argument.clone() }.encode_binary(&mut body, context).ok()?;
        }
        _ => decoded.encode_binary(&mut body, context).ok()?,
    }
    Some(Scalar::Structure { encoding: decoded.binary_type_id().node_id.to_string(), body })
}

/// The error completes a sentence about the value.
pub fn to_wire(value: &Variant) -> Result<ua::Variant, String> {
    if *value == Variant::default() {
        return Ok(ua::Variant::Empty);
    }
    let data_type = built_in(value).ok_or_else(|| format!("has the unknown type number {}", value.data_type))?;
    let convert = |element: &Scalar| match element {
        Scalar::Real(number) if !number.is_finite() => Err(format!("holds {number}, which is not a finite number")),
        _ => wire_element(data_type, element)
            .ok_or_else(|| format!("holds {}, which is not a valid {data_type}", excerpt(&element.to_string(), 80))),
    };
    match (value.array, &value.elements[..]) {
        (false, [only]) => convert(only),
        (false, elements) => Err(format!("is not an array, but has {} elements", elements.len())),
        (true, elements) => {
            let values = elements.iter().map(convert).collect::<Result<_, _>>()?;
            Ok(ua::Variant::Array(Box::new(ua::Array { value_type: data_type, values, dimensions: None })))
        }
    }
}

pub fn built_in(value: &Variant) -> Option<Type> {
    Type::try_from(u32::from(value.data_type)).ok()
}

fn wire_element(data_type: Type, element: &Scalar) -> Option<ua::Variant> {
    use ua::Variant as V;
    Some(match (data_type, element) {
        (Type::Boolean, Scalar::Boolean(value)) => V::Boolean(*value),
        (Type::SByte, Scalar::Signed(value)) => V::SByte((*value).try_into().ok()?),
        (Type::Int16, Scalar::Signed(value)) => V::Int16((*value).try_into().ok()?),
        (Type::Int32, Scalar::Signed(value)) => V::Int32((*value).try_into().ok()?),
        (Type::Int64, Scalar::Signed(value)) => V::Int64(*value),
        (Type::Byte, Scalar::Unsigned(value)) => V::Byte((*value).try_into().ok()?),
        (Type::UInt16, Scalar::Unsigned(value)) => V::UInt16((*value).try_into().ok()?),
        (Type::UInt32, Scalar::Unsigned(value)) => V::UInt32((*value).try_into().ok()?),
        (Type::UInt64, Scalar::Unsigned(value)) => V::UInt64(*value),
        (Type::StatusCode, Scalar::Unsigned(value)) => V::StatusCode(u32::try_from(*value).ok()?.into()),
        (Type::Float, Scalar::Real(value)) => V::Float(Some(*value as f32).filter(|value| value.is_finite())?),
        (Type::Double, Scalar::Real(value)) => V::Double(*value),
        (Type::String, Scalar::Text(text)) => V::String(text.as_str().into()),
        (Type::String, Scalar::Null) => V::String(ua::UAString::null()),
        (Type::LocalizedText, Scalar::Text(text)) => ua::LocalizedText::from(text.as_str()).into(),
        (Type::XmlElement, Scalar::Text(text)) => V::XmlElement(text.as_str().into()),
        (Type::Guid, Scalar::Text(text)) => text.parse::<ua::Guid>().ok()?.into(),
        (Type::NodeId, Scalar::Text(text)) => text.parse::<NodeId>().ok()?.into(),
        (Type::DateTime, Scalar::Text(text)) => ua::DateTime::parse_from_rfc3339(text).ok()?.into(),
        (Type::QualifiedName, Scalar::Text(text)) => {
            let (namespace, name) = text.split_once(':')?;
            ua::QualifiedName::new(namespace.parse().ok()?, name).into()
        }
        (Type::ByteString, Scalar::Bytes(bytes)) => V::ByteString(bytes.clone().into()),
        (Type::ExtensionObject, Scalar::Structure { encoding, body }) => {
            V::ExtensionObject(ExtensionObject::new(ByteStringBody::new(body.clone().into(), encoding.parse().ok()?)))
        }
        _ => return None,
    })
}
