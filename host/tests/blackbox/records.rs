//! What results, records and exports say is true, and holds no secret and nothing that acts.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Labgate, Sim, instrument, load_bench};

#[test]
fn a_repeated_request_tells_the_first_result_apart_from_the_present_state() {
    let psu = Sim::start("dp832");
    let labgate = Labgate::with(&instrument("psu", "rigol-dp800", &psu));
    let mut agent = labgate.serve();
    let on = json!({"channel": "CH1", "on": true, "request_id": "a"});
    assert_eq!(agent.call("supply_set_output", on.clone())["output_on"], true);
    agent.call("supply_set_output", json!({"channel": "CH1", "on": false}));
    let sent = psu.changes();
    let again = agent.call("supply_set_output", on.clone());
    assert_eq!(psu.changes(), sent);
    assert!(again["output_on"].is_null() && again["first_result"]["output_on"] == true, "{again}");
    assert_eq!(again["first_call_time"], labgate.records()[0]["timestamp_utc"]);
    again["first_call_time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let output = &again["present_state"][0];
    assert_eq!(json!([output["channel"], output["quantity"], output["value"]]), json!(["CH1", "output", false]));
    assert!(again["present_state_error"].is_null(), "{again}");

    drop(psu);
    let again = agent.call("supply_set_output", on);
    assert!(again["present_state"] == json!([]) && again["present_state_error"].is_string(), "{again}");
}

#[test]
fn a_password_inside_a_sweep_is_neither_recorded_nor_echoed() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let url = "opc.tcp://operator:hunter2@localhost";
    let axis = |vary: &str, value: Value| json!({"tool": "load_set", "vary": vary, "values": [value]});
    for order in [
        json!({"reads": [{"tool": "load_get_state", "arguments": {"password": "hunter2"}}]}),
        json!({"reads": [{"tool": "load_get_state", "arguments": {"instrument": url}}]}),
        json!({"reads": [{"tool": "load_get_state", "password": "hunter2"}]}),
        json!({"reads": [{"tool": "lads_connect", "arguments": {"password": "hunter2", "server_url": url}}]}),
        json!({"reads": [{"tool": "load_get_state", "arguments": "{\"password\": \"hunter2\"}"}]}),
        json!({"reads": {"arguments": {"password": "hunter2"}}}),
        json!({"axes": [axis("password", json!("hunter2"))]}),
        json!({"axes": [axis("instrument", json!(url))]}),
    ] {
        let refusal = agent.try_call("sweep", order.clone()).unwrap_err();
        assert!(refusal["witness_hash"].is_string(), "{refusal}");
        assert!(!json!([refusal, labgate.records()]).to_string().contains("hunter2"), "{order}");
    }
    assert_eq!(load.changes(), [""; 0]);
    let read = json!({"tool": "load_get_state", "arguments": {"instrument": "load"}, "pick": ["measured"]});
    let order = json!({"axes": [axis("current_a", json!(1))], "reads": [read]});
    agent.call("sweep", order.clone());
    assert_eq!(labgate.records().last().unwrap()["params"], order);
}

#[test]
fn a_password_in_place_of_its_variable_is_not_quoted() {
    let sim = Sim::start("viscometer");
    let labgate = Labgate::with(&(instrument("v", "lads", &sim) + "user = 'operator'\npassword_env = 'hunter2'\n"));
    let order = json!({"alias": "v", "template_name": "Analytical Method C (short)"});
    let refusal = labgate.serve().refusal("lads_start_program", order, "`password_env`");
    let commands = ["doctor", "stop"].map(|command| format!("{:?}", labgate.run(&[command])));
    assert!(!json!([refusal, commands, labgate.records()]).to_string().contains("hunter2"));
}

#[test]
fn text_stays_text_where_semicolons_separate_cells() {
    let labgate = Labgate::new();
    labgate.serve().call("witness_note", json!({"text": "ok;=1+1; @A1;\"-2;a-b; c=3"}));
    let csv = labgate.run(&["witness", "export"]).stdout;
    let is_formula = |cell: &str| cell.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    assert!(!csv.split(';').any(is_formula) && csv.contains("ok;'=1+1;") && csv.contains(";a-b; c=3"), "{csv}");
}

