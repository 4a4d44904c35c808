//! No argument, log-in, fault or state keeps a stop from stopping, and one that has not says so.

use serde_json::{Value, json};

use crate::support::calls::{NOTHING, output, supply_bench};
use crate::support::{Labgate, Sim, eventually, instrument, load_bench};

fn heater(alias: &str, method: &str) -> Value {
    json!({"alias": alias, "function": "TemperatureController", "method_name": method})
}

fn heats(sim: &Sim) -> bool {
    sim.state()["TemperatureController"]["running"] == true
}

/// Both on.
fn supply_and_load() -> (Sim, Sim, Labgate) {
    let load = Sim::start("plz405w");
    let (psu, labgate) = supply_bench(&instrument("load", "kikusui-plz5w", &load));
    switch_on(&psu, &load);
    (psu, load, labgate)
}

fn switch_on(psu: &Sim, load: &Sim) {
    psu.panel("OUTP CH1,ON");
    load.panel("INP ON");
}

fn outputs(psu: &Sim, load: &Sim) -> [bool; 2] {
    [psu.state()["CH1"]["output"] == true, load.state()["input"] == true]
}

#[test]
fn a_wrong_password_from_an_agent_locks_out_neither_a_stop_nor_a_deadline() {
    let sim = Sim::start("viscometer");
    let budget = r#"[rules.time-budget]
        budgets = [{ instrument = "visc", channel = "TemperatureController", max_on = "3 s" }]"#;
    for rules in ["", budget] {
        let labgate = Labgate::with(&(instrument("visc", "lads", &sim) + rules));
        let mut agent = labgate.serve();
        agent.call("lads_call_method", heater("visc", "Start"));
        let login = json!({"alias": "v", "server_url": sim.address(), "user": "operator", "password": "wrong"});
        agent.call("lads_register_alias", login);
        agent.try_call("lads_connect_by_alias", json!({"alias": "v"})).unwrap_err();
        if rules.is_empty() {
            assert_eq!(agent.call("emergency_stop", json!({}))["instruments"][0]["status"], "confirmed");
        }
        eventually("the heater is off", || !heats(&sim));
    }
}

#[test]
fn arguments_that_are_not_understood_are_named_and_stop_everything() {
    let (psu, load, labgate) = supply_and_load();
    let mut agent = labgate.serve();
    for (arguments, named) in [
        (json!({"reason": "smoke"}), "`reason`"),
        (json!({"dry_run": true}), "`dry_run`"),
        (json!({"instrument": " "}), "no known alias"),
        (json!({"instrument": "all"}), "`all`"),
        (json!({"instrument": ["psu"]}), "no known alias"),
        (json!({"reason": "smoke ".repeat(100_000)}), "argument"),
    ] {
        switch_on(&psu, &load);
        let stopped = agent.call("emergency_stop", arguments);
        assert_eq!(outputs(&psu, &load), [false, false], "{stopped}");
        assert!(stopped["ignored"].to_string().contains(named), "{stopped}");
    }
    switch_on(&psu, &load);
    agent.call("emergency_stop", json!({"instrument": "load", "reason": "smoke"}));
    assert_eq!(outputs(&psu, &load), [true, false]);
}

#[test]
fn a_mistyped_command_line_stops_everything() {
    let (psu, load, labgate) = supply_and_load();
    for words in [
        &["stop", "all"][..],
        &["stop", "psu", "now"],
        &["stop", "--force"],
        &["STOP"],
        &["call", "emergency_stop", "{\"instrument\": "],
        &["call", "emergency_stop", "{\"instrument\":", "\"psu\"}"],
    ] {
        switch_on(&psu, &load);
        let ran = labgate.run(words);
        assert_eq!((ran.status, outputs(&psu, &load)), (0, [false, false]), "{words:?}: {ran:?}");
        assert!(words.len() == 1 || ran.stdout.to_lowercase().contains("ignored"), "{ran:?}");
    }
    switch_on(&psu, &load);
    assert_eq!(labgate.run(&["stop", "--help"]).status, 0);
    assert_eq!(labgate.run(&["witness", "stop"]).status, 2);
    assert_eq!(outputs(&psu, &load), [true, true]);
    let ran = labgate.run(&["stop", "--config", "no-such.toml"]);
    assert_eq!((ran.status, outputs(&psu, &load)), (1, [false, false]), "{ran:?}");
}

