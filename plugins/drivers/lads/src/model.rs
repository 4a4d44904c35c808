//! Where things are on a LADS server. It holds node ids and names only, never a value.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use labgate_sdk::NodeId;
use labgate_sdk::driver::{Link, Result};

use crate::discover::discover;

thread_local! {
    /// The model, and the connection that it was found on.
    static KNOWN: RefCell<Option<(u64, Rc<Model>)>> = const { RefCell::new(None) };
}

/// A link together with its model.
pub struct Server<'a> {
    pub link: &'a Link,
    pub model: Rc<Model>,
}

impl<'a> Server<'a> {
    pub fn on(link: &'a Link) -> Result<Self> {
        let known = KNOWN.take().filter(|(connection, _)| *connection == link.connection_id());
        let model = match known {
            Some((_, model)) => model,
            None => Rc::new(discover(link)?),
        };
        KNOWN.set(Some((link.connection_id(), model.clone())));
        Ok(Self { link, model })
    }
}

pub struct Model {
    pub lads: Namespace,
    /// In browse-name order, and never empty.
    pub devices: Vec<Device>,
}

impl Model {
    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.devices.iter().flat_map(|device| &device.units)
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.units().flat_map(|unit| &unit.functions)
    }
}

/// The index that a namespace has on this connection.
#[derive(Clone, Copy)]
pub struct Namespace(pub usize);

impl Namespace {
    pub fn node(self, number: u32) -> NodeId {
        format!("ns={};i={number}", self.0)
    }

    /// The number of a node, if it is in this namespace.
    pub fn number(self, node: &str) -> Option<u32> {
        node.strip_prefix(&format!("ns={};i=", self.0))?.parse().ok()
    }
}

pub struct Names {
    /// For a nested function, its path within the unit.
    pub browse: String,
    pub display: String,
    /// `device`, `device/unit` or `device/unit/function`.
    pub channel: String,
}

pub struct Device {
    pub names: Names,
    pub machine: Machine,
    /// Those that are not on its state machine.
    pub methods: Vec<Method>,
    pub lock: Lock,
    pub manufacturer: Nameplate,
    pub model: Nameplate,
    pub serial_number: Nameplate,
    pub software_revision: Nameplate,
    pub units: Vec<Unit>,
}

/// A property on the device and its twin under Identification. Servers fill in either.
pub type Nameplate = [Option<NodeId>; 2];

pub struct Unit {
    pub names: Names,
    pub machine: Machine,
    /// Those that are not on its state machine.
    pub methods: Vec<Method>,
    pub lock: Lock,
    /// The unit's own in browse-name order, then the nested ones, then the modes and parts of controllers.
    pub functions: Vec<Function>,
    pub property_set: Option<NodeId>,
    pub template_set: Option<NodeId>,
    pub result_set: Option<NodeId>,
    pub active_program: Option<NodeId>,
}

pub struct Function {
    pub names: Names,
    pub kind: Kind,
    /// A sensor has none.
    pub machine: Machine,
    /// Those that are not on its state machine.
    pub methods: Vec<Method>,
    /// SensorValue or CurrentValue.
    pub value: Variable,
    pub target: Variable,
    /// The CurrentMode of a multi-mode controller.
    pub mode: Variable,
    pub facet: Option<Facet>,
}

/// What a function is to the controller with the channel `of`, whose state machine it shares.
pub enum Facet {
    Mode { of: String },
    Part { of: String },
}

/// All empty if the server has none.
#[derive(Default)]
pub struct Lock {
    pub node: Option<NodeId>,
    pub locked: Option<NodeId>,
    pub client: Option<NodeId>,
    pub user: Option<NodeId>,
    /// They are among its owner's too.
    pub methods: Vec<Method>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Sensor,
    Controller,
    Cover,
    Other,
}

impl Kind {
    /// The role of the function's channel.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sensor => "sensor",
            Self::Controller => "controller",
            Self::Cover => "cover",
            Self::Other => "function",
        }
    }
}

/// A state machine; all empty if the server has none.
#[derive(Default)]
pub struct Machine {
    pub node: Option<NodeId>,
    pub state: Option<NodeId>,
    pub state_id: Option<NodeId>,
    /// Of the RunningStateMachine.
    pub sub_state: Option<NodeId>,
    pub sub_state_id: Option<NodeId>,
    pub methods: Vec<Method>,
}

impl Machine {
    /// Its methods, and then those of its owner's that go by other names.
    pub fn methods_with<'a>(&'a self, others: &'a [Method]) -> Vec<&'a Method> {
        let mut names = BTreeSet::new();
        self.methods.iter().chain(others).filter(|method| names.insert(&method.name)).collect()
    }
}

pub struct Method {
    pub name: String,
    /// What it is called on.
    pub object: NodeId,
    pub node: NodeId,
}

/// A variable and its properties; all empty if the server has none.
#[derive(Default)]
pub struct Variable {
    pub node: Option<NodeId>,
    pub unit: Option<NodeId>,
    pub range: Option<NodeId>,
    pub enum_strings: Option<NodeId>,
    pub false_state: Option<NodeId>,
    pub true_state: Option<NodeId>,
}
