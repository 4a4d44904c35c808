//! The `time-budget` rule, and the deadlines and history that it rests on.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{Labgate, Sim, eventually, instrument};

fn bench(budget: &str) -> (Sim, Labgate) {
    let psu = Sim::start("dp832");
    let rule = format!("[rules.time-budget]\nbudgets = [{{ instrument = \"psu\", channel = \"ch1\", {budget} }}]\n");
    let labgate = Labgate::with(&(instrument("psu", "rigol-dp800", &psu) + "model = \"DP832\"\n" + &rule)).raw();
    (psu, labgate)
}

fn output(on: bool) -> Value {
    json!({"channel": "CH1", "on": on})
}

fn is_on(psu: &Sim) -> bool {
    psu.state()["CH1"]["output"] == true
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

fn safe_states(labgate: &Labgate) -> Vec<Value> {
    labgate.records().into_iter().filter(|record| record["phase"] == "made_safe").collect()
}

/// The seconds that the newest accepted plan was given.
fn allowed(labgate: &Labgate) -> f64 {
    let plan = labgate.records().into_iter().rfind(|record| record["phase"] == "accepted").unwrap();
    time(&plan["deadlines"][0]["due"]).duration_since(time(&plan["plan_time"])).as_secs_f64()
}

#[test]
fn an_output_goes_off_with_no_further_call_and_only_that_one() {
    let (psu, labgate) = bench("max_on = \"2 s\"");
    let [mut agent, _second] = [labgate.serve(), labgate.serve()];
    agent.call("supply_set_output", json!({"channel": "CH2", "on": true}));
    let on = agent.call("supply_set_output", output(true));
    assert_eq!(allowed(&labgate), 2.0);
    eventually("it is off and witnessed", || !is_on(&psu) && !safe_states(&labgate).is_empty());
    agent.call("supply_get_state", json!({}));
    let [record] = &safe_states(&labgate)[..] else { panic!("two servers made it safe") };
    assert_eq!([&record["operation"], &record["status"], &record["channel"]], ["deadline", "confirmed", "CH1"]);
    assert_eq!(record["params"]["set_by_sha256"], on["witness_hash"]);
    assert!(time(&record["steps"][0]["time"]) >= time(&on["deadlines"][0]["due"]));
    assert_eq!(psu.state()["CH2"]["output"], true);
    agent.call("supply_set_output", output(true));
    assert_eq!(allowed(&labgate), 2.0);
}

#[test]
fn a_restart_keeps_the_deadline_and_the_spent_budget() {
    let (psu, labgate) = bench("total = \"3 s\", window = \"1 h\"");
    let mut first = labgate.serve();
    first.call("supply_set_output", output(true));
    labgate.crash(first);
    assert!(is_on(&psu) && safe_states(&labgate).is_empty());
    let mut agent = labgate.serve();
    eventually("the new server has switched it off", || !is_on(&psu));
    agent.refusal("supply_set_output", output(true), "of the 3 s allowed in any 3600 s");
    std::fs::remove_file(labgate.home().join("witness/.recall.json")).ok();
    labgate.serve().refusal("send_raw", json!({"command": "OUTP ON"}), "time-budget");
    agent.call("supply_set_output", output(false));
    assert!(!is_on(&psu));
}

#[test]
fn processes_share_a_budget_and_switching_on_again_buys_no_time() {
    let (psu, labgate) = bench("max_on = 1000, total = \"10 min\", window = \"1 h\"");
    let [mut first, mut second] = [labgate.serve(), labgate.serve()];
    let due = time(&first.call("supply_set_output", output(true))["deadlines"][0]["due"]);
    let again = time(&second.call("supply_set_output", output(true))["deadlines"][0]["due"]);
    assert!(again.duration_since(due).as_secs_f64() < 5.0 && allowed(&labgate) < 600.0);
    first.call("emergency_stop", json!({}));
    labgate.run(&["reset"]);
    let records = labgate.records();
    let used = time(&safe_states(&labgate)[0]["timestamp_utc"]).duration_since(time(&records[0]["timestamp_utc"]));
    second.call("supply_set_output", output(true));
    assert!((allowed(&labgate) - (600.0 - used.as_secs_f64())).abs() < 1e-3 && is_on(&psu));
}

#[test]
fn switching_off_lifts_a_deadline_and_use_before_the_window_is_forgotten() {
    let (psu, labgate) = bench("total = 3, window = 3.1");
    let mut agent = labgate.serve();
    agent.call("send_raw", json!({"command": "OUTP CH1,ON;:OUTP CH1,OFF"}));
    psu.panel("OUTP CH1,ON");
    std::thread::sleep(std::time::Duration::from_millis(3400));
    assert!(is_on(&psu) && safe_states(&labgate).is_empty());
    psu.panel("OUTP CH1,OFF");
    agent.call("send_raw", json!({"command": "OUTP CH1,OFF;:OUTP CH1,ON"}));
    assert_eq!(allowed(&labgate), 3.0);
    eventually("the second deadline has held", || !is_on(&psu));
}

#[test]
fn an_unknown_outcome_keeps_its_deadline_and_a_failed_switch_off_is_tried_again() {
    let (psu, labgate) = bench("total = 1, window = \"1 d\"");
    let mut agent = labgate.serve();
    psu.fault(json!({"kind": "drop", "on": "CH1,ON"}));
    psu.fault(json!({"kind": "nonsense", "on": "*IDN?", "text": "ACME,X,1,1"}));
    agent.refusal("supply_set_output", output(true), "knows only");
    psu.fault(json!({"kind": "reject", "on": "CH1,OFF", "lasting": true}));
    agent.refusal("supply_set_output", output(true), "unknown whether");
    eventually("the failure is witnessed", || !safe_states(&labgate).is_empty());
    assert!(is_on(&psu) && safe_states(&labgate)[0]["status"] == "unconfirmed");
    psu.fault(json!({"kind": "clear"}));
    eventually("it is off", || !is_on(&psu));
    agent.refusal("supply_set_output", output(true), "time-budget");
}

#[test]
fn the_service_stays_for_a_deadline_and_meets_it_early_if_it_is_told_to_end() {
    let (psu, labgate) = bench("max_on = \"1 h\"");
    let ran = labgate.run(&["call", "supply_set_output", &output(true).to_string()]);
    assert_eq!((ran.status, &ran.stderr[..]), (0, ""));
    assert_eq!(labgate.run(&["serve"]).status, 0);
    assert!(is_on(&psu) && labgate.status()["running"] == true);
    assert_eq!(labgate.run(&["service", "stop"]).status, 0);
    assert!(!is_on(&psu) && safe_states(&labgate)[0]["operation"] == "deadline_unattended");
}

#[test]
fn a_deadline_is_met_with_no_client() {
    let (psu, labgate) = bench("max_on = 1");
    assert_eq!(labgate.run(&["call", "supply_set_output", &output(true).to_string()]).status, 0);
    eventually("it is off, and the service has gone", || !is_on(&psu) && labgate.status()["running"] == false);
    assert_eq!(safe_states(&labgate)[0]["operation"], "deadline");
}

#[test]
fn a_call_from_the_shell_meets_a_deadline_that_has_passed_before_it_reads() {
    let (_psu, labgate) = bench("max_on = 2");
    let mut agent = labgate.serve();
    let on = agent.call("supply_set_output", output(true));
    labgate.crash(agent);
    eventually("it is due", || Timestamp::now() > time(&on["deadlines"][0]["due"]));
    assert_eq!(labgate.run(&["call", "supply_get_state"]).json()["channels"]["CH1"]["output_on"], false);
}

#[test]
fn a_budget_that_would_be_idle_stops_start_up() {
    for (budget, cause) in [
        ("total = \"10 min\"", "`total` with `window`"),
        ("total = \"2 h\", window = \"1 h\"", "less than `window`"),
        ("max_on = \"5 V\"", "not in s"),
    ] {
        let error = bench(budget).1.startup_error();
        assert!(error.contains(cause) && error.contains("labgate.toml:6"), "{error}");
    }
}

#[test]
fn a_deadline_outlasts_an_off_that_did_nothing_and_the_loss_of_the_ledger() {
    let (psu, labgate) = bench("max_on = 4");
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output(true));
    psu.fault(json!({"kind": "nonsense", "on": ":OUTPut? CH1", "text": "ON"}));
    agent.call("send_raw", json!({"command": "OUTP CH1,OFF"}));
    psu.panel("OUTP CH1,ON");
    std::fs::rename(labgate.home().join("witness"), labgate.home().join("archive")).unwrap();
    eventually("it is off", || !is_on(&psu));
}

