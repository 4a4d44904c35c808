//! Procedures that run to their end.

use serde_json::{Value, json};

use crate::support::calls::{bath_bench, entry, interlock, is_on, output, supply_bench, volts};
use crate::support::jobs::{amps, begin, endless, input, rows, signal, step, with};
use crate::support::{Labgate, Sim, eventually, instrument, load_bench};

#[test]
fn a_battery_is_discharged_though_its_client_is_killed_and_a_later_one_finds_the_capacity() {
    let load = Sim::start_with(&["plz405w", "--battery", "4"]);
    let labgate = Labgate::with(&instrument("load", "kikusui-plz5w", &load));
    let procedure = json!({
        "name": "Capacity at 0.5 A",
        "signals": [signal("v", "load CH1 measured-voltage"), signal("i", "load CH1 measured-current")],
        "derived": [{"name": "mah", "formula": "integral(i) / 3.6", "unit": "mAh"}],
        "every_s": 0.1,
        "abort_if": ["v * i > 5"],
        "setup": [amps(0.5)],
        "steps": [with(input(true), json!({"until": "v < 3.2", "hold_s": 0.2, "timeout_s": 36000})), input(false), {"check": "mah > 3.6"}],
        "wait_s": 3600,
    });
    let mut agent = labgate.serve();
    agent.begin_call("procedure", procedure);
    eventually("the load is on", || load.state()["input"] == true);
    drop(agent);
    eventually("the service has ended", || labgate.status()["running"] == false);

    let mut later = labgate.serve();
    let listed = later.call("procedure_status", json!({}))["jobs"][0].take();
    assert_eq!([&listed["name"], &listed["state"]], ["Capacity at 0.5 A", "completed"], "{listed}");
    let call = later.begin_call("procedure_status", json!({"handle": listed["handle"]}));
    let reply = later.reply(call)["result"].take();
    let result = &reply["structuredContent"];
    let [found, drawn] =
        [&result["values"]["mah"], &load.state()["battery"]["drawn_mah"]].map(|it| it.as_f64().unwrap());
    assert!((found / drawn - 1.0).abs() < 0.01 && drawn > 3.8, "{found} mAh for {drawn}");
    assert_eq!([&result["passed"], &load.state()["input"]], [true, false]);
    assert_eq!([&result["checks"][0]["value"], &reply["content"][1]["mimeType"]], [&json!(found), &json!("image/png")]);
    let rows = rows(result);
    assert!(result["rows"] == rows.len() && rows[1]["time_utc"].parse::<jiff::Timestamp>().is_ok());
    assert!(rows.last().unwrap()["event"].starts_with("step 3: passed mah > 3.6") && rows[0].contains_key("mah (mAh)"));
    assert_eq!(labgate.run(&["witness", "verify", "--artifacts"]).status, 0);
}

#[test]
fn each_pass_has_its_own_values_and_sums_and_a_failed_check_does_not_end_it() {
    let (load, labgate) = load_bench("");
    let procedure = json!({
        "signals": [signal("i", "load CH1 measured-current")],
        "derived": [{"name": "peak", "formula": "max(i)"}],
        "for_each": [{"level": 2, "label": "=high"}, {"level": 1, "label": "low"}],
        "repeat": 2,
        "steps": [
            amps("$level"),
            input(true),
            {"tool": "load_get_state", "name": "now", "pick": ["measured"], "check": "abs(now.current_a - level) < 0.01"},
            {"tool": "witness_note", "arguments": {"text": "$label costs $$5"}},
            with(input(false), json!({"check": "peak < 1.5 && min(i) >= 0"})),
        ],
        "wait_s": 250,
    });
    let result = labgate.serve().call("procedure", procedure);
    assert_eq!(
        (&result["state"], &result["passed"], &result["left_on"]),
        (&json!("completed"), &json!(false), &json!([]))
    );
    let checks = result["checks"].as_array().unwrap();
    let passed: Vec<&Value> = checks.iter().map(|check| &check["passed"]).collect();
    assert_eq!(passed, [true, false, true, true, true, false, true, true]);
    assert_eq!([&checks[5]["step"], &checks[5]["unit"]], ["step 5 of pass 3 (label = =high, level = 2)", "A"]);
    assert_eq!(checks[5]["values"], json!({"peak": 2.0, "min(i)": 0.0}));
    let pass = &result["passes"][3];
    assert_eq!(
        (&pass["label"], &pass["peak"], &pass["now.measured.current_a"]),
        (&json!("low"), &json!(1.0), &json!(1.0))
    );
    assert!(rows(&result).iter().any(|row| row["label"] == "'=high" && row["level (A)"] == "2"));
    let cycle = |amps| [format!(":CURRent {amps}"), ":INPut ON".into(), ":INPut OFF".into()];
    assert_eq!(load.changes(), [2, 1, 2, 1].map(cycle).concat());
    assert_eq!(labgate.records_of("noted")[1]["params"]["text"], "low costs $5");
    assert!(labgate.records().iter().all(|record| record["job_id"] == result["handle"]));
}

