//! What state a state machine is in.

use labgate_sdk::driver::Result;
use labgate_sdk::{NodeId, Quality};

use crate::model::{Machine, Namespace, Server};
use crate::ua::Values;

/// The states by their numbers in the LADS NodeSet, since a state's text is in the server's language.
pub const UNIT_STATES: [(u32, &str); 6] = [
    (5085, "Stopped"),
    (5099, "Running"),
    (5100, "Stopping"),
    (5159, "Aborting"),
    (5160, "Aborted"),
    (5143, "Clearing"),
];
pub const DEVICE_STATES: [(u32, &str); 4] =
    [(5177, "Initialization"), (5178, "Operate"), (5259, "Sleep"), (5180, "Shutdown")];
pub const COVER_STATES: [(u32, &str); 8] = [
    (5028, "Closed"),
    (5025, "Opened"),
    (5049, "Locked"),
    (5050, "Error"),
    (5107, "Unlocking"),
    (5108, "Locking"),
    (5109, "Opening"),
    (5110, "Closing"),
];

pub struct State {
    /// None if the server does not say, as is common.
    pub name: Option<String>,
    pub quality: Quality,
    pub time: Option<String>,
}

impl State {
    /// Whether a unit or a controller is anything but idle.
    pub fn is_active(&self) -> Option<bool> {
        match self.name.as_deref()? {
            "Stopped" | "Aborted" => Some(false),
            "Running" | "Stopping" | "Aborting" | "Clearing" => Some(true),
            _ => None,
        }
    }

    pub fn is_surely_idle(&self) -> bool {
        self.is_active() == Some(false) && self.quality == Quality::Good
    }
}

impl Machine {
    /// What must be read for [`Self::state_in`].
    pub fn nodes(&self) -> [&Option<NodeId>; 2] {
        [&self.state, &self.state_id]
    }

    pub fn state_in(&self, values: &Values, lads: Namespace) -> State {
        let number = values.text(&self.state_id).and_then(|id| lads.number(id));
        let mut states = UNIT_STATES.iter().chain(&DEVICE_STATES).chain(&COVER_STATES);
        let standard = states.find(|(known, _)| Some(*known) == number).map(|(_, name)| *name);
        let name = standard.or_else(|| values.text(&self.state));
        let quality = match (name, values.quality(&self.state)) {
            (None, _) => Quality::Bad,
            (_, Quality::Good) if standard.is_some() => values.quality(&self.state_id),
            (_, quality) => quality,
        };
        State {
            name: name.filter(|_| quality != Quality::Bad).map(str::to_owned),
            quality,
            time: values.get(&self.state).and_then(|value| value.time.clone()),
        }
    }

    pub fn read(&self, server: &Server) -> Result<State> {
        Ok(self.state_in(&Values::read(server.link, self.nodes())?, server.model.lads))
    }
}
