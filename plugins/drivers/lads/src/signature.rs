//! The arguments that methods declare.

use std::collections::BTreeMap;

use labgate_sdk::OpcuaValue;
use labgate_sdk::driver::{Link, Result};
use serde_json::{Value, json};

use crate::control_tools::Input;
use crate::model::Method;
use crate::structure::{self, Argument};
use crate::typed::Type;
use crate::ua::{self, Tree, Values};

const SCALAR: i32 = -1;

pub struct Parameter {
    pub declared: Argument,
    pub data_type: Type,
}

#[derive(Default)]
pub struct Signature {
    pub inputs: Vec<Parameter>,
    pub outputs: Vec<Parameter>,
}

impl Signature {
    /// One for each method, with the same few requests however many there are.
    pub fn of_each(link: &Link, methods: &[&Method]) -> Result<Vec<Self>> {
        let tree = Tree::of(link, methods.iter().map(|method| &method.node))?;
        let lists = |method: &&Method| ["InputArguments", "OutputArguments"].map(|name| tree.find(&method.node, name));
        let nodes: Vec<_> = methods.iter().map(lists).collect();
        let values = Values::read(link, nodes.iter().flatten())?;
        // Some servers say "no arguments" with one null structure.
        let declared = |node| {
            values.elements(node).unwrap_or_default().iter().filter_map(ua::body_of).filter_map(structure::argument)
        };
        let types = Type::of_each(link, nodes.iter().flatten().flat_map(declared).map(|it| it.data_type))?;
        let parameter = |declared: Argument| Parameter { data_type: types[&declared.data_type], declared };
        let parameters = |node| declared(node).map(parameter).collect();
        Ok(nodes.iter().map(|[ins, outs]| Self { inputs: parameters(ins), outputs: parameters(outs) }).collect())
    }

    pub fn of(link: &Link, method: &Method) -> Result<Self> {
        Ok(Self::of_each(link, &[method])?.pop().unwrap_or_default())
    }

    pub fn inputs_json(&self) -> Value {
        self.inputs.iter().map(Parameter::to_json).collect()
    }

    /// The arguments in their declared order and types. The error completes a sentence about the method.
    pub fn bind(&self, given: &BTreeMap<String, Input>) -> Result<Vec<OpcuaValue>, String> {
        if let Some(stray) = given.keys().find(|name| self.inputs.iter().all(|it| it.declared.name != **name)) {
            return Err(format!("has no argument `{stray:.80}`"));
        }
        let bind = |parameter: &Parameter| {
            let name = &parameter.declared.name;
            let input = given.get(name).ok_or_else(|| format!("needs the argument `{name:.80}`"))?;
            parameter.value(input).map_err(|why| format!("has the argument `{name:.80}`, which {why}"))
        };
        self.inputs.iter().map(bind).collect()
    }
}

impl Parameter {
    fn value(&self, input: &Input) -> Result<OpcuaValue, String> {
        match (input, self.declared.rank) {
            (Input::One(_), 0..) => Err("takes a list".into()),
            (Input::Many(_), SCALAR) => Err("takes one value, not a list".into()),
            (Input::One(given), _) => self.data_type.one(given),
            (Input::Many(given), _) => self.data_type.many(given),
        }
    }

    fn to_json(&self) -> Value {
        let Argument { name, rank, description, .. } = &self.declared;
        let brackets = if *rank >= 0 { "[]" } else { "" };
        let mut entry = json!({ "name": name, "type": format!("{}{brackets}", self.data_type.name()) });
        if !description.is_empty() {
            entry["description"] = json!(format!("{description:.200}"));
        }
        entry
    }
}
