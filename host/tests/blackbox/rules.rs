//! The rules for one supply or one load, judged by what the simulator received.

use serde_json::json;

use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, instrument};

/// A table for `limits`. Each bound is on CH1 of `it`, and is a quantity followed by its keys.
pub fn limits(bounds: &[(&str, &str)]) -> String {
    let bound = |(quantity, keys): &(&str, &str)| {
        format!("{{ instrument = \"it\", channel = \"ch1\", quantity = \"{quantity}\", {keys} }},\n")
    };
    format!("[rules.limits]\nbounds = [\n{}]\n", bounds.iter().map(bound).collect::<String>())
}

struct Rig {
    sim: Sim,
    agent: Agent,
    _labgate: Labgate,
}

impl Rig {
    fn new(model: &str, driver: &str, rules: &str) -> Self {
        let sim = Sim::start(model);
        let labgate = Labgate::with(&(instrument("it", driver, &sim) + rules)).raw();
        Self { agent: labgate.serve(), sim, _labgate: labgate }
    }

    fn supply(rules: &str) -> Self {
        Self::new("dp832", "rigol-dp800", rules)
    }

    /// Each case is what a hand has set, the agent's command, and `sent`, `warned` or a part of the refusal.
    #[track_caller]
    fn judges(&mut self, cases: &[(&str, &str, &str)]) {
        for (by_hand, command, expected) in cases {
            self.sim.panel(&format!("*RST;:{by_hand}"));
            let before = self.sim.changes().len();
            let result = self.agent.try_call("send_raw", json!({"command": command}));
            let was_sent = self.sim.changes().len() > before;
            let as_expected = match (&result, *expected) {
                (Ok(result), "sent") => was_sent && result["verdicts"] == json!([]),
                (Ok(result), "warned") => was_sent && result["verdicts"][0]["severity"] == "warn",
                (Err(_), "sent" | "warned") | (Ok(_), _) => false,
                (Err(error), cause) => !was_sent && error["error"].as_str().unwrap().contains(cause),
            };
            assert!(as_expected, "`{command}` after `{by_hand}` should give {expected:?}, and gave {result:?}");
        }
    }
}

#[test]
fn a_supply_keeps_its_bounds_whatever_a_hand_has_set() {
    Rig::supply(&limits(&[("Voltage", "min = 3, max = 5"), ("current", "max = \"500 mA\"")])).judges(&[
        ("APPL CH1,4,0.1", "APPL CH1,5,0.5;:OUTP CH1,ON", "sent"),
        ("APPL CH1,4,0.1", "CURR 0.501", "current on CH1 would be 0.501 A, but the operator's limit is at most 500 mA"),
        ("APPL CH1,4,0.1", "VOLT 2", "from 3 V to 5 V"),
        ("APPL CH1,4,0.1", "VOLT 6;VOLT 4", "would be 6 V"),
        ("APPL CH1,12,0.1", "OUTP CH1,ON", "is set to 12 V"),
        ("APPL CH1,12,0.1", "VOLT:PROT:CLE", "is set to 12 V"),
        ("APPL CH1,12,0.1", "OUTP CH1,ON;:VOLT 4", "is set to 12 V"),
        ("APPL CH1,12,0.1", "VOLT 4;:OUTP CH1,ON", "sent"),
        ("APPL CH1,12,0.1", "VOLT 8", "warned"),
        ("APPL CH1,12,0.1", "VOLT 13", "would be 13 V"),
        ("APPL CH1,12,0.1", "VOLT 2.9", "would be 2.9 V"),
        ("APPL CH1,12,0.1", "OUTP CH2,ON", "sent"),
        ("APPL CH1,12,3;:OUTP CH1,ON", "OUTP CH1,OFF", "sent"),
        ("APPL CH1,4,0.1;:OUTP:TRAC CH2,ON", "SOUR2:VOLT 12", "voltage on CH1 would be 12 V"),
        ("APPL CH1,4,0.1", "*RCL 1;:OUTP CH1,ON", "cannot be known"),
        ("APPL CH2,31,1", "OUTP CH2,ON", "the instrument's rating is from 0 V to 30 V"),
    ]);
}

#[test]
fn power_steps_and_listed_values_are_bounded() {
    let bounds = [("power", "max = \"0,3 W\""), ("voltage", "max_step = 2"), ("ovp", "allowed = [33, \"5500 mV\"]")];
    Rig::supply(&limits(&bounds)).judges(&[
        ("APPL CH1,1,0.1", "VOLT 3", "sent"),
        ("APPL CH1,3,0.1", "CURR 0.11", "power on CH1 would be 0.33 W"),
        ("APPL CH1,3,1", "OUTP CH1,ON", "power on CH1 is set to 3 W"),
        ("APPL CH1,3,1", "CURR 0.5", "warned"),
        ("APPL CH1,1,0.01", "VOLT 3.1", "the largest step is 2 V"),
        ("APPL CH1,1,0.01", "VOLT 3;VOLT 5", "from 1 V to 5 V"),
        ("APPL CH1,3,0.01", "VOLT 1;VOLT 5", "from 1 V to 5 V"),
        ("APPL CH1,1,0.01", "VOLT:PROT 5.5", "sent"),
        ("APPL CH1,1,0.01", "VOLT:PROT 6", "33 V or 5500 mV"),
    ]);
}

