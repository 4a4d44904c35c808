//! An output that goes off during a sweep, on simulators that are wired together.

use serde_json::{Value, json};

use crate::generic_scripted::Scripted;
use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, eventually, instrument};

/// CH1 of `psu` feeds `load` and CHAN1 of `scope`. A hand has switched on CH1, CH3 and the load.
pub struct Wired(Sim);

impl Wired {
    pub fn start(more: &str) -> (Self, Labgate, Agent) {
        let wired = Self(Sim::start_with(&[]));
        wired.panel("psu", "APPL CH1,3.3,2.2;:OUTP CH1,ON;:OUTP CH3,ON");
        wired.panel("load", "INP ON");
        let table = |(alias, driver)| {
            format!("[instruments.{alias}]\ndriver = \"{driver}\"\naddress = \"{}\"\n", wired.0.address_of(alias))
        };
        let tables = [("psu", "rigol-dp800"), ("load", "kikusui-plz5w"), ("scope", "rigol-scope")].map(table);
        let labgate = Labgate::with(&(tables.concat() + more));
        let agent = labgate.serve();
        (wired, labgate, agent)
    }

    fn ask(&self, command: Value) -> Value {
        let answer = self.0.control(&command.to_string());
        assert!(answer.get("error").is_none(), "{answer}");
        answer
    }

    pub fn panel(&self, alias: &str, text: &str) {
        self.ask(json!({"alias": alias, "command": "panel", "text": text}));
    }

    pub fn report(&self, alias: &str) -> Value {
        self.ask(json!({"alias": alias, "command": "report"}))
    }

    /// The currents that the load has been told to draw.
    pub fn currents(&self) -> Vec<f64> {
        let changes: Vec<String> = serde_json::from_value(self.report("load")["changes"].take()).unwrap();
        changes.iter().filter_map(|change| change.strip_prefix(":CURRent ")?.parse().ok()).collect()
    }
}

pub fn amps(values: Value) -> Value {
    json!({"tool": "load_set", "vary": "current_a", "values": values})
}

fn load_sweep(values: Value) -> Value {
    json!({"axes": [amps(values)], "reads": [{"tool": "load_get_state", "pick": ["measured"]}], "wait_s": 250})
}

/// Starts a long sweep, and gives the arguments that wait for its end once it has a row.
fn begin(agent: &mut Agent, mut order: Value) -> Value {
    order["wait_s"] = json!(0);
    order["dwell_s"] = json!(0.1);
    let handle = json!({"handle": agent.call("sweep", order)["handle"], "wait_s": 250});
    await_rows(agent, &handle, 1);
    handle
}

fn await_rows(agent: &mut Agent, handle: &Value, more: u64) {
    let poll = json!({"handle": handle["handle"], "wait_s": 0.02});
    let mut rows = || agent.call("sweep_status", poll.clone())["rows"].as_u64().unwrap();
    let wanted = rows() + more;
    eventually("it has more rows", || rows() >= wanted);
}

#[test]
fn the_trip_of_a_supply_that_the_sweep_neither_sets_nor_reads_ends_it() {
    let (wired, labgate, mut agent) = Wired::start("");
    wired.panel("psu", "OUTP:OCP:VAL CH1,1.2;:OUTP:OCP CH1,ON");
    assert_eq!(agent.call("sweep", load_sweep(json!([0.2, 1.1])))["state"], "completed");

    let ended = agent.refusal("sweep", load_sweep(json!([0.5, 1, 1.5, 2])), "CH1 of psu has gone off");
    assert_eq!(wired.currents(), [0.2, 1.1, 0.5, 1.0, 1.5]);
    assert_eq!((&ended["state"], &ended["rows"]), (&json!("failed"), &json!(2)));
    assert_eq!(wired.report("load")["state"]["input"], false);
    assert_eq!(wired.report("psu")["changes"], json!([]));
    let record = labgate.records().pop().unwrap();
    assert_eq!((&record["phase"], &record["result"]["went_off"]), (&json!("ended"), &ended["went_off"]));
    assert_eq!([&ended["went_off"][0]["channel"], &ended["went_off"][0]["tripped"]], ["CH1", "OCP"]);
}