#[test]
fn a_sweep_does_not_go_on_measuring_after_a_deadline_even_from_the_shell() {
    let (psu, labgate) = bench("max_on = 1");
    let axis = json!({"tool": "supply_set_output", "arguments": {"channel": "CH1"}, "vary": "on", "values": [true]});
    let order = json!({"axes": [axis], "reads": [{"tool": "supply_get_state"}], "dwell_s": 4});
    let ended = labgate.run(&["call", "sweep", &order.to_string()]).json();
    assert!(ended["error"].as_str().unwrap().contains("deadline") && ended["rows"] == 0 && !is_on(&psu), "{ended}");
}

#[test]
fn a_budget_on_a_heater_ends_the_program_that_drives_it() {
    let lads = Sim::start("viscometer");
    let budget =
        "[[rules.time-budget.budgets]]\ninstrument = \"v\"\nchannel = \"TemperatureController\"\nmax_on = 0.5\n";
    let labgate = Labgate::with(&(instrument("v", "lads", &lads) + budget));
    let mut agent = labgate.serve();
    agent.call("lads_start_program", json!({"alias": "v", "template_name": "Analytical Method A (30rpm)"}));
    eventually("the unit is told to stop", || lads.changes().iter().any(|it| it.contains("FunctionalUnitState/Stop")));
    eventually("the heater is off", || lads.state()["TemperatureController"]["running"] == false);
}