#[test]
fn lower_is_not_safer_on_a_negative_channel() {
    let mut rig = Rig::supply(&limits(&[("voltage", "min = \"−12 V\"")]).replace("ch1", "CH3"));
    rig.sim.fault(json!({"kind": "nonsense", "text": "RIGOL,DP831,SIM1,1", "on": "*IDN?", "lasting": true}));
    // The simulator is a DP832, whose third channel has no tracking to ask about.
    rig.sim.fault(json!({"kind": "nonsense", "text": "OFF", "on": "TRACk? CH3", "lasting": true}));
    rig.judges(&[
        ("INST CH1", "SOUR3:VOLT -15", "at least −12 V"),
        ("OUTP:TRAC CH2,ON", "SOUR2:VOLT 15", "voltage on CH3 would be -15 V"),
    ]);
}

#[test]
fn a_load_is_judged_by_the_level_of_its_mode() {
    Rig::new("dl3021", "rigol-dl3000", &limits(&[("current", "max = 2")])).judges(&[
        ("CURR 3", "INP 1", "current on CH1 is set to 3 A"),
        ("CURR 3;:FUNC RES;:RES 100", "INP 1", "sent"),
        ("FUNC RES;:RES 2", "INP 1", "may reach 6 A"),
        ("CURR 3;:FUNC RES;:RES 100;:INP 1", "FUNC CURR", "is set to 3 A"),
        ("CURR 3;:FUNC RES;:RES 100", "FUNC CURR", "sent"),
        ("RES:RANG MIN", "RES 0.5", "(low-resistance): the resistance would be 0.5 Ω"),
        ("RES:RANG MIN", "RES 1", "sent"),
        ("RES:RANG MIN;:RES 0.2", "RES 0.5", "warned"),
        ("RES:RANG MIN;:RES 0.2", "INP 1", "sent"),
        ("INP 0", "SYST:KEY 33", "cannot be known"),
    ]);
    Rig::new("dl3021", "rigol-dl3000", "[rules.low-resistance]\nmin_ohms = \"4.7 kΩ\"").judges(&[
        ("RES 5000", "RES 4699", "set a resistance of at least 4700 Ω"),
        ("RES 5000", "RES 4700", "sent"),
        ("RES:RANG MIN;:RES 0.2;:FUNC RES", "INP 1", "holds a resistance of 0.2 Ω"),
        ("INP 0", "SYST:KEY 33", "the short function"),
    ]);
}

#[test]
fn a_kikusui_may_leave_a_near_short_but_not_resume_one() {
    Rig::new("plz405w", "kikusui-plz5w", &limits(&[("current", "max = 2")])).judges(&[
        ("COND 10", "COND 5", "warned"),
        ("COND 10", "COND 11", "close to a short circuit"),
        ("FUNC CR;COND 10", "COND 5;:INP ON", "holds a conductance of 5 S"),
        ("FUNC CR;COND 10", "INP:PROT:CLE", "holds a conductance of 10 S"),
        ("FUNC CR;COND 0.1", "INP:PROT:CLE", "needs a person's approval"),
        ("INP:SHOR ON", "INP ON", "the load's short function is on"),
        ("INP:SHOR ON", "INP:SHOR OFF", "sent"),
        ("FUNC ARB", "INP ON", "needs a person's approval"),
    ]);
}

#[test]
fn enforce_turns_a_refusal_into_a_question_or_a_warning() {
    for (enforce, expected) in [("ask", "needs a person's approval"), ("monitor", "warned")] {
        let rules = limits(&[("voltage", "max = 5")]) + &format!("enforce = \"{enforce}\"");
        Rig::supply(&rules).judges(&[("VOLT 1", "VOLT 6", expected), ("VOLT 1", "VOLT 5", "sent")]);
    }
}

#[test]
fn a_person_is_asked_about_the_listed_effects_alone() {
    let rules = r#"[rules.approval]
        effects = [
            { instrument = "it", channel = "CH1", quantity = "voltage", min = "24 V" },
            { instrument = "it", channel = "CH3", quantity = "output" },
        ]"#;
    Rig::supply(rules).judges(&[
        ("VOLT 1", "VOLT 24", "needs a person's approval"),
        ("VOLT 1", "VOLT 23;:OUTP CH1,ON", "sent"),
        ("VOLT 25", "OUTP CH1,ON", "needs a person's approval"),
        ("VOLT 1", "OUTP CH3,ON", "needs a person's approval"),
        ("OUTP CH3,ON", "OUTP CH3,OFF", "sent"),
    ]);
}

#[test]
fn a_setpoint_within_its_bounds_costs_one_reading_and_a_switch_off_none() {
    let sim = Sim::start("dp832");
    let labgate = Labgate::with(&(instrument("it", "rigol-dp800", &sim) + &limits(&[("voltage", "max = 5")])));
    let mut agent = labgate.serve();
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 3.3}));
    agent.call("supply_set_output", json!({"channel": "CH1", "on": true}));
    agent.call("supply_set_output", json!({"channel": "CH1", "on": false}));
    let accepted = labgate.records().into_iter().filter(|record| record["phase"] == "accepted");
    let readings: Vec<usize> = accepted.map(|it| it["observations"].as_array().map_or(0, Vec::len)).collect();
    assert_eq!(readings, [1, 3, 0]);
}
