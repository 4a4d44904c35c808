//! Turns a driver's request into an operation, if the server declares it. The names are the server's, not the driver's.

use std::collections::HashSet;

use opcua::types::{self as ua, Argument, AttributeId, NodeClass, NodeId, ObjectId, ReferenceTypeId};

use super::convert;
use super::link::Link;
use super::request::{attribute, references};
use labgate_model::Failure;
use labgate_model::opcua::{Method, Operation, Request, Variant};
use labgate_model::text::excerpt;

const MAX_DEPTH: usize = 32;
/// The bit of AccessLevel that allows writing the current value.
const CURRENT_WRITE: u8 = 2;

impl Link {
    /// Refuses what the server does not declare, or does not let this user do. Sends no change.
    pub async fn resolve(&mut self, request: &Request) -> Result<Operation, Failure> {
        let (Request::Write { node, .. } | Request::Call { object: node, .. }) = request;
        let node = convert::node_id(node)?;
        let path = self.path_of(&node).await?;
        let place = excerpt(&path.join("/"), 300);
        let (method, values) = match request {
            Request::Write { value, .. } => {
                let checked = self.check_write(&node, value).await;
                checked.map_err(|failure| failure.about(&format!("cannot write {place}")))?;
                (None, vec![value.clone()])
            }
            Request::Call { method, arguments, .. } => {
                let checked = self.check_call(&node, &convert::node_id(method)?, arguments).await;
                let method = checked.map_err(|failure| failure.about(&format!("cannot call a method of {place}")))?;
                (Some(method), arguments.clone())
            }
        };
        Ok(Operation { node: node.to_string(), path, method, values })
    }

    async fn check_write(&mut self, node: &NodeId, value: &Variant) -> Result<(), Failure> {
        let wanted =
            [AttributeId::AccessLevel, AttributeId::UserAccessLevel, AttributeId::DataType, AttributeId::ValueRank];
        let [ua::Variant::Byte(access), ua::Variant::Byte(user_access), ua::Variant::NodeId(data_type), rank] =
            self.read_values(wanted.map(|id| attribute(node, id))).await?
        else {
            return Err(Failure::new("the server does not declare it as a variable"));
        };
        if access & CURRENT_WRITE == 0 {
            return Err(Failure::new("the server declares it as read-only"));
        }
        if user_access & CURRENT_WRITE == 0 {
            return Err(Failure::new("this user may not write it. Log in as one who may"));
        }
        self.check_value("the value", value, &data_type, rank.try_cast_to().unwrap_or(-1)).await
    }

    async fn check_call(&mut self, object: &NodeId, method: &NodeId, arguments: &[Variant]) -> Result<Method, Failure> {
        let components = self.browse_one(references(object, ReferenceTypeId::HasComponent, true)).await?;
        let name = components
            .iter()
            .find(|component| component.node_class == NodeClass::Method && component.node_id.node_id == *method)
            .map(|component| component.browse_name.name.as_ref().to_owned())
            .ok_or_else(|| Failure::new(format!("it has no method {}", excerpt(&method.to_string(), 80))))?;
        let shown = excerpt(&name, 80);

        let wanted = [AttributeId::Executable, AttributeId::UserExecutable];
        let [executable, user_executable] = self.read_values(wanted.map(|id| attribute(method, id))).await?;
        if executable != ua::Variant::Boolean(true) {
            return Err(Failure::new(format!("`{shown}` is declared, but is not executable now")));
        }
        if user_executable != ua::Variant::Boolean(true) {
            return Err(Failure::new(format!("this user may not call `{shown}`. Log in as one who may")));
        }

        let declared = self.input_arguments(method).await?;
        if declared.len() != arguments.len() {
            let names: Vec<_> = declared.iter().map(|argument| argument.name.as_ref()).collect();
            return Err(Failure::new(format!(
                "the server declares `{shown}({})`, but {} arguments were given",
                excerpt(&names.join(", "), 300),
                arguments.len()
            )));
        }
        for (argument, value) in declared.iter().zip(arguments) {
            let subject = format!("the argument `{}` of `{shown}`", excerpt(argument.name.as_ref(), 80));
            self.check_value(&subject, value, &argument.data_type, argument.value_rank).await?;
        }
        Ok(Method { node: method.to_string(), name })
    }

    async fn input_arguments(&mut self, method: &NodeId) -> Result<Vec<Argument>, Failure> {
        let properties = self.browse_one(references(method, ReferenceTypeId::HasProperty, true)).await?;
        let Some(property) = properties.iter().find(|property| property.browse_name == "InputArguments".into()) else {
            return Ok(Vec::new());
        };
        let [value] = self.read_values([attribute(&property.node_id.node_id, AttributeId::Value)]).await?;
        let elements = match value {
            ua::Variant::Array(array) => array.values,
            single => vec![single],
        };
        // Some servers say "no arguments" with one null structure.
        Ok(elements
            .iter()
            .filter_map(|element| match element {
                ua::Variant::ExtensionObject(object) => object.inner_as::<Argument>().cloned(),
                _ => None,
            })
            .collect())
    }

    /// The browse names from below `Objects` down to the node. Of several paths, the shortest through its owners.
    async fn path_of(&mut self, node: &NodeId) -> Result<Vec<String>, Failure> {
        let shown = excerpt(&node.to_string(), 80);
        let name = self.browse_name(node).await?;
        let name = name.ok_or_else(|| Failure::new(format!("the server has no node {shown}. Call the tool again")))?;
        let mut seen = HashSet::from([node.clone()]);
        let mut level = vec![(node.clone(), vec![name])];
        for _ in 0..MAX_DEPTH {
            let kinds = [ReferenceTypeId::Aggregates, ReferenceTypeId::HierarchicalReferences];
            let wanted: Vec<_> =
                level.iter().flat_map(|(node, _)| kinds.map(|kind| references(node, kind, false))).collect();
            let found = self.browse_nodes(&wanted).await?;
            let mut above = Vec::new();
            for ((_, path), [owners, others]) in level.iter().zip(found.as_chunks().0) {
                for parent in if owners.is_empty() { others } else { owners } {
                    let id = &parent.node_id.node_id;
                    if *id == ObjectId::ObjectsFolder {
                        return Ok(path.clone());
                    }
                    if seen.insert(id.clone()) {
                        above.push((id.clone(), [&[parent.browse_name.name.as_ref().to_owned()], &path[..]].concat()));
                    }
                }
            }
            // The order of references is arbitrary, and the same step must read the same each time.
            above.sort_by(|(_, a), (_, b)| a.cmp(b));
            level = above;
        }
        Err(Failure::new(format!("the server does not place {shown} under Objects, so it is no part of an instrument")))
    }
}
