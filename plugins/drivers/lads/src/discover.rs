//! Finds the devices, units and functions of a server, with one browse for each level.

use std::collections::{BTreeMap, BTreeSet};

use labgate_sdk::NodeId;
use labgate_sdk::driver::{Failure, Link, Result};
use labgate_sdk::opcua::{self, Reference};

use crate::explain::START_WITH_TARGET;
use crate::model::{Device, Facet, Function, Kind, Lock, Machine, Method, Model, Names, Namespace, Unit, Variable};
use crate::ua::{HAS_SUBTYPE, METHOD, OBJECT, Tree, VARIABLE};

const DI: &str = "http://opcfoundation.org/UA/DI/";
const LADS: &str = "http://opcfoundation.org/UA/LADS/";
const DEVICE_SET: u32 = 5001;
/// Far deeper than real models go. It ends a walk around a cycle.
const MAX_DEPTH: usize = 24;

/// What a node is to the walk, which follows only what the model needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    /// DeviceSet, a FunctionalUnitSet, a FunctionSet or a ControllerModeSet.
    Set,
    /// A device, a unit, a function or a mode.
    Member,
    TargetValueSet,
    Machine,
    /// Only its own children matter.
    Last,
}

impl Part {
    fn of_child(self, child: &Reference) -> Option<Self> {
        match (self, child.browse_name.as_str()) {
            (Self::Set, _) if child.node_class == OBJECT => Some(Self::Member),
            (Self::Member, "FunctionalUnitSet" | "FunctionSet" | "ControllerModeSet") => Some(Self::Set),
            (Self::Member, "TargetValueSet") => Some(Self::TargetValueSet),
            (Self::TargetValueSet, _) if is_part(child) => Some(Self::Last),
            (Self::Member, "DeviceState" | "FunctionalUnitState" | "ControlFunctionState" | "CoverState")
            | (Self::Machine, "RunningStateMachine") => Some(Self::Machine),
            // Never `Operational`: on real servers it holds twins of these variables that are connected to nothing.
            (Self::Member, "Identification" | "ProgramManager" | "SensorValue" | "CurrentValue" | "TargetValue")
            | (Self::Member, "MethodSet" | "CurrentMode" | "Lock")
            | (Self::Machine, "CurrentState") => Some(Self::Last),
            _ => None,
        }
    }
}

fn is_part(child: &Reference) -> bool {
    child.node_class == VARIABLE && child.browse_name != "NodeVersion"
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Device,
    Unit,
    Function(Kind),
    Mode,
}

impl Class {
    /// By the numbers of the LADS NodeSet. Listing the subtypes saves asking the server about them.
    fn of(lads_type: u32) -> Option<Self> {
        Some(match lads_type {
            1002 => Self::Device,
            1003 => Self::Unit,
            1004 => Self::Function(Kind::Other),
            1005 | 1000 | 1012 | 1015 | 1016 | 1031 | 1037 | 1046 | 1051 => Self::Function(Kind::Sensor),
            1007 | 1009 | 1013 | 1014 | 1017 | 1029 | 1042 | 1045 | 1047 | 1052 => Self::Function(Kind::Controller),
            1011 => Self::Function(Kind::Cover),
            1048 => Self::Mode,
            _ => return None,
        })
    }
}

pub fn discover(link: &Link) -> Result<Model> {
    let namespaces = opcua::namespaces(link)?;
    let namespace = |uri: &str| {
        namespaces.iter().position(|known| known == uri).map(Namespace).ok_or_else(|| {
            Failure::new(format!("this OPC UA server is not a LADS server: it lacks {uri}. Check the address"))
        })
    };
    let (lads, device_set) = (namespace(LADS)?, namespace(DI)?.node(DEVICE_SET));
    let (tree, types) = walk(link, &device_set)?;
    let found = Found { tree, classes: classify(link, lads, types)? };
    let devices: Vec<_> = found.members(Some(device_set), Class::Device).map(|device| found.device(device)).collect();
    if devices.is_empty() {
        return Err(Failure::new(
            "the server has no LADS device in its DeviceSet. Wait until it has started, or check this user's rights",
        ));
    }
    Ok(Model { lads, devices })
}

