//! Sweeps, on the demo's circuit and on simulators that tell what they received.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, eventually, instrument};

fn volts(values: Value) -> Value {
    json!({"tool": "supply_set", "arguments": {"channel": "CH1"}, "vary": "voltage_v", "values": values})
}

fn amps(values: Value) -> Value {
    json!({"tool": "load_set", "vary": "current_a", "values": values})
}

fn load_reading() -> Value {
    json!([{"tool": "load_get_state", "pick": ["measured"]}])
}

/// A supply and a load, both on. `more` continues the load's table.
fn bench(more: &str) -> ([Sim; 2], Labgate, Agent) {
    let [psu, load] = ["dp832", "plz405w"].map(Sim::start);
    psu.panel("APPL CH1,0,1;:OUTP CH1,ON");
    load.panel("INP ON");
    let tables = instrument("psu", "rigol-dp800", &psu) + &instrument("load", "kikusui-plz5w", &load);
    let labgate = Labgate::with(&(tables + more));
    let agent = labgate.serve();
    ([psu, load], labgate, agent)
}

fn csv(result: &Value) -> (Vec<String>, Vec<Vec<String>>) {
    let text = std::fs::read_to_string(result["csv"]["path"].as_str().unwrap()).unwrap();
    let mut lines = text.lines().map(|line| line.split(',').map(String::from).collect());
    (lines.next().unwrap(), lines.collect())
}

#[test]
fn two_axes_on_the_demo_bench_agree_with_its_circuit() {
    let labgate = Labgate::new();
    let mut agent = labgate.serve_with(&["--demo"]);
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 3.3, "current_a": 1}));
    agent.call("supply_set_output", json!({"channel": "CH1", "on": true}));
    agent.call("load_set_input", json!({"on": true}));
    let axes = [volts(json!([3.3, 5])), amps(json!([0.2, 0.4, 0.6, 0.8, 1.2]))];
    let order = json!({"axes": axes, "reads": load_reading(), "job_id": "regulation", "wait_s": 250});
    let call = agent.begin_call("sweep", order);
    let reply = agent.reply(call);
    let result = &reply["result"]["structuredContent"];
    assert_eq!([&result["state"], &reply["result"]["content"][1]["mimeType"]], ["completed", "image/png"], "{reply}");
    assert!(agent.backlog.iter().any(|message| message["params"]["total"] == 11.0));

    let (header, rows) = csv(result);
    let measured = ["current_a (A)", "power_w (W)", "voltage_v (V)"].map(|name| format!("load.measured.{name}"));
    assert_eq!(
        (&header[..3], &header[3..6]),
        (&["time_s (s)", "voltage_v (V)", "current_a (A)"].map(String::from)[..], &measured[..])
    );
    assert_eq!(rows.len(), 10);
    for row in rows {
        let [_, set_v, set_a, amps, _, volts] = [0, 1, 2, 3, 4, 5].map(|column| row[column].parse::<f64>().unwrap());
        match set_a < 1.0 {
            true => assert!((amps - set_a).abs() < 1e-3 && (volts - (set_v - 0.05 * set_a)).abs() < 5e-3, "{row:?}"),
            false => assert!((amps - 1.0).abs() < 1e-3 && volts < 0.1, "{row:?}"),
        }
    }
}

#[test]
fn a_sweep_whose_last_point_breaks_a_limit_sends_nothing() {
    let bound = |rest: &str| format!("{{ instrument = \"psu\", channel = \"CH1\", {rest} }}");
    let bounds = [bound("quantity = \"voltage\", max = 6, max_step = 2"), bound("quantity = \"power\", max = 7")];
    let ([psu, load], labgate, mut agent) = bench(&format!("[rules.limits]\nbounds = [{}]\n", bounds.join(", ")));
    let refusal = agent.refusal("sweep", json!({"axes": [volts(json!([2, 4, 6, 6.5]))]}), "point 4 of 4");
    assert!(
        refusal["verdicts"][0]["rule"] == "limits" && labgate.records()[0]["sha256_hex"] == refusal["witness_hash"]
    );
    let limit = json!({"tool": "supply_set", "arguments": {"channel": "CH1"}, "vary": "current_a", "values": [1, 2]});
    agent.refusal("sweep", json!({"axes": [volts(json!([2, 4])), limit]}), "power");
    for (order, cause) in [
        (json!({"axes": [amps(json!([1, "lots"]))]}), "point 2 of 2"),
        (json!({"axes": [amps(json!([1]))], "reads": [{"tool": "load_get_state", "pick": ["mesured"]}]}), "mesured"),
        (json!({"axes": [amps(json!([1]))], "reads": [{"tool": "load_set_input"}]}), "needs a measuring tool"),
        (json!({"reads": [{"tool": "witness_note", "arguments": {"text": "a"}}]}), "needs a measuring tool"),
        (json!({"axes": [{"tool": "load_set", "vary": "curent_a", "values": [1]}]}), "did you mean `current_a`"),
        (json!({"axes": [{"tool": "send_raw", "vary": "command", "values": ["VOLT 1"]}]}), "switched off"),
        (json!({"axes": [amps(json!(vec![1; 40])), volts(json!(vec![1; 40]))]}), "limit of 1000"),
        (json!({"reads": load_reading(), "count": 2, "dwell_s": 80000}), "24 hours"),
    ] {
        agent.refusal("sweep", order, cause);
    }
    let steps = json!({"axes": [volts(json!([2, 4, 6]))], "dry_run": true, "wait_s": 250});
    assert_eq!(agent.call("sweep", steps)["ok"], true, "each step is judged from the one before");
    assert!(psu.changes().is_empty() && load.changes().is_empty());
}