#[test]
fn a_rules_cases_can_have_a_timeline() {
    let labgate = Labgate::new();
    let case = |timeline: &str, expected: &str| {
        let event = |pair: &str| {
            let (ago, on) = pair.split_once(' ').unwrap();
            format!("{{ ago_s = {ago}, channel = \"ch1\", quantity = \"output\", value = {on} }}")
        };
        let timeline = timeline.split(", ").map(event).collect::<Vec<_>>().join(", ");
        format!("[[case]]\ncommand = \"INP ON\"\ntimeline = [{timeline}]\n{expected}\n")
    };
    let cases = [
        "model = \"PLZ405W\"\n".into(),
        "settings.budgets = [{ instrument = \"dut\", channel = \"CH1\", total = \"10 min\", window = \"1 h\" }]\n"
            .into(),
        case("900 true, 200 false", "verdict = \"deny\""),
        case("3500 false, 9000 true", "verdict = \"allow\"\ndeadline_s = 500"),
        case("9000 true, 8000 false", "deadline_s = 60"),
    ];
    let file = labgate.write("cases.toml", cases.concat());
    let ran = labgate.run(&["plugin", "test", "time-budget", "--cases", file.to_str().unwrap(), "--json"]);
    assert_eq!(ran.stdout.matches("\"key\": \"deadline_s\"").count(), 1, "{ran:?}");
    assert!(ran.status == 1 && ran.stdout.matches("\"key\"").count() == 1 && ran.stdout.contains("600"), "{ran:?}");
}