/// Also gives the types of the members.
fn walk(link: &Link, device_set: &NodeId) -> Result<(Tree, BTreeSet<NodeId>)> {
    let (mut tree, mut types) = (Tree::default(), BTreeSet::new());
    let mut level = BTreeSet::from([(device_set.clone(), Part::Set)]);
    for _ in 0..MAX_DEPTH {
        tree.browse(link, level.iter().map(|(node, _)| node.clone()).collect())?;
        let mut next = BTreeSet::new();
        for (node, part) in &level {
            for (child, part) in tree.children(node).iter().filter_map(|child| Some((child, part.of_child(child)?))) {
                if part == Part::Member {
                    types.insert(child.type_definition.clone());
                }
                next.insert((child.node.clone(), part));
            }
        }
        if next.is_empty() {
            return Ok((tree, types));
        }
        level = next;
    }
    Err(Failure::new("the server's functions are nested without end. Report this to its vendor"))
}

/// Follows vendors' types up to the LADS type that each derives from.
fn classify(link: &Link, lads: Namespace, types: BTreeSet<NodeId>) -> Result<BTreeMap<NodeId, Class>> {
    let mut classes = BTreeMap::new();
    let mut open: Vec<_> = types.into_iter().map(|own| (own.clone(), own)).collect();
    for _ in 0..MAX_DEPTH {
        open.retain(|(own, ancestor)| {
            let class = lads.number(ancestor).and_then(Class::of);
            classes.extend(class.map(|class| (own.clone(), class)));
            // No type in namespace 0 derives from a LADS type.
            class.is_none() && ancestor.starts_with("ns=")
        });
        if open.is_empty() {
            break;
        }
        let (own, ancestors): (Vec<_>, Vec<_>) = open.into_iter().unzip();
        let parents = opcua::browse(link, &ancestors, HAS_SUBTYPE, false)?;
        open = own.into_iter().zip(parents).filter_map(|(own, mut parents)| Some((own, parents.pop()?.node))).collect();
    }
    Ok(classes)
}

struct Found {
    tree: Tree,
    classes: BTreeMap<NodeId, Class>,
}

impl Found {
    fn classified(&self, set: Option<NodeId>) -> impl Iterator<Item = (&Reference, Class)> {
        let members = self.tree.of_class(&set.unwrap_or_default(), OBJECT);
        members.filter_map(|member| Some((member, *self.classes.get(&member.type_definition)?)))
    }

    fn members(&self, set: Option<NodeId>, wanted: Class) -> impl Iterator<Item = &Reference> {
        self.classified(set).filter(move |(_, class)| *class == wanted).map(|(member, _)| member)
    }

    fn device(&self, device: &Reference) -> Device {
        let find = |path: &str| self.tree.find(&device.node, path);
        let nameplate = |name| [find(name), find(&format!("Identification/{name}"))];
        let units = self.members(find("FunctionalUnitSet"), Class::Unit);
        Device {
            names: names(device, "", ""),
            machine: self.machine(find("DeviceState")),
            methods: self.other_methods(device),
            lock: self.lock(device),
            manufacturer: nameplate("Manufacturer"),
            model: nameplate("Model"),
            serial_number: nameplate("SerialNumber"),
            software_revision: nameplate("SoftwareRevision"),
            units: units.map(|unit| self.unit(unit, &device.browse_name)).collect(),
        }
    }

    fn unit(&self, unit: &Reference, device: &str) -> Unit {
        let find = |path| self.tree.find(&unit.node, path);
        let unit_names = names(unit, &format!("{device}/"), "");
        let mut functions = Vec::new();
        let mut facets = Vec::new();
        let mut owners = vec![(unit, String::new())];
        while !owners.is_empty() {
            for (owner, path) in std::mem::take(&mut owners) {
                for (member, class) in self.classified(self.tree.find(&owner.node, "FunctionSet")) {
                    let Class::Function(kind) = class else { continue };
                    let names = names(member, &format!("{}/", unit_names.channel), &path);
                    owners.push((member, format!("{}/", names.browse)));
                    facets.extend(self.facets(member, &names, &unit_names));
                    functions.push(self.function(member, names, kind));
                }
            }
        }
        functions.append(&mut facets);
        Unit {
            names: unit_names,
            machine: self.machine(find("FunctionalUnitState")),
            methods: self.other_methods(unit),
            lock: self.lock(unit),
            functions,
            property_set: find("SupportedPropertiesSet"),
            template_set: find("ProgramManager/ProgramTemplateSet"),
            result_set: find("ProgramManager/ResultSet"),
            active_program: find("ProgramManager/ActiveProgram"),
        }
    }

