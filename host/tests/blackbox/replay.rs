//! `labgate witness replay`.

use serde_json::{Value, json};

use crate::support::{Labgate, Sim, instrument};

const RULES: &str = r#"
[rules.limits]
bounds = [
  { instrument = "psu", channel = "CH1", quantity = "voltage", max = 5 },
  { instrument = "visco", channel = "temperaturecontroller", quantity = "target", max = 60 },
]
[rules.kikusui-conductance]
enforce = "ask"
[[rules.interlock.interlocks]]
when = { instrument = "load", channel = "CH1", quantity = "output", is = true }
needs = { instrument = "psu", channel = "ch1", quantity = "output", is = "on" }
[[rules.time-budget.budgets]]
instrument = "psu"
channel = "CH2"
total = 3000
window = 7200
"#;

fn replay(labgate: &Labgate, more: &[&str], status: i32) -> Value {
    let ran = labgate.run(&[&["witness", "replay", "--json"], more].concat());
    assert_eq!(ran.status, status, "{ran:?}");
    ran.json()
}

/// The first step of each plan that would change, with its decision then and now.
fn changes(replayed: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    let change = |it: &Value| format!("{}: {} {}", text(&it["steps"][0]), text(&it["was"]), text(&it["now"]));
    replayed["findings"].as_array().unwrap().iter().map(change).collect()
}

#[test]
fn unchanged_rules_reproduce_every_verdict_and_changed_settings_show_theirs() {
    let (psu, load, visco) = (Sim::start("dp832"), Sim::start("plz405w"), Sim::start("viscometer"));
    let bench = instrument("psu", "rigol-dp800", &psu)
        + &instrument("load", "kikusui-plz5w", &load)
        + &instrument("visco", "lads", &visco);
    let labgate = Labgate::with(&(bench.clone() + RULES)).raw();
    let mut agent = labgate.serve();
    let volts = |volts: f64| json!({"channel": "CH1", "voltage_v": volts});
    let output = |channel, on| json!({"channel": channel, "on": on});
    let raw = |command| json!({"instrument": "load", "command": command});
    let target = |celsius| json!({"alias": "visco", "function": "TemperatureController", "value": celsius});
    agent.refusal("supply_set", volts(12.0), "at most 5");
    psu.panel("VOLT 9");
    assert_eq!(agent.call("supply_set", volts(6.0))["verdicts"][0]["decision"], "warn");
    agent.call("supply_set", volts(4.0));
    agent.refusal("load_set_input", json!({"on": true}), "(interlock)");
    agent.call("supply_set_output", output("CH1", true));
    agent.call("load_set_input", json!({"on": true}));
    agent.call("load_set_input", json!({"on": false}));
    let asked = agent.refusal("send_raw", raw("COND 10"), "approval");
    labgate.run(&["approve", asked["approval_id"].as_str().unwrap(), "--yes"]);
    agent.call("send_raw", raw("COND 10"));
    agent.refusal("send_raw", raw("FOO:BAR 'a', 1"), "approval");
    agent.refusal("send_raw", raw("CURR 1e18"), "refused");
    [true, false, true, false].into_iter().for_each(|on| _ = agent.call("supply_set_output", output("CH2", on)));
    agent.call("lads_set_target", target(50));
    agent.refusal("lads_set_target", target(70), "at most 60");
    let start = json!({"alias": "visco", "function": "TemperatureController", "method_name": "Start"});
    agent.call("lads_call_method", start);
    agent.refusal(
        "lads_start_program",
        json!({"alias": "visco", "template_name": "Analytical Method C (short)"}),
        "approval",
    );
    drop(psu);
    agent.refusal("load_set_input", json!({"on": true}), "could not read output");
    drop(agent);

    let (contacts, records) = ((load.connections(), visco.received()), labgate.records());
    let plans = records.iter().filter(|record| record.get("plan_time").is_some()).count();
    assert!(plans == 20 && records.iter().any(|record| record["time_on"][0].is_object()));
    let all = json!({"plans": plans, "reproduced": plans, "changed": 0, "undecided": 0, "findings": []});
    assert_eq!(replay(&labgate, &[], 0), all);

    let with = |from: &str, to: &str| labgate.configure(&(bench.clone() + &RULES.replace(from, to)));
    with("max = 60", "max = 40");
    let tightened = replay(&labgate, &["--instrument", "visco"], 1);
    assert_eq!(changes(&tightened)[1], "Start(): allow deny", "{tightened}");
    assert_eq!(tightened["findings"][0]["not_recorded"][0]["if_unknown"]["decision"], "deny", "{tightened}");
    with("max = 5 ", "max = 3 ");
    let tightened = replay(&labgate, &["--operation", "supply_set_output"], 1);
    assert_eq!(changes(&tightened), [":OUTPut CH1,ON: allow deny"]);
    with("max = 5 ", "max = 12 ");
    assert_eq!(
        changes(&replay(&labgate, &[], 1)),
        [":SOURce1:VOLTage 12: deny allow", ":SOURce1:VOLTage 6: warn allow"]
    );
    assert!(labgate.run(&["witness", "replay"]).stdout.contains("limits: deny -> allow"));

    with("total = 3000\nwindow = 7200", "total = 1000\nwindow = 3600");
    let shortened = replay(&labgate, &[], 1);
    let deadline = &shortened["findings"][0]["deadlines"][0];
    assert_eq!(
        (&shortened["changed"], &deadline["was_s"], &deadline["now_s"]),
        (&json!(2), &json!(3000.0), &json!(1000.0))
    );
    with("window = 7200", "window = 9000");
    assert_eq!(replay(&labgate, &[], 1)["undecided"], 2);
    with("channel = \"ch1\"", "channel = \"CH3\"");
    let lacking = replay(&labgate, &["--instrument", "load"], 1);
    let reason = lacking["findings"][0]["not_recorded"][0]["reason"].as_str().unwrap();
    assert!(reason.contains("output on CH3") && reason.contains("not recorded"), "{lacking}");
    assert_eq!(((load.connections(), visco.received()), labgate.records()), (contacts, records));
}