const TRIPPING: &str = r#"
vendor = "Acme"
models = ["P30"]
energy = true
channels = [{ name = "CH1", role = "supply" }]
commands = [{ setting = "OUTPut <boolean>", sets = ["output"] }, { query = "TRIP?" }, { query = "MEASure?" }]
safe_state = { send = ["OUTP OFF"], expect = { output = false } }
quantities.output = { type = "switch", query = "OUTP?" }
quantities.tripped = { type = "text", measured = true, query = "TRIP?" }
quantities.reading = { measured = true, query = "MEAS?" }
tools.acme_read = { description = "Reads.", read = ["reading"] }
"#;

#[test]
fn any_drivers_trip_ends_a_log_and_is_named() {
    let supply = Scripted::start("ACME,P30,1,1");
    supply.holds(&[(":OUTPut?", "1"), (":TRIP?", "\"\""), (":MEASure?", "5")]);
    let labgate = supply.labgate(TRIPPING);
    let mut agent = labgate.serve();
    let handle = begin(&mut agent, json!({"reads": [{"tool": "acme_read"}], "count": 100}));
    supply.holds(&[(":OUTPut?", "0"), (":TRIP?", "OTP")]);
    let ended = agent.refusal("sweep_status", handle, "its protection has tripped (OTP)");
    let went_off = json!([{"instrument": "it", "channel": "CH1", "cause": "protection", "tripped": "OTP"}]);
    assert_eq!([&ended["went_off"], &labgate.records().pop().unwrap()["result"]["went_off"]], [&went_off; 2]);
    assert!(supply.changes().is_empty());
}

#[test]
fn a_switch_off_through_labgate_is_no_trip_and_ends_only_a_sweep_of_that_channel() {
    let (wired, _labgate, mut agent) = Wired::start("");
    let switching = json!({"tool": "load_set_input", "vary": "on", "values": [false, true, false, true]});
    assert_eq!(agent.call("sweep", json!({"axes": [switching], "wait_s": 250}))["rows"], 4);

    let handle = begin(&mut agent, load_sweep(json!(vec![0.5; 100])));
    agent.call("supply_set_output", json!({"channel": "CH3", "on": false}));
    await_rows(&mut agent, &handle, 2);
    agent.call("load_set_input", json!({"on": false}));
    let ended = agent.refusal("sweep_status", handle, "of load was switched off through labgate");
    assert_eq!(ended["warnings"][0]["text"], "CH3 of psu was switched off through labgate meanwhile");
    assert!(wired.currents().len() < 100 && wired.report("psu")["state"]["CH1"]["output"] == true);
}

#[test]
fn an_unrelated_instrument_that_is_silent_is_given_up_once() {
    let other = Sim::start("dp832");
    other.fault(json!({"kind": "silence", "lasting": true}));
    let (wired, _labgate, mut agent) =
        Wired::start(&(instrument("other", "rigol-dp800", &other) + "timeout_s = 0.2\n"));
    let mut asked = |values: Value| {
        let before = other.received().len();
        let result = agent.call("sweep", load_sweep(values));
        assert_eq!([&result["state"], &result["verdicts"][0]["rule_id"]], ["completed", "sweep-unwatched"]);
        other.received().len() - before
    };
    assert_eq!(asked(json!([0.1])), asked(json!([0.2, 0.3, 0.4, 0.5])));
    assert_eq!(wired.currents(), [0.1, 0.2, 0.3, 0.4, 0.5]);
}

#[test]
fn the_end_of_a_program_does_not_end_a_log() {
    let lads = Sim::start("viscometer");
    let labgate = Labgate::with(&instrument("visco", "lads", &lads));
    let mut agent = labgate.serve();
    agent.call("lads_start_program", json!({"alias": "visco", "template_name": "Analytical Method C (short)"}));
    let read = json!({"tool": "lads_get_sensor_value", "arguments": {"alias": "visco", "function": "Temperature"}});
    let handle = begin(&mut agent, json!({"reads": [read], "count": 10000}));
    eventually("the program has ended", || lads.state()["running"] == false);
    await_rows(&mut agent, &handle, 2);
    assert_eq!(agent.call("sweep_cancel", handle)["state"], "cancelled");
    assert_eq!(lads.changes().len(), 1);
}
