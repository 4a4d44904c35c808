//! Simulators that share one circuit: CH1 of `psu` feeds `load`, a PLZ405W, and CH2 feeds `load2`, a DL3021.

use std::cell::RefCell;

use serde_json::{Value, json};

use super::{Labgate, Sim};

const DRIVERS: [(&str, &str); 3] = [("psu", "rigol-dp800"), ("load", "kikusui-plz5w"), ("load2", "rigol-dl3000")];

pub struct Wired {
    sim: Sim,
    sent: RefCell<Vec<String>>,
}

impl Wired {
    pub fn start() -> Self {
        let wired = Self { sim: Sim::start_with(&[]), sent: RefCell::default() };
        wired.sent();
        wired
    }

    /// With `send_raw` on. `more` continues the table of `psu`.
    pub fn labgate(&self, more: &str) -> Labgate {
        let table = |(alias, driver): &(&str, &str)| {
            format!("[instruments.{alias}]\ndriver = \"{driver}\"\naddress = \"{}\"\n", self.sim.address_of(alias))
        };
        Labgate::with(&(DRIVERS.iter().rev().map(table).collect::<String>() + more)).raw()
    }

    pub fn panel(&self, alias: &str, text: &str) {
        self.control(json!({"alias": alias, "command": "panel", "text": text}));
    }

    pub fn state(&self, alias: &str) -> Value {
        self.control(json!({"alias": alias, "command": "report"}))["state"].take()
    }

    /// Every change that any of them has been sent, in order, as `ALIAS MESSAGE`.
    pub fn sent(&self) -> Vec<String> {
        let trace = self.control(json!({"command": "trace", "aliases": DRIVERS.map(|(alias, _)| alias)}));
        let events = trace["events"].as_array().unwrap().iter().filter(|event| event["source"] == "link");
        let text =
            |event: &Value| format!("{} {}", event["alias"].as_str().unwrap(), event["message"].as_str().unwrap());
        self.sent.borrow_mut().extend(events.map(text));
        self.sent.borrow().clone()
    }

    /// The same, and forgets them.
    pub fn take_sent(&self) -> Vec<String> {
        self.sent();
        self.sent.take()
    }

    fn control(&self, command: Value) -> Value {
        let answer = self.sim.control(&command.to_string());
        assert!(answer.get("error").is_none(), "the simulator refused {command}: {answer}");
        answer
    }
}