    fn function(&self, function: &Reference, names: Names, kind: Kind) -> Function {
        let find = |name| self.tree.find(&function.node, name);
        Function {
            names,
            kind,
            machine: self.machine(find("ControlFunctionState").or_else(|| find("CoverState"))),
            methods: self.other_methods(function),
            value: self.variable(find("SensorValue").or_else(|| find("CurrentValue"))),
            target: self.variable(find("TargetValue")),
            mode: self.variable(find("ControllerModeSet").and(find("CurrentMode"))),
            facet: None,
        }
    }

    /// A controller's modes and the parts of its target, each as a function of its own.
    fn facets(&self, controller: &Reference, whole: &Names, unit: &Names) -> Vec<Function> {
        let find = |name| self.tree.find(&controller.node, name);
        let facet = |member: &Reference, value, target, facet| {
            let mut machine = self.machine(find("ControlFunctionState"));
            // Its value is the whole controller's.
            machine.methods.retain(|method| method.name != START_WITH_TARGET);
            Function {
                names: names(member, &format!("{}/", unit.channel), &format!("{}/", whole.browse)),
                kind: Kind::Controller,
                machine,
                methods: Vec::new(),
                value: self.variable(value),
                target: self.variable(target),
                mode: Variable::default(),
                facet: Some(facet),
            }
        };
        let modes = self.members(find("ControllerModeSet"), Class::Mode).map(|mode| {
            let [value, target] = ["CurrentValue", "TargetValue"].map(|name| self.tree.find(&mode.node, name));
            facet(mode, value, target, Facet::Mode { of: whole.channel.clone() })
        });
        let parts = self.tree.children(&find("TargetValueSet").unwrap_or_default()).iter().filter(|it| is_part(it));
        let parts = parts.map(|it| facet(it, None, Some(it.node.clone()), Facet::Part { of: whole.channel.clone() }));
        modes.chain(parts).collect()
    }

    fn lock(&self, owner: &Reference) -> Lock {
        let Some(node) = self.tree.find(&owner.node, "Lock") else { return Lock::default() };
        Lock {
            locked: self.tree.find(&node, "Locked"),
            client: self.tree.find(&node, "LockingClient"),
            user: self.tree.find(&node, "LockingUser"),
            methods: self.methods(&node).collect(),
            node: Some(node),
        }
    }

    fn machine(&self, node: Option<NodeId>) -> Machine {
        let Some(node) = node else { return Machine::default() };
        Machine {
            state: self.tree.find(&node, "CurrentState"),
            state_id: self.tree.find(&node, "CurrentState/Id"),
            sub_state: self.tree.find(&node, "RunningStateMachine/CurrentState"),
            sub_state_id: self.tree.find(&node, "RunningStateMachine/CurrentState/Id"),
            methods: self.methods(&node).collect(),
            node: Some(node),
        }
    }

    fn other_methods(&self, owner: &Reference) -> Vec<Method> {
        let parts = [
            "MethodSet",
            "FunctionalUnitState/RunningStateMachine",
            "ControlFunctionState/RunningStateMachine",
            "Lock",
        ];
        let parts: Vec<_> = parts.iter().filter_map(|path| self.tree.find(&owner.node, path)).collect();
        [&owner.node].into_iter().chain(&parts).flat_map(|object| self.methods(object)).collect()
    }

    fn methods(&self, object: &NodeId) -> impl Iterator<Item = Method> {
        self.tree.of_class(object, METHOD).map(move |method| Method {
            name: method.browse_name.clone(),
            object: object.clone(),
            node: method.node.clone(),
        })
    }

    fn variable(&self, node: Option<NodeId>) -> Variable {
        let Some(node) = node else { return Variable::default() };
        let property = |name| self.tree.find(&node, name);
        Variable {
            unit: property("EngineeringUnits"),
            range: property("EURange"),
            enum_strings: property("EnumStrings"),
            false_state: property("FalseState"),
            true_state: property("TrueState"),
            node: Some(node),
        }
    }
}

/// Both prefixes are empty or end in `/`.
fn names(node: &Reference, channel_prefix: &str, path_prefix: &str) -> Names {
    let browse = format!("{path_prefix}{}", node.browse_name);
    Names { channel: format!("{channel_prefix}{browse}"), display: node.display_name.clone(), browse }
}