#[test]
fn a_step_that_needs_what_an_earlier_one_brings_about_is_decided_when_it_is_due() {
    let needs = entry("psu CH1 measured-voltage", "min = 3");
    let (psu, labgate) = supply_bench(&interlock(&is_on("psu CH2"), &needs));
    let mut agent = labgate.serve();
    let on = |channel| step("supply_set_output", output(channel, true));
    let rails =
        |first: f64| json!({"steps": [step("supply_set", volts("CH1", first)), on("CH1"), on("CH2")], "wait_s": 250});
    agent.refusal("procedure", json!({"steps": [on("CH2")]}), "did not start");
    let ended = agent.refusal("procedure", rails(2.0), "ended early: step 3");
    assert!(
        ended["verdicts"][0]["rule"] == "interlock"
            && !psu.is_on("CH1")
            && !psu.changes().contains(&":OUTPut CH2,ON".into())
    );
    let done = agent.call("procedure", rails(5.0));
    assert_eq!(done["left_on"], json!(["CH1 of psu", "CH2 of psu"]));
    assert!(psu.is_on("CH2") && done["verdicts"].to_string().contains("procedure-undecided"));
}

#[test]
fn until_can_wait_on_a_reading_tool_and_must_last_for_its_hold() {
    let (load, labgate) = load_bench("");
    load.panel("CURR 1;:INP ON");
    let waiting = json!({"tool": "load_get_state", "name": "now", "until": "now.measured.current_a > 1.5", "hold_s": 1.5, "timeout_s": 200});
    let mut agent = labgate.serve();
    let handle = agent.call("procedure", json!({"steps": [waiting], "every_s": 0.05, "wait_s": 0}))["handle"].take();
    let seen = |amps: f64| {
        load.panel(&format!("CURR {amps}"));
        let is_it = |record: &Value| record["result"]["measured"]["current_a"] == amps;
        eventually("it has read that", || labgate.records_of("observed").iter().any(is_it));
    };
    [2.0, 0.5, 3.0].into_iter().for_each(seen);
    let result = agent.call("procedure_status", json!({"handle": handle, "wait_s": 250}));
    let time = |record: &Value| record["timestamp_utc"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let last: Vec<_> = labgate
        .records_of("observed")
        .iter()
        .filter(|it| it["result"]["measured"]["current_a"] == 3.0)
        .map(time)
        .collect();
    assert!(result["state"] == "completed" && last[0].duration_until(last[last.len() - 1]).as_secs_f64() > 1.0);
}

#[test]
fn others_may_read_its_instruments_and_use_the_rest_and_its_rows_can_be_read_meanwhile() {
    let load = Sim::start("plz405w");
    let (bath, labgate) = bath_bench(&instrument("load", "kikusui-plz5w", &load));
    let mut agent = labgate.serve();
    let handle = begin(&mut agent, endless());
    let mut other = labgate.serve();
    let named = format!("the procedure `{}` (endless)", handle["handle"].as_str().unwrap());
    other.refusal("load_set", json!({"current_a": 2}), &named);
    other.refusal("procedure", json!({"steps": [amps(2)]}), &named);
    other.refusal("sweep", json!({"axes": [{"tool": "load_set", "vary": "current_a", "values": [2]}]}), &named);
    assert_eq!(other.call("load_get_state", json!({}))["measured"]["current_a"], 1.0);
    let beside =
        json!({"steps": [step("send_raw", json!({"instrument": "bath", "command": "PUMP ON"}))], "wait_s": 250});
    other.refusal("procedure", beside.clone(), "switched off");
    let labgate = labgate.raw();
    assert!(labgate.serve().call("procedure", beside)["state"] == "completed" && bath.changes().len() == 1);

    let call = other.begin_call("procedure_status", with(handle.clone(), json!({"wait_s": 0})));
    let reply = other.reply(call)["result"].take();
    let status = &reply["structuredContent"];
    assert_eq!([&status["state"], &reply["content"][1]["mimeType"]], ["running", "image/png"]);
    assert!(rows(status).len() as u64 >= status["rows"].as_u64().unwrap() && status["values"]["i"] == 1.0);
    assert_eq!(labgate.status()["jobs"][0]["handle"], handle["handle"]);
    assert_eq!(other.call("procedure_cancel", handle)["state"], "cancelled");
    other.call("load_set", json!({"current_a": 2}));
}

#[test]
fn a_repeated_request_id_gives_the_same_procedure() {
    let (load, labgate) = load_bench("");
    let procedure = with(endless(), json!({"request_id": "night"}));
    let handle = begin(&mut labgate.serve(), procedure.clone());
    let mut agent = labgate.serve();
    assert_eq!(agent.call("procedure", procedure.clone())["handle"], handle["handle"]);
    agent.call("procedure_cancel", handle.clone());
    let sent = load.changes();
    assert_eq!(agent.refusal("procedure", procedure, "has been used")["handle"], handle["handle"]);
    assert_eq!(load.changes(), sent);
}

#[test]
fn a_precautionary_stop_of_what_is_at_rest_is_no_fault_but_one_that_fails_is() {
    let lads = Sim::start("viscometer");
    let labgate = Labgate::with(&instrument("visco", "lads", &lads));
    let call = |method| {
        step("lads_call_method", json!({"alias": "visco", "function": "TemperatureController", "method_name": method}))
    };
    let mut agent = labgate.serve();
    let twice = json!({"steps": [call("Start"), call("Stop")], "teardown": [call("Stop")], "wait_s": 250});
    assert_eq!((&agent.call("procedure", twice)["left_on"], lads.changes().len()), (&json!([]), 3));
    lads.panel("TemperatureController start");
    lads.fault(json!({"kind": "reject"}));
    agent.refusal("procedure", json!({"steps": [call("Stop")], "wait_s": 250}), "rejected");
}

#[test]
fn sums_miss_no_state_of_an_instrument_whose_readings_lag_and_hold_none_of_the_pass_before() {
    let (psu, labgate) = supply_bench("");
    psu.panel("OUTP CH1,ON");
    let mut agent = labgate.serve();
    let set = |level: Value| step("supply_set", json!({"channel": "CH1", "voltage_v": level}));
    let mut peaks = |more: Value| {
        let base = json!({"signals": [signal("v", "psu CH1 measured-voltage")], "wait_s": 250});
        let result = agent.call("procedure", with(base, more));
        result["checks"].as_array().unwrap().iter().map(|check| check["value"].as_f64()).collect::<Vec<_>>()
    };
    let checked = |level| with(set(level), json!({"check": "max(v) < 6"}));
    assert_eq!(peaks(json!({"steps": [set(json!(1)), set(json!(12)), checked(json!(5))]})), [Some(12.0)]);
    assert_eq!(
        peaks(json!({"for_each": [{"u": 9}, {"u": 2}], "steps": [checked(json!("$u"))]})),
        [Some(9.0), Some(2.0)]
    );
    // On a slow machine the readings may have caught up.
    let hurried =
        peaks(json!({"steps": [set(json!(1)), with(set(json!(12)), json!({"wait_s": 0})), checked(json!(5))]}));
    assert!(hurried == [None] || hurried == [Some(12.0)], "{hurried:?}");
}
