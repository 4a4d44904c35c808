//! The rules in force in the ledger, and the summary that a report starts with.

use std::fs;

use serde_json::json;

use crate::support::calls::{bound, entry, output, supply_bench, volts};
use crate::support::report::assert_says;
use crate::support::{Labgate, Sim, eventually, instrument};

fn limits(most: f64) -> String {
    let bounds =
        [entry("psu CH1 voltage", &format!("max = {most}")), entry("psu CH3 measured-current", "max = \"500 mA\"")];
    format!("[rules.limits]\nbounds = [{}]\n", bounds.join(", "))
}

fn ways(labgate: &Labgate) -> Vec<String> {
    let records = labgate.all_records();
    let differences = records.iter().filter_map(|it| it["in_force"]["differences"].as_array()).flatten();
    differences.map(|it| it["way"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_limit_that_is_raised_and_put_back_with_no_service_is_on_record_with_each_calls_limits() {
    let psu = Sim::start("dp832");
    let labgate = Labgate::new();
    for (most, set) in [(3.5, 3.0), (3.5, 3.1), (30.0, 12.0), (3.5, 2.0)] {
        labgate.configure(&(instrument("psu", "rigol-dp800", &psu) + "model = \"DP832\"\n" + &limits(most)));
        labgate.call("supply_set", json!({"channel": "CH1", "voltage_v": set, "job_id": format!("at {set}")}));
        labgate.run(&["service", "stop"]);
    }
    assert_eq!(ways(&labgate), ["loosened", "tightened"]);
    let [summary, whole] = labgate.report(&[]);
    let loosened = "Was: The voltage setting on CH1 of psu stays at most 3.5 V. Now: The voltage setting on CH1 of psu stays at most 30 V.";
    assert_says(
        &summary,
        &["Loosened limits (1)", loosened, "2 to 12 V ≤ 3.5 V, then ≤ 30 V, then ≤ 3.5 V past the stricter limit"],
    );
    assert_says(&whole, &["job at 3.1, held to rules 1", "job at 12, held to rules 2", "job at 2, held to rules 3"]);
    assert_says(&labgate.report(&["--job-id", "at 12"])[0], &[loosened]);
    assert!(!labgate.report(&["--job-id", "at 2"])[0].contains("Loosened limits ("));
}

#[test]
fn each_configuration_and_description_is_kept_by_its_hash_and_no_secret_anywhere() {
    let (_bath, labgate) =
        crate::support::calls::bath_bench("[[notify]]\nurl = \"http://127.0.0.1:9/SECRET\" # was OLDSECRET\n");
    labgate.call("bath_set", json!({"pump": true}));
    let records = labgate.all_records();
    let files = records[0]["in_force"]["files"].as_array().unwrap();
    assert_eq!((files.len(), &files[0]["sha256"]), (2, &records[1]["hashes"]["configuration"]));
    let copy = |at: usize| {
        fs::read_to_string(
            labgate.home().join(format!("configurations/{}.toml", files[at]["sha256"].as_str().unwrap())),
        )
        .unwrap()
    };
    assert!(copy(0).contains("[instruments.bath]") && !(copy(0) + &json!(records).to_string()).contains("SECRET"));
    let description = fs::read_to_string(labgate.home().join("bath.toml")).unwrap();
    labgate.run(&["service", "stop"]);
    labgate.write("bath.toml", format!("pacing_ms = 1\n{description}"));
    labgate.call("bath_set", json!({"pump": false}));
    assert_says(&labgate.report(&[])[0], &["Edits that may loosen (1)", "[instruments.bath] or a file that it names"]);
    assert_eq!(copy(1).parse::<toml::Table>().unwrap(), description.parse().unwrap());
}

#[test]
fn a_nights_summary_names_what_was_left_on_loosened_tripped_refused_and_run() {
    let (psu, labgate) = supply_bench(&limits(3.5));
    let mut agent = labgate.serve();
    agent.refusal("supply_set", volts("CH1", 12.0), "limits");
    labgate.configure(&(instrument("psu", "rigol-dp800", &psu) + &limits(30.0)));
    psu.panel("APPL CH3,3.3,2");
    psu.panel("BOARD 33");
    agent.call("supply_set_output", json!({"channel": "CH3", "on": true, "job_id": "board"}));
    psu.panel("BOARD 1");
    labgate.trip();
    eventually("it is reset", || labgate.run(&["reset"]).status == 0);
    let steps = json!([{"tool": "supply_set", "arguments": volts("CH1", 12.0)}, {"tool": "supply_set_output", "arguments": output("CH1", true)}, {"wait_s": 0.2, "check": "v > 1"}]);
    let signal = crate::support::jobs::signal("v", "psu CH1 measured-voltage");
    agent.call(
        "procedure",
        json!({"name": "soak", "job_id": "soak", "signals": [signal], "every_s": 0.05, "steps": steps, "wait_s": 250}),
    );

    let [summary, _] = labgate.report(&["--since", "1 day ago"]);
    #[rustfmt::skip]
    assert_says(&summary, &[
        "Left on (1) psu CH1 has been on since", "Trips (1)", "psu tripped (switch-off confirmed): measured-current on CH3", "Loosened limits (1)",
        "Refusals (1)", "would be 12 V", "The procedure soak completed and passed", "These records hold no stops, failures, approvals.",
        "≤ 500 mA beyond the limit", "measured-voltage",
    ]);
    assert_says(&labgate.report(&["--job-id", "board"])[0], &["Left on (0)", "Trips (1)"]);
    labgate.call("witness_note", json!({"text": "morning"}));
    let morning = labgate.records().pop().unwrap()["timestamp_utc"].take();
    assert_says(&labgate.report(&["--since", morning.as_str().unwrap()])[0], &["psu CH1 has been on since"]);
    agent.call("supply_set_output", output("CH1", false));
    assert_says(&labgate.report(&[])[0], &["Left on (0)"]);
    assert_says(&labgate.report(&["--job-id", "soak"])[0], &["psu CH1 was left on, and was off by"]);
}

#[test]
fn a_long_log_folds_into_one_entry_with_its_plot() {
    let (_psu, labgate) = supply_bench("");
    let read = json!({"tool": "supply_get_state", "arguments": {"channel": "CH1"}});
    let mut agent = labgate.serve();
    agent.call("sweep", json!({"reads": [read], "count": 120, "dwell_s": 0, "job_id": "soak", "wait_s": 250}));
    (0..40).for_each(|_| _ = agent.call("supply_get_state", json!({"channel": "CH2", "job_id": "polled"})));
    for (job, folded) in [("soak", "120 readings, up to"), ("polled", "10 readings, up to")] {
        let page = labgate.run(&["witness", "report", "--job-id", job]).stdout;
        assert!(page.contains(folded) && page.matches("<img").count() == 1, "{job}: {page:.5000}");
    }
}

#[test]
fn a_record_is_found_by_each_instrument_that_it_names_and_a_misspelt_name_is_said_to_be_one() {
    let psu = Sim::start("dp832");
    let labgate = Labgate::with(&(instrument("psu", "rigol-dp800", &psu) + &bound("psu CH1 voltage", "max = 5")));
    let mut agent = labgate.serve();
    agent.refusal("send_raw", json!({"instrument": "psu", "command": "VOLT 1"}), "switched off");
    agent.call("sweep", json!({"reads": [{"tool": "supply_get_state"}], "count": 1, "job_id": "burn-in"}));
    let listed = labgate.run(&["witness", "list", "--instrument", "psu"]).stdout;
    assert_says(&listed, &["send_raw", "begun", "ended", "CH1 measured-current 0 A"]);
    for (filter, name, meant) in [("--instrument", "pus", "`psu`"), ("--job-id", "burn-im", "`burn-in`")] {
        for command in ["list", "report", "export"] {
            let ran = labgate.run(&["witness", command, filter, name]);
            assert_says(&(ran.stdout + &ran.stderr), &["no record names the", meant]);
        }
    }
    assert!(
        !labgate
            .run(&["witness", "list", "--instrument", "PSU", "--phase", "tripped"])
            .stdout
            .contains("no record names")
    );
}

#[test]
fn a_report_holds_the_check_against_a_checkpoint() {
    let labgate = Labgate::new();
    ["one", "two"].iter().for_each(|text| _ = labgate.call("witness_note", json!({"text": text})));
    let checkpoint = labgate.write("checkpoint.json", labgate.run(&["witness", "checkpoint"]).stdout);
    let options = ["witness", "report", "--checkpoint", checkpoint.to_str().unwrap()];
    assert_says(&labgate.report(&options[2..])[0], &["It matches the checkpoint", "this machine's own key"]);
    let file =
        labgate.home().join(format!("witness/{}.jsonl", &labgate.records()[0]["timestamp_utc"].as_str().unwrap()[..7]));
    fs::write(&file, fs::read_to_string(&file).unwrap().split_inclusive('\n').next().unwrap()).unwrap();
    let ran = labgate.run(&options);
    assert!(ran.status == 1 && ran.stdout.contains("the tail was cut off"), "{ran:?}");
}

#[test]
fn what_is_left_open_or_happened_later_is_not_passed_off_as_well() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    agent.call("supply_set_output", json!({"channel": "CH1", "on": true, "job_id": "first"}));
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 2, "job_id": "second"}));
    assert_says(
        &labgate.report(&["--job-id", "first"])[0],
        &["been through more than this page shows", "other work (1)"],
    );

    let read =
        json!({"tool": "supply_get_state", "arguments": {"channel": "CH1", "sample_id": "one"}, "check": "v > 9"});
    let signal = crate::support::jobs::signal("v", "psu CH1 measured-voltage");
    let _ =
        agent.try_call("procedure", json!({"job_id": "batch", "signals": [signal], "steps": [read], "wait_s": 250}));
    assert_says(&labgate.report(&["--sample-id", "one"])[0], &["The job batch failed a check"]);
    let results = labgate.run(&["witness", "export", "--results", "--sample-id", "one"]).stdout;
    assert_eq!(results.matches("measured-voltage").count(), 1, "the trial reading is no result: {results}");

    psu.panel("OUTP:OVP:VAL CH2,1;:OUTP:OVP CH2,ON;:APPL CH2,5;:OUTP CH2,ON");
    agent.call("supply_get_state", json!({"channel": "CH2"}));
    agent.call("supply_set_output", output("CH1", true));
    psu.fault(json!({"kind": "ignore", "on": "OUTP", "lasting": true}));
    assert!(agent.try_call("supply_set_output", output("CH1", false)).is_err() && psu.is_on("CH1"));
    assert_says(&labgate.report(&[])[0], &["Left on (1) psu CH1", "psu CH2 was read with its own OVP tripped"]);
}

#[test]
fn an_output_is_followed_by_its_instrument_whatever_becomes_of_its_alias_or_address() {
    let [first, second, moved] =
        ["A", "B", "A"].map(|serial| Sim::start_with(&["dp832", "--port", "0", "--serial", serial]));
    let labgate = Labgate::new();
    let switch = |alias, psu: &Sim, on| {
        labgate.configure(&instrument(alias, "rigol-dp800", psu));
        labgate.call("supply_set_output", output("CH1", on));
        labgate.run(&["service", "stop"]);
        labgate.report(&[])[0].clone()
    };
    assert_says(&switch("old", &first, true), &["Left on (1) old CH1"]);
    assert_says(&switch("new", &first, false), &["Left on (0)"]);

    switch("psu", &first, true);
    assert_says(&switch("psu", &second, false), &["Left on (1) psu CH1", "has since been given to another instrument"]);
    assert!(first.is_on("CH1"));
    assert_says(&switch("psu", &moved, false), &["Left on (0)"]);
}