#[test]
fn a_candidate_rule_is_tried_with_its_settings() {
    let load = Sim::start("plz405w");
    let bench = instrument("load", "kikusui-plz5w", &load);
    let labgate = Labgate::with(&(bench.clone() + "[rules.kikusui-conductance]\nenforce = \"monitor\"\n")).raw();
    let mut agent = labgate.serve();
    ["COND 0.5", "COND 2", "COND 5"].iter().for_each(|text| _ = agent.call("send_raw", json!({"command": text})));
    drop(agent);
    let rule = labgate.write("candidate.wasm", include_bytes!("../../bundled/kikusui-conductance.wasm"));
    let trying = ["--rule", rule.to_str().unwrap()];
    let without = bench + "[plugins.kikusui-conductance]\nenabled = false\n";
    labgate.configure(&without);
    assert_eq!(changes(&replay(&labgate, &[], 1)), [":CONDuctance 2: warn allow", ":CONDuctance 5: warn allow"]);
    assert_eq!(changes(&replay(&labgate, &trying, 1)), [":CONDuctance 2: warn deny", ":CONDuctance 5: warn deny"]);
    labgate.configure(&(without + "[rules.kikusui-conductance]\nmax_siemens = 3\nenforce = \"ask\"\n"));
    assert_eq!(changes(&replay(&labgate, &trying, 1)), [":CONDuctance 2: warn allow", ":CONDuctance 5: warn ask"]);
    labgate.write("candidate.wasm", "text");
    assert_eq!(labgate.run(&[&["witness", "replay"], &trying[..]].concat()).status, 2);
}

#[test]
fn a_repeat_after_an_unknown_outcome_is_carried_over_even_if_the_instrument_is_gone() {
    let sim = Sim::start("viscometer");
    let labgate = Labgate::with(&instrument("visco", "lads", &sim));
    let order = json!({"alias": "visco", "template_name": "Analytical Method C (short)"});
    sim.fault(json!({"kind": "silence", "on": "StartProgram"}));
    let mut agent = labgate.serve();
    agent.begin_call("lads_start_program", order.clone());
    crate::support::eventually("the run has started", || sim.changes().len() == 1);
    drop(agent);
    crate::support::eventually("the run has ended", || sim.state()["running"] == false);
    labgate.serve().refusal("lads_start_program", order, "repeat-after-unknown");
    labgate.configure("");
    let replayed = replay(&labgate, &["--rule-id", "repeat-after-unknown"], 0);
    assert_eq!([&replayed["plans"], &replayed["reproduced"]], [1, 1]);
}
