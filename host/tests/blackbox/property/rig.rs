//! A simulator behind the gate, and its twin, on which what the gate sent is replayed one command at a time.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, instrument};

pub struct Rig {
    pub sim: Sim,
    twin: Sim,
    agent: Agent,
    _labgate: Labgate,
    /// Since the last start, for the message of a failure.
    pub history: Vec<String>,
    pub passed: usize,
    pub refused: usize,
}

impl Rig {
    /// Each bound is a channel, a quantity and its maximum in thousandths.
    pub fn new(model: &str, driver: &str, bounds: &[(&str, &str, u32)]) -> Self {
        let (sim, twin) = (Sim::start(model), Sim::start(model));
        let bound = |(channel, quantity, max): &(&str, &str, u32)| {
            let max = f64::from(*max) / 1000.0;
            format!("{{ instrument = 'it', channel = '{channel}', quantity = '{quantity}', max = {max} }},\n")
        };
        let bounds: String = bounds.iter().map(bound).collect();
        let config = format!("{}[rules.limits]\nbounds = [\n{bounds}]\n", instrument("it", driver, &sim));
        let labgate = Labgate::with(&config).raw();
        Self { sim, twin, agent: labgate.serve(), _labgate: labgate, history: Vec::new(), passed: 0, refused: 0 }
    }

    /// Sets both simulators by hand.
    pub fn start_from(&mut self, commands: &[String]) {
        let text = format!("*RST;:{}", commands.join(";:"));
        self.sim.panel(&text);
        self.twin.panel(&text);
        self.history = vec![text];
    }

    /// Sends a message, and asserts that `may_follow` holds of the state before and after each command that arrived.
    pub fn send(&mut self, message: &str, may_follow: impl Fn(&Value, &Value) -> bool) -> Result<Value, Value> {
        self.history.push(message.into());
        let (earlier, mut before) = (self.sim.changes().len(), self.twin.state());
        let result = self.agent.try_call("send_raw", json!({"command": message}));
        let arrived = self.sim.changes().split_off(earlier);
        for command in &arrived {
            // The twin may reject it, as the simulator then has.
            self.twin.control(&json!({"command": "panel", "text": command}).to_string());
            let after = self.twin.state();
            assert!(may_follow(&before, &after), "{command:?} broke a bound, after {:#?}", self.history);
            before = after;
        }
        self.passed += usize::from(result.is_ok());
        self.refused += usize::from(result.is_err() && arrived.is_empty());
        result
    }
}

/// A number of a simulator's state, in thousandths.
pub fn thousandths(value: &Value) -> u32 {
    (value.as_f64().unwrap() * 1000.0).round() as u32
}
