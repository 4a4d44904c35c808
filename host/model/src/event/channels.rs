//! The channels that an OPC UA server showed the rules, as a record keeps them. No model tells them afterwards.

use serde::{Deserialize, Serialize};

use crate::{Channel, Quantity};

/// A server with more is not recorded, so that its changes still fit in the ledger.
const MAX_BYTES: usize = 128 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Channels {
    /// Each name, with the index of its kind.
    names: Vec<(String, usize)>,
    /// Each role and list of quantities, once.
    kinds: Vec<(String, Vec<Quantity>)>,
}

impl Channels {
    pub fn pack(channels: &[Channel]) -> Option<Self> {
        let mut names = Vec::new();
        let mut kinds = Vec::new();
        for Channel { name, role, quantities } in channels {
            let kind = (role.clone(), quantities.clone());
            let index = kinds.iter().position(|known| *known == kind).unwrap_or(kinds.len());
            if index == kinds.len() {
                kinds.push(kind);
            }
            names.push((name.clone(), index));
        }
        Some(Self { names, kinds }).filter(|packed| serde_json::json!(packed).to_string().len() <= MAX_BYTES)
    }

    pub fn unpack(&self) -> Option<Vec<Channel>> {
        let channel = |(name, index): &(String, usize)| {
            let (role, quantities) = self.kinds.get(*index)?.clone();
            Some(Channel { name: name.clone(), role, quantities })
        };
        self.names.iter().map(channel).collect()
    }
}
