//! The usual parts of a request to read or to browse.

use opcua::types::{AttributeId, BrowseDescription, BrowseDirection, BrowseResultMask, NodeId, ReadValueId};

pub(super) fn attribute(node: &NodeId, attribute: AttributeId) -> ReadValueId {
    ReadValueId { attribute_id: attribute as u32, ..node.clone().into() }
}

pub(super) fn references(node: &NodeId, reference_type: impl Into<NodeId>, forward: bool) -> BrowseDescription {
    BrowseDescription {
        node_id: node.clone(),
        browse_direction: if forward { BrowseDirection::Forward } else { BrowseDirection::Inverse },
        reference_type_id: reference_type.into(),
        include_subtypes: true,
        node_class_mask: 0,
        result_mask: BrowseResultMask::All as u32,
    }
}