#[test]
fn a_sweep_warns_of_what_it_sets_while_that_stays_switched_off() {
    let ([psu, load], _labgate, mut agent) = bench("");
    let mut warnings = |axes: Value, dry_run: bool| {
        agent.call("sweep", json!({"axes": axes, "dry_run": dry_run, "wait_s": 250}))["verdicts"].take()
    };
    let both = json!([volts(json!([1])), amps(json!([0.1, 0.2]))]);
    assert_eq!(warnings(both.clone(), false), json!([]));
    psu.panel("OUTP CH1,OFF");
    load.panel("INP OFF");
    for dry_run in [true, false] {
        let warning = warnings(both.clone(), dry_run)[0].take();
        assert_eq!([&warning["rule_id"], &warning["severity"]], ["sweep-output-off", "warn"]);
        assert!(warning["reason"].as_str().unwrap().ends_with(" of load, CH1 of psu"), "{warning}");
    }
    let switch = json!({"tool": "load_set_input", "vary": "on", "values": [true, false]});
    assert_eq!(warnings(json!([amps(json!([0.1])), switch]), false), json!([]));
}

/// Begins a sweep that takes ages, and waits for its first row.
fn begin_long(agent: &mut Agent, dwell_s: f64) -> Value {
    let axes = [volts(json!([1])), amps(json!(vec![0.5; 20]))];
    let started = agent.call("sweep", json!({"axes": axes, "reads": load_reading(), "dwell_s": dwell_s, "wait_s": 0}));
    let poll = json!({"handle": started["handle"], "wait_s": 0.05});
    eventually("it has a row", || agent.call("sweep_status", poll.clone())["rows"] != 0);
    json!({"handle": started["handle"], "wait_s": 250})
}

#[test]
fn a_sweep_that_loses_an_instrument_keeps_its_rows_and_leaves_the_others_safe() {
    let ([psu, load], labgate, mut agent) = bench("");
    let handle = begin_long(&mut agent, 0.5);
    drop(load);
    let ended = agent.refusal("sweep_status", handle.clone(), "the sweep ended early");
    assert!((1..20).contains(&csv(&ended).1.len()) && ended["rows"] == csv(&ended).1.len());
    assert_eq!([&ended["made_safe"][0]["status"], &ended["made_safe"][1]["status"]], ["confirmed", "unconfirmed"]);
    assert_eq!(psu.state()["CH1"]["output"], false);
    let records = labgate.records();
    assert!(records.iter().all(|record| record["job_id"] == handle["handle"]));
    assert_eq!(records.last().unwrap()["artifacts"][0], ended["csv"]);
}

#[test]
fn cancelling_makes_safe_all_that_is_not_exempt_and_a_stop_ends_a_dwell() {
    let ([psu, load], labgate, mut agent) = bench("exempt_from_stop = true\n");
    let handle = begin_long(&mut agent, 0.5);
    assert_eq!(agent.call("sweep_cancel", handle)["state"], "cancelled");
    assert_eq!([&psu.state()["CH1"]["output"], &load.state()["input"]], [false, true]);

    for by_stop in [false, true] {
        psu.panel("OUTP CH1,ON;:VOLT 0");
        let call = agent.begin_call("sweep", json!({"axes": [volts(json!([2, 3]))], "dwell_s": 9000, "wait_s": 3600}));
        eventually("it dwells", || {
            psu.state()["CH1"]["voltage"]["highest"] == 2.0 && labgate.phases().last().unwrap() == "completed"
        });
        if by_stop {
            assert_eq!(labgate.run(&["stop"]).status, 0);
            assert_eq!(agent.end_call(call).unwrap_err()["state"], "stopped");
        } else {
            agent.cancel(call);
            eventually("it has ended", || labgate.phases().last().unwrap() == "ended");
        }
        assert!(psu.state()["CH1"]["output"] == false && psu.state()["CH1"]["voltage"]["highest"] == 2.0);
    }
}

#[test]
fn with_no_axis_it_logs_and_it_can_wait_for_a_value_to_settle() {
    let lads = Sim::start("viscometer");
    let labgate = Labgate::with(&instrument("visco", "lads", &lads));
    let reads = json!([{"tool": "lads_get_sensor_value", "arguments": {"alias": "visco", "function": "Temperature"}}]);
    let logged =
        labgate.run(&["call", "sweep", &json!({"reads": reads, "count": 3, "dwell_s": 0.1, "wait_s": 0}).to_string()]);
    let (header, rows) = csv(&logged.json());
    assert!(header.contains(&"visco.Temperature.value (°C)".into()), "{header:?}");
    assert!(rows.len() == 3 && rows[2][0].parse::<f64>().unwrap() >= 0.2 && lads.changes().is_empty());

    lads.panel("TemperatureController start");
    let arguments = json!({"alias": "visco", "function": "TemperatureController"});
    let axes = json!([{"tool": "lads_set_target", "arguments": arguments, "vary": "value", "values": [30]}]);
    let settle = json!({"column": "Temperature.value", "tolerance": 0.02, "hold_s": 0.4});
    let order = json!({"axes": axes, "reads": reads, "settle": settle, "request_id": "warm", "wait_s": 250});
    let settled = labgate.serve().call("sweep", order.clone());
    let (header, rows) = csv(&settled);
    let column = header.iter().position(|name| name.contains("Temperature.value")).unwrap();
    assert!(
        (rows[0][column].parse::<f64>().unwrap() - 30.0).abs() < 0.5 && settled["rows_not_settled"] == 0,
        "{rows:?}"
    );
    let again = labgate.serve().call("sweep", order);
    assert_eq!((&again["csv"], &again["repeated"], lads.changes().len()), (&settled["csv"], &json!(true), 1));
}
