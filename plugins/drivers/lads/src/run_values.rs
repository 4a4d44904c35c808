//! The values in a result's VariableSet, which may be flat, or grouped by step or by sample.

use std::collections::{BTreeMap, BTreeSet};

use labgate_sdk::driver::{Failure, Link, Result};
use labgate_sdk::{NodeId, OpcuaValue, Quality, Scalar, artifacts};
use serde_json::{Value, json};

use crate::reading::to_json;
use crate::run_files::{KIND, file_name};
use crate::structure;
use crate::ua::{OBJECT, Tree, Values};

const VARIABLE: u32 = 2;
/// These describe their parent and are no values of their own.
const PROPERTIES: [&str; 3] = ["NodeVersion", "EngineeringUnits", "EURange"];
const MAX_DEPTH: usize = 12;
/// What may stand in a tool's result, for one value and for all.
const MAX_VALUE_BYTES: usize = 500;
const MAX_BRIEF_BYTES: usize = 6000;
const MAX_TEXT_FILES: usize = 4;

/// By path, such as `Viscosity 30°C/Torque`.
pub struct RunValues(BTreeMap<String, RunValue>);

struct RunValue {
    value: Value,
    unit: Option<String>,
    /// None if it is good.
    status: Option<String>,
}

impl RunValues {
    pub fn read(link: &Link, set: &Option<NodeId>) -> Result<Self> {
        let (tree, variables) = walk(link, set)?;
        let nodes: Vec<_> =
            variables.iter().map(|(node, _)| [Some(node.clone()), tree.find(node, "EngineeringUnits")]).collect();
        let values = Values::read(link, nodes.iter().flatten())?;
        let (mut found, mut namesakes) = (BTreeMap::new(), BTreeMap::new());
        for ((_, path), [node, unit]) in variables.iter().zip(&nodes) {
            let Some(data) = values.get(node) else { continue };
            let mut key = path.clone();
            while found.contains_key(&key) {
                let count = namesakes.entry(path).or_insert(1);
                *count += 1;
                key = format!("{path} ({count})");
            }
            let unit = values.body(unit).and_then(structure::unit_symbol).filter(|unit| !unit.is_empty());
            let status = (values.quality(node) != Quality::Good).then(|| data.status_name.clone());
            found.insert(key, RunValue { value: in_full(&data.value), unit, status });
        }
        Ok(Self(found))
    }

    pub fn add_all_to(&self, result: &mut Value) {
        result["values"] = json!({});
        self.0.iter().for_each(|(path, one)| one.add_to(result, path, one.value.clone()));
    }

    /// Adds as many as fit. A long text, such as an Allotrope document, becomes a file.
    pub fn add_brief_to(&self, link: &Link, run: &str, result: &mut Value) -> Result<()> {
        result["values"] = json!({});
        let (mut bytes, mut files, mut omitted) = (0, 0, 0);
        for (path, one) in &self.0 {
            let size = one.value.to_string().len();
            let cost = size + json!([path, one.unit, one.status]).to_string().len() * 2;
            match &one.value {
                Value::String(text) if size > MAX_VALUE_BYTES && files < MAX_TEXT_FILES && path.len() <= 200 => {
                    let extension = if text.trim_start().starts_with(['{', '[']) { "json" } else { "txt" };
                    let saved = artifacts::save(link, KIND, &file_name(run, path, extension), text.as_bytes())?;
                    one.add_to(result, path, json!(saved));
                    files += 1;
                }
                _ if size > MAX_VALUE_BYTES || bytes + cost > MAX_BRIEF_BYTES => omitted += 1,
                value => {
                    one.add_to(result, path, value.clone());
                    bytes += cost;
                }
            }
        }
        if omitted > 0 {
            result["values_only_in_snapshot"] = json!(omitted);
        }
        Ok(())
    }
}

impl RunValue {
    fn add_to(&self, result: &mut Value, path: &str, value: Value) {
        result["values"][path] = value;
        for (key, text) in [("value_units", &self.unit), ("value_statuses", &self.status)] {
            if let Some(text) = text {
                result[key][path] = json!(text);
            }
        }
    }
}

/// Gives each variable once, with its path.
fn walk(link: &Link, set: &Option<NodeId>) -> Result<(Tree, Vec<(NodeId, String)>)> {
    let (mut tree, mut variables, mut seen) = (Tree::default(), Vec::new(), BTreeSet::new());
    let mut level: Vec<_> = set.iter().map(|set| (set.clone(), String::new())).collect();
    for _ in 0..MAX_DEPTH {
        tree.browse(link, level.iter().map(|(node, _)| node.clone()).collect())?;
        for (parent, prefix) in std::mem::take(&mut level) {
            for child in tree.children(&parent) {
                let is_data = [OBJECT, VARIABLE].contains(&child.node_class);
                if is_data && !PROPERTIES.contains(&&child.browse_name[..]) && seen.insert(child.node.clone()) {
                    let path = format!("{prefix}{}", child.browse_name);
                    level.push((child.node.clone(), format!("{path}/")));
                    variables.extend((child.node_class == VARIABLE).then(|| (child.node.clone(), path)));
                }
            }
        }
        if level.is_empty() {
            return Ok((tree, variables));
        }
    }
    Err(Failure::new(format!("the result's values are nested over {MAX_DEPTH} deep. Report this to the vendor")))
}

/// Loses nothing: what JSON has no form for becomes text.
pub fn in_full(value: &OpcuaValue) -> Value {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut elements = value.elements.iter().map(|element| match element {
        Scalar::Real(number) if !number.is_finite() => json!(number.to_string()),
        Scalar::Bytes(bytes) => json!({ "hex": hex(bytes) }),
        Scalar::Structure(structure) => json!({ "encoding": structure.encoding, "hex": hex(&structure.body) }),
        plain => to_json(plain),
    });
    if value.array { elements.collect() } else { elements.next().unwrap_or_default() }
}
