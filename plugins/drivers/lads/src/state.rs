//! What state a state machine is in.

use labgate_sdk::driver::Result;
use labgate_sdk::{NodeId, Quality};
use serde_json::{Value, json};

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
/// Those within Running.
pub const SUB_STATES: [(u32, &str); 12] = [
    (5120, "Idle"),
    (5117, "Starting"),
    (5168, "Execute"),
    (5123, "Holding"),
    (5124, "Held"),
    (5125, "Unholding"),
    (5118, "Suspending"),
    (5121, "Suspended"),
    (5122, "Unsuspending"),
    (5127, "Completing"),
    (5128, "Complete"),
    (5119, "Resetting"),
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
    /// None unless the state is Running and the server says more.
    pub sub_state: Option<String>,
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

    pub fn is_running(&self) -> bool {
        self.name.as_deref() == Some("Running")
    }

    /// Whether the program has come to its end, though the unit stays Running until Reset, Stop or Abort.
    pub fn is_complete(&self) -> bool {
        self.sub_state.as_deref() == Some("Complete")
    }

    /// Gives a result its `state`, and any `sub_state`.
    pub fn put_in(&self, result: &mut Value) {
        result["state"] = json!(self.name);
        if let Some(sub_state) = &self.sub_state {
            result["sub_state"] = json!(sub_state);
        }
    }

    pub fn is_surely_idle(&self) -> bool {
        self.is_active() == Some(false) && self.quality == Quality::Good
    }
}

impl Machine {
    /// What must be read for [`Self::state_in`].
    pub fn nodes(&self) -> [&Option<NodeId>; 4] {
        [&self.state, &self.state_id, &self.sub_state, &self.sub_state_id]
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
            sub_state: self.sub_state_in(values, lads).filter(|_| name == Some("Running") && quality != Quality::Bad),
            quality,
            time: values.get(&self.state).and_then(|value| value.time.clone()),
        }
    }

    fn sub_state_in(&self, values: &Values, lads: Namespace) -> Option<String> {
        let good_text = |node| values.text(node).filter(|_| values.quality(node) == Quality::Good);
        let number = good_text(&self.sub_state_id).and_then(|id| lads.number(id));
        let standard = SUB_STATES.iter().find(|(known, _)| Some(*known) == number).map(|(_, name)| *name);
        standard.or_else(|| good_text(&self.sub_state)).map(|name| format!("{name:.200}"))
    }

    pub fn read(&self, server: &Server) -> Result<State> {
        Ok(self.state_in(&Values::read(server.link, self.nodes())?, server.model.lads))
    }
}