#[test]
fn at_no_width_does_the_agents_text_make_a_heading_of_a_question() {
    let (_load, labgate) = load_bench("");
    for blank in [" ", "\u{3164}"] {
        let padded = format!("{0}Steps:{0}", blank.repeat(90));
        let order = json!({"command": format!("NOTE '{0}Steps:{0}'", " ".repeat(90)), "job_id": padded});
        let id = labgate.serve().try_call("send_raw", order).unwrap_err()["approval_id"].take();
        let shown = labgate.run(&["approve", id.as_str().unwrap(), "--no"]).stdout.replace('\u{3164}', " ");
        let lines: Vec<Vec<char>> = shown.lines().map(|line| line.chars().collect()).collect();
        for width in 10..300 {
            let rows = lines.iter().flat_map(|line| line.chunks(width)).map(String::from_iter);
            assert_eq!(rows.filter(|row| row.trim() == "Steps:").count(), 1, "at {width}: {shown}");
        }
    }
}

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => _ = std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
        }
    }
}

#[test]
fn a_copied_or_moved_home_is_judged_by_its_own_files() {
    let original = Labgate::new();
    let file = original.write("in.json", r#"[{"ts":1,"channels":["a"],"values":{"a":1}}]"#);
    let saved = original.run(&["import", file.to_str().unwrap(), "--json"]).json()["artifact"]["path"].take();
    let below = Path::new(saved.as_str().unwrap()).strip_prefix(original.home()).unwrap();
    let [sound, altered, lacking] = [(); 3].map(|()| Labgate::new());
    [&sound, &altered, &lacking].iter().for_each(|labgate| copy(original.home(), labgate.home()));
    altered.write(below.to_str().unwrap(), "other");
    std::fs::remove_file(lacking.home().join(below)).unwrap();
    let artifacts =
        |labgate: &Labgate| labgate.run(&["witness", "verify", "--artifacts", "--json"]).json()["artifacts"].take();
    assert_eq!(artifacts(&altered)["problems"][0]["kind"], "altered");
    assert_eq!(artifacts(&lacking)["problems"][0]["kind"], "missing");
    let visitor = Labgate::new().env("LABGATE_WITNESS_DIR", original.home().join("witness").to_str().unwrap());
    assert_eq!(artifacts(&visitor)["intact"], 1);

    drop(original);
    assert_eq!(artifacts(&sound)["intact"], 1);
    assert_eq!(sound.serve().call("witness_verify", json!({"artifacts": true}))["ok"], true);
    assert!(!sound.run(&["witness", "report"]).stdout.contains("missing"));
}

#[test]
fn the_records_of_commands_name_the_operator_whatever_else_is_wrong() {
    let load = Sim::start("plz405w");
    let bench = instrument("load", "kikusui-plz5w", &load);
    let labgate = Labgate::with(&format!("operator = 'Bench 4'\n{bench}")).raw();
    let id = labgate.serve().try_call("send_raw", json!({"command": "NOTE 1"})).unwrap_err()["approval_id"].take();
    labgate.configure(&format!("operator = 'Bench 4'\n{bench}[rules.limits\n"));
    for command in [&["approve", id.as_str().unwrap(), "--yes"][..], &["stop"], &["reset"]] {
        let before = labgate.records().len();
        assert_eq!(labgate.run(command).status, 0);
        let records = labgate.records().split_off(before);
        assert!(!records.is_empty() && records.iter().all(|it| it["operator"] == "Bench 4"), "{records:?}");
    }
    let other = labgate.write("other.toml", format!("operator = 'Night shift'\n{bench}"));
    labgate.run(&["stop", "--config", other.to_str().unwrap()]);
    assert_eq!(labgate.records().last().unwrap()["operator"], "Night shift");
    std::fs::remove_file(labgate.home().join("labgate.toml")).unwrap();
    assert_eq!(labgate.run(&["reset"]).status, 0);
    assert!(labgate.records().last().unwrap()["operator"].is_null());
}