#[test]
fn a_stop_that_finds_no_instrument_is_an_error() {
    let labgate = Labgate::new();
    let ran = labgate.run(&["stop"]);
    assert!(ran.status == 1 && ran.stderr.contains("knows of no instrument"), "{ran:?}");
    labgate.serve().refusal("emergency_stop", json!({}), "knows of no instrument");

    let mut demo = labgate.serve_with(&["--demo"]);
    demo.call("supply_set_output", output("CH1", true));
    let ran = labgate.run(&["stop"]);
    assert!(ran.status == 0 && ran.stdout.contains("psu"), "{ran:?}");
    assert_eq!(demo.call("supply_get_state", json!({}))["channels"]["CH1"]["output_on"], false);
}

#[test]
fn a_stop_that_names_an_exempt_instrument_is_an_error() {
    let (psu, labgate) = supply_bench("exempt_from_stop = true\n");
    assert_eq!(labgate.run(&["stop", "psu"]).status, 1);
    labgate.serve().refusal("emergency_stop", json!({"instrument": "psu"}), "was left running");
    assert_eq!(labgate.run(&["stop"]).status, 0);
    assert_eq!(psu.changes(), NOTHING);
}

#[test]
fn all_of_the_safe_state_is_read_back() {
    let benches = [
        ("plz405w", "kikusui-plz5w", "short", "short on CH1"),
        ("dp832", "rigol-dp800", "CH2 timer", "timer on CH2"),
        ("dl3021", "rigol-dl3000", "list", "playback on CH1"),
    ];
    let sims = benches.map(|(model, ..)| Sim::start(model));
    let tables = benches.iter().zip(&sims).map(|((model, driver, ..), sim)| instrument(model, driver, sim));
    let labgate = Labgate::with(&tables.collect::<String>());
    let mut agent = labgate.serve();
    agent.call("emergency_stop", json!({}));
    for ((_, _, function, _), sim) in benches.iter().zip(&sims) {
        sim.fault(json!({"kind": "stuck", "function": function}));
    }
    let stopped = agent.refusal("emergency_stop", json!({}), "not confirmed as safe: dl3021, dp832, plz405w");
    for (.., cause) in benches {
        assert!(stopped.to_string().contains(&format!("{cause} reads back as on")), "{stopped}");
    }
}

#[test]
fn whatever_labgate_has_changed_is_stopped_though_its_alias_is_gone() {
    let sim = Sim::start("viscometer");
    let labgate = Labgate::new();
    let mut agent = labgate.serve();
    agent.call("lads_connect", json!({"alias": "mine", "server_url": sim.address()}));
    agent.call("lads_call_method", heater("mine", "Start"));
    drop(agent);
    assert_eq!((labgate.run(&["stop"]).status, heats(&sim)), (0, false));

    let (load, labgate) = load_bench("");
    labgate.serve().call("load_set_input", json!({"on": true}));
    labgate.configure("[instruments.load");
    labgate.run(&["stop"]);
    assert_eq!(load.state()["input"], false);

    // Once it is confirmed as safe, it is no longer labgate's to stop.
    labgate.configure("");
    load.panel("INP ON");
    assert_eq!((labgate.run(&["stop"]).status, &load.state()["input"]), (1, &json!(true)));
}

#[test]
fn an_instrument_that_does_not_say_who_it_is_gets_the_safe_state_of_its_known_model() {
    for (keys, was_seen, ends_on) in [("model = \"DP832\"", false, false), ("", true, false), ("", false, true)] {
        let (psu, labgate) = supply_bench(&format!("timeout_s = 1\n{keys}"));
        if was_seen {
            labgate.serve().call("idn", json!({}));
        }
        psu.panel("OUTP CH1,ON");
        psu.fault(json!({"kind": "silence", "on": "*IDN?", "lasting": true}));
        let ran = labgate.run(&["stop", "--json"]);
        assert_eq!((ran.status, &ran.json()["instruments"][0]["status"]), (1, &json!("unconfirmed")));
        eventually("it has done as it was told", || psu.state()["CH1"]["output"] == ends_on);
    }
}

#[test]
fn a_slip_in_an_instruments_own_table_does_not_keep_it_from_being_stopped() {
    for (slip, is_stopped) in [("timeout_s = 0", true), ("colour = \"red\"", true), ("exempt_from_stpo = true", false)]
    {
        let (psu, labgate) = supply_bench(slip);
        psu.panel("OUTP CH1,ON");
        let status = labgate.run(&["stop"]).status;
        assert_eq!((status == 0, psu.state()["CH1"]["output"] == false), (is_stopped, is_stopped), "{slip}");
    }

    let (psu, labgate) = supply_bench("model = \"DP832\"\n");
    labgate.serve().call("supply_set_output", output("CH1", true));
    labgate.configure(&(instrument("psu", "rigol-dp800", &psu) + "model = \"DP832A\"\n"));
    assert_eq!((labgate.run(&["stop"]).status, &psu.state()["CH1"]["output"]), (0, &json!(false)));
}
