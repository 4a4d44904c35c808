//! Finds the device, unit or function that a tool's arguments name, and labels the ledger record with it.

use labgate_sdk::driver::{Failure, Result};
use serde_json::json;

use crate::model::{Device, Function, Names, Server, Unit};
use crate::tools::{AtDevice, AtFunction, AtUnit};

impl Server<'_> {
    pub fn device(&self, at: &AtDevice) -> Result<&Device> {
        let choice = Choice { what: "device", owner: "the server", name: &at.device, index: at.device_index };
        let device = choice.among(&self.model.devices, |device| &device.names)?;
        self.label("device_browse_name", json!(device.names.browse));
        Ok(device)
    }

    pub fn unit(&self, at: &AtUnit) -> Result<&Unit> {
        let device = self.device(&at.of)?;
        let choice = Choice { what: "unit", owner: &device.names.channel, name: &at.unit, index: at.unit_index };
        let unit = choice.among(&device.units, |unit| &unit.names)?;
        self.label("unit_browse_name", json!(unit.names.browse));
        Ok(unit)
    }

    pub fn function(&self, at: &AtFunction) -> Result<&Function> {
        let unit = self.unit(&at.of)?;
        Choice { what: "function", owner: &unit.names.channel, name: &at.function, index: at.function_index }
            .among(&unit.functions, |function| &function.names)
    }

    pub fn label(&self, key: &str, value: serde_json::Value) {
        self.link.label(key, &value.to_string());
    }
}

impl AtFunction {
    pub fn names_a_function(&self) -> bool {
        self.function.is_some() || self.function_index.is_some()
    }
}

struct Choice<'a> {
    /// The name of the argument.
    what: &'a str,
    owner: &'a str,
    name: &'a Option<String>,
    index: Option<u64>,
}

impl Choice<'_> {
    fn among<'a, T>(&self, candidates: &'a [T], names_of: impl Fn(&T) -> &Names) -> Result<&'a T> {
        let names: Vec<_> = candidates.iter().map(names_of).collect();
        self.position(&names).map(|position| &candidates[position]).map_err(|problem| {
            let valid: Vec<_> = names.iter().map(|names| names.browse.as_str()).collect();
            refusal(&problem, self.what, &valid)
        })
    }

    fn position(&self, names: &[&Names]) -> Result<usize, String> {
        let Self { what, owner, .. } = self;
        let mut fitting = match self.name {
            Some(name) => named(names, name),
            None => (0..names.len()).collect(),
        };
        fitting.retain(|&position| self.index.is_none_or(|index| index == position as u64));
        match (&fitting[..], self.name, self.index) {
            ([only], ..) => Ok(*only),
            ([], None, None) => Err(format!("{owner} has no {what}")),
            ([], Some(name), None) => Err(format!("{owner} has no {what} `{name:.80}`")),
            ([], None, Some(index)) => Err(format!("{owner} has no {what} with the index {index}; the first is 0")),
            ([], Some(name), Some(index)) => Err(format!("`{name:.80}` is not the {what} with the index {index}")),
            (_, Some(name), _) => Err(format!("several {what}s are called `{name:.80}`, so give `{what}_index`")),
            (_, None, _) => Err(format!("{owner} has several {what}s, so give `{what}` or `{what}_index`")),
        }
    }
}

/// Those with exactly this browse name; failing that, those that a person could mean by it.
fn named(names: &[&Names], name: &str) -> Vec<usize> {
    let matching = |fits: &dyn Fn(&Names) -> bool| (0..names.len()).filter(|&each| fits(names[each])).collect();
    let exact: Vec<_> = matching(&|names| names.browse == name);
    if !exact.is_empty() {
        return exact;
    }
    matching(&|names| {
        let innermost = names.browse.rsplit('/').next().unwrap_or_default();
        [&names.browse, &names.display, innermost].iter().any(|known| known.eq_ignore_ascii_case(name))
    })
}

/// A refusal that lists the valid names, in its text and as `valid_<what>s`.
pub fn refusal(problem: &str, what: &str, valid: &[&str]) -> Failure {
    const IN_TEXT: usize = 20;
    const IN_DETAIL: usize = 200;
    let mut shown: Vec<_> = valid.iter().take(IN_TEXT).map(|name| format!("`{name:.80}`")).collect();
    if valid.len() > IN_TEXT {
        shown.push(format!("and {} more", valid.len() - IN_TEXT));
    }
    let choices = if valid.is_empty() { "none".to_owned() } else { shown.join(", ") };
    Failure::new(format!("{problem}. Valid {what}s: {choices}"))
        .with(json!({ format!("valid_{what}s"): valid[..valid.len().min(IN_DETAIL)] }))
}
