//! Adds instances to an address space. A node's id is its path from the device down.

use opcua::server::address_space::{AddressSpace, MethodBuilder, NodeType, VariableBuilder};
use opcua::types::{
    Argument, DataTypeId, DataValue, Identifier, NodeId, QualifiedName, ReferenceTypeId, VariableTypeId, Variant,
};

use super::lads::{self, VENDOR};

/// A browse name: namespace and text.
pub type Name<'a> = (u16, &'a str);

pub fn node(path: &str) -> NodeId {
    NodeId::new(VENDOR, path.to_owned())
}

/// The path of an instance; any other id as text.
pub fn path(id: &NodeId) -> String {
    match &id.identifier {
        Identifier::String(path) if id.namespace == VENDOR => path.to_string(),
        _ => id.to_string(),
    }
}

pub struct Tree<'a> {
    pub space: &'a mut AddressSpace,
    /// The values set so far, for subscribers.
    pub changed: Vec<(NodeId, DataValue)>,
}

impl<'a> Tree<'a> {
    pub fn new(space: &'a mut AddressSpace) -> Self {
        Self { space, changed: Vec::new() }
    }

    pub fn object(&mut self, parent: &str, name: Name, of_type: impl Into<NodeId>) -> String {
        self.object_by(ReferenceTypeId::HasComponent, parent, name, of_type)
    }

    pub fn object_by(
        &mut self,
        reference: ReferenceTypeId,
        parent: &str,
        (namespace, name): Name,
        of_type: impl Into<NodeId>,
    ) -> String {
        let path = format!("{parent}/{name}");
        lads::object(node(&path), (namespace, name), of_type).insert(self.space);
        self.space.insert_reference(&node(parent), &node(&path), reference);
        path
    }

    /// Adds a variable, after `finish` has given it a value and whatever else it needs.
    pub fn variable(
        &mut self,
        parent: &str,
        (namespace, name): Name,
        of_type: VariableTypeId,
        finish: impl FnOnce(VariableBuilder) -> VariableBuilder,
    ) -> String {
        let path = format!("{parent}/{name}");
        let variable = VariableBuilder::new(&node(&path), QualifiedName::new(namespace, name), name);
        let variable = match of_type {
            VariableTypeId::PropertyType => variable.property_of(node(parent)),
            _ => variable.component_of(node(parent)),
        };
        finish(variable.has_type_definition(of_type)).insert(self.space);
        path
    }

    pub fn property(&mut self, parent: &str, name: Name, data_type: impl Into<NodeId>, value: impl Into<Variant>) {
        let value = value.into();
        let rank = if value.is_array() { 1 } else { -1 };
        self.variable(parent, name, VariableTypeId::PropertyType, |it| {
            it.data_type(data_type).value_rank(rank).value(value)
        });
    }

    pub fn text(&mut self, parent: &str, name: Name, value: &str) {
        self.property(parent, name, DataTypeId::String, value);
    }

    pub fn method(&mut self, parent: &str, name: Name, executable: bool, inputs: &[Argument], outputs: &[Argument]) {
        let (namespace, name) = name;
        let path = format!("{parent}/{name}");
        MethodBuilder::new(&node(&path), QualifiedName::new(namespace, name), name)
            .component_of(node(parent))
            .executable(executable)
            .user_executable(executable)
            .insert(self.space);
        for (name, arguments) in [("InputArguments", inputs), ("OutputArguments", outputs)] {
            if !arguments.is_empty() {
                self.property(&path, (0, name), DataTypeId::Argument, arguments.to_vec());
            }
        }
    }

    pub fn set(&mut self, path: &str, value: impl Into<Variant>) {
        self.set_data(path, DataValue::new_now(value));
    }

    pub fn set_data(&mut self, path: &str, value: DataValue) {
        let id = node(path);
        if let Some(NodeType::Variable(variable)) = self.space.find_mut(&id) {
            variable.set_data_value(value.clone());
            self.changed.push((id, value));
        }
    }
}
