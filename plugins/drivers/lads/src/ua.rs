//! Batched browsing and reading, and the values that come back.

use std::collections::{BTreeMap, BTreeSet};

use labgate_sdk::driver::{Link, Result};
use labgate_sdk::opcua::{self, DataValue, Reference};
use labgate_sdk::{NodeId, OpcuaValue, Quality, Scalar, Structure};

pub const HAS_ENCODING: &str = "i=38";
pub const HAS_SUBTYPE: &str = "i=45";
const HIERARCHICAL: &str = "i=33";
/// HasEventSource and HasNotifier: hierarchical, but they only route events.
const EVENT_ROUTES: [&str; 2] = ["i=36", "i=48"];

pub const OBJECT: u32 = 1;
pub const VARIABLE: u32 = 2;
pub const METHOD: u32 = 4;

const VALUE: u32 = 13;
const USER_ACCESS_LEVEL: u32 = 18;
const EXECUTABLE: u32 = 21;
const USER_EXECUTABLE: u32 = 22;

/// The bit of an access level that allows writing the current value.
const CURRENT_WRITE: u64 = 2;

const STRING: u8 = 12;
const EXTENSION_OBJECT: u8 = 22;

/// The children of the nodes that have been browsed, once each and in browse-name order.
#[derive(Default)]
pub struct Tree(BTreeMap<NodeId, Vec<Reference>>);

impl Tree {
    /// A tree of one level.
    pub fn of<'a>(link: &Link, parents: impl IntoIterator<Item = &'a NodeId>) -> Result<Self> {
        let mut tree = Self::default();
        tree.browse(link, parents.into_iter().cloned().collect())?;
        Ok(tree)
    }

    /// Adds the children of these nodes, with one request.
    pub fn browse(&mut self, link: &Link, parents: BTreeSet<NodeId>) -> Result<()> {
        let parents: Vec<_> = parents.into_iter().filter(|node| !self.0.contains_key(node)).collect();
        let found = opcua::browse(link, &parents, HIERARCHICAL, true)?;
        for (parent, mut children) in parents.into_iter().zip(found) {
            children.retain(|child| !EVENT_ROUTES.contains(&child.reference_type.as_str()));
            children.sort_by(|a, b| (&a.browse_name, &a.node).cmp(&(&b.browse_name, &b.node)));
            children.dedup_by(|a, b| a.node == b.node);
            self.0.insert(parent, children);
        }
        Ok(())
    }

    pub fn children(&self, parent: &str) -> &[Reference] {
        self.0.get(parent).map_or(&[], Vec::as_slice)
    }

    pub fn of_class(&self, parent: &str, class: u32) -> impl Iterator<Item = &Reference> + use<'_> {
        self.children(parent).iter().filter(move |child| child.node_class == class)
    }

    /// The node at a path of browse names, such as `CurrentState/Id`.
    pub fn find(&self, start: &str, path: &str) -> Option<NodeId> {
        let step = |parent, name| self.children(parent).iter().find(|child| child.browse_name == name);
        path.split('/').try_fold(start, |parent, name| Some(step(parent, name)?.node.as_str())).map(str::to_owned)
    }
}

/// The objects in a set such as ResultSet, and a tree of their children.
pub fn members(link: &Link, set: &Option<NodeId>) -> Result<(Vec<Reference>, Tree)> {
    let members = objects_in(link, set)?;
    let tree = Tree::of(link, members.iter().map(|member| &member.node))?;
    Ok((members, tree))
}

pub fn objects_in(link: &Link, set: &Option<NodeId>) -> Result<Vec<Reference>> {
    let Some(set) = set else { return Ok(Vec::new()) };
    Ok(Tree::of(link, [set])?.of_class(set, OBJECT).cloned().collect())
}

/// The values of some variables, from one read. Nodes are optional throughout, as they are in the model.
pub struct Values(BTreeMap<NodeId, DataValue>);

impl Values {
    pub fn read<'a>(link: &Link, nodes: impl IntoIterator<Item = &'a Option<NodeId>>) -> Result<Self> {
        let nodes: BTreeSet<_> = nodes.into_iter().flatten().collect();
        let wanted: Vec<_> = nodes.into_iter().map(|node| (node.clone(), VALUE)).collect();
        let values = opcua::read(link, &wanted)?;
        Ok(Self(wanted.into_iter().map(|(node, _)| node).zip(values).collect()))
    }

    pub fn get(&self, node: &Option<NodeId>) -> Option<&DataValue> {
        self.0.get(node.as_ref()?)
    }

    pub fn quality(&self, node: &Option<NodeId>) -> Quality {
        self.get(node).map_or(Quality::Bad, |value| stated_quality(value.status))
    }

    /// None if the node is missing or its value is bad.
    pub fn elements(&self, node: &Option<NodeId>) -> Option<&[Scalar]> {
        self.get(node).filter(|_| self.quality(node) != Quality::Bad).map(|value| &value.value.elements[..])
    }

    /// None also for empty text, which servers use for "not set".
    pub fn text(&self, node: &Option<NodeId>) -> Option<&str> {
        text_of(self.elements(node)?.first()?)
    }

    /// The body of a structure. Servers use a null one for "not set".
    pub fn body(&self, node: &Option<NodeId>) -> Option<&[u8]> {
        body_of(self.elements(node)?.first()?)
    }
}

fn stated_quality(status: u32) -> Quality {
    match status >> 30 {
        0 => Quality::Good,
        1 => Quality::Uncertain,
        _ => Quality::Bad,
    }
}

/// Servers store NaN and call it good.
pub fn true_quality(data: &DataValue) -> Quality {
    match data.value.elements[..] {
        [Scalar::Real(number)] if !number.is_finite() => Quality::Bad,
        _ => stated_quality(data.status),
    }
}

pub fn text_of(scalar: &Scalar) -> Option<&str> {
    match scalar {
        Scalar::Text(text) if !text.is_empty() => Some(text),
        _ => None,
    }
}

pub fn body_of(scalar: &Scalar) -> Option<&[u8]> {
    if let Scalar::Structure(structure) = scalar { Some(&structure.body) } else { None }
}

/// For each method, whether this user can call it now.
pub fn executable<'a>(link: &Link, methods: impl IntoIterator<Item = &'a NodeId>) -> Result<Vec<bool>> {
    let attributes = |node: &NodeId| [(node.clone(), EXECUTABLE), (node.clone(), USER_EXECUTABLE)];
    let values = opcua::read(link, &methods.into_iter().flat_map(attributes).collect::<Vec<_>>())?;
    Ok(values.chunks(2).map(|both| both.iter().all(|one| one.value.elements == [Scalar::Boolean(true)])).collect())
}

pub fn is_writable(link: &Link, variable: &Option<NodeId>) -> Result<bool> {
    let Some(variable) = variable else { return Ok(false) };
    let levels = opcua::read(link, &[(variable.clone(), USER_ACCESS_LEVEL)])?;
    Ok(levels
        .iter()
        .any(|level| matches!(level.value.elements[..], [Scalar::Unsigned(bits)] if bits & CURRENT_WRITE != 0)))
}

pub fn string(text: &str) -> OpcuaValue {
    OpcuaValue { data_type: STRING, array: false, elements: vec![Scalar::Text(text.into())] }
}

pub fn structures(elements: impl IntoIterator<Item = Structure>) -> OpcuaValue {
    let elements = elements.into_iter().map(Scalar::Structure).collect();
    OpcuaValue { data_type: EXTENSION_OBJECT, array: true, elements }
}
