//! The lock of a device or a unit (OPC 10000-100, 7), which some servers want held before they take a change.

use labgate_sdk::driver::{Link, Result};
use labgate_sdk::{Effect, OpcuaOperation, Scalar};
use serde_json::{Value, json};

use crate::model::{Lock, Method, Model, Names};
use crate::reading::to_json;
use crate::ua::Values;

pub const TAKE: &str = "InitLock";
pub const RELEASE: &str = "ExitLock";
pub const CONTEXT: &str = "labgate";

impl Model {
    pub fn locks(&self) -> impl Iterator<Item = (&Names, &Lock)> {
        let of_devices = self.devices.iter().map(|device| (&device.names, &device.lock));
        of_devices.chain(self.units().map(|unit| (&unit.names, &unit.lock)))
    }
}

impl Lock {
    pub fn method(&self, name: &str) -> Option<&Method> {
        self.methods.iter().find(|method| method.name == name)
    }

    /// Who holds it.
    pub fn shown(&self, link: &Link) -> Result<Value> {
        let values = Values::read(link, [&self.locked, &self.client, &self.user])?;
        let text = |node| values.text(node).map(|text| format!("{text:.200}"));
        Ok(json!({
            "locked": values.elements(&self.locked).and_then(<[_]>::first).map(to_json),
            "client": text(&self.client),
            "user": text(&self.user),
        }))
    }
}

/// A lock's methods answer Good, and tell in their one output that they did nothing.
pub fn was_declined(output: &[Scalar]) -> bool {
    matches!(output, [Scalar::Signed(status)] if *status != 0)
}

pub fn effects(model: &Model, operation: &OpcuaOperation) -> Vec<Effect> {
    let owners = model.locks().filter(|(_, lock)| lock.node.as_ref() == Some(&operation.node));
    let effects = owners.filter_map(|(Names { channel, .. }, _)| match operation.method.as_deref()? {
        TAKE | "RenewLock" => Some(Effect::set(channel, "locked", true, "")),
        RELEASE => Some(Effect::set(channel, "locked", false, "")),
        "BreakLock" => Some(Effect::opaque(channel, "it takes the lock from whoever is working with the device")),
        _ => None,
    });
    effects.collect()
}
