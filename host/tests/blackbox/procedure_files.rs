//! Saved procedures, and `labgate run`.

use std::process::Stdio;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::calls::NOTHING;
use crate::support::jobs::endless;
use crate::support::{eventually, load_bench, signal};

const DRAW: &str = r#"description = "Draws a current."
signals = [{ name = "i", instrument = "load", channel = "CH1", quantity = "measured-current" }]
repeat = "$times"

[parameters]
level = { unit = "A", min = 0.1, max = "2000 mA", default = 1 }
times = { min = 1, default = 1 }

[[steps]]
tool = "load_set"
arguments = { current_a = "$level" }

[[steps]]
tool = "load_set_input"
arguments = { on = true }
check = "i < 1.2"

[[teardown]]
tool = "load_set_input"
arguments = { on = false }
"#;

#[test]
fn an_agent_lists_the_saved_ones_and_runs_one_within_its_ranges() {
    let (load, labgate) = load_bench("");
    let content = format!("\u{feff}{}", DRAW.replace('\n', "\r\n"));
    labgate.write("procedures/Draw.TOML", &content);
    labgate.write("procedures/broken.toml", DRAW.replace("unit = ", "units = "));
    labgate.write("procedures/milli.toml", DRAW.replace("unit = \"A\"", "unit = \"mA\""));
    let outside = labgate.write("outside.toml", DRAW);
    let mut agent = labgate.serve();
    let saved = agent.call("procedure_status", json!({}))["saved"].take();
    assert_eq!((&saved[0]["name"], &saved[0]["parameters"]["level"]["unit"]), (&json!("Draw"), &json!("A")));
    assert!(saved[1]["error"].as_str().unwrap().contains("broken.toml:6: unknown name `units`"), "{saved}");
    for (arguments, cause) in [
        (json!({"saved": "draw", "with": {"level": 2.5}}), "`level`: it must be at most 2 A, and is 2.5"),
        (json!({"saved": "draw", "with": {"level": "1 V"}}), "is no number in A"),
        (json!({"saved": "draw", "with": {"levle": 1}}), "did you mean `level`"),
        (json!({"saved": "draw", "with": {"times": 1.5}}), "Draw.TOML:3"),
        (json!({"saved": "draw", "teardown": []}), "leave out `teardown`"),
        (json!({"saved": "milli"}), "`current_a` is in A, and `$level` is in mA"),
        (json!({"saved": "../outside"}), "has no procedure"),
        (json!({"file": outside}), "`labgate run` alone"),
    ] {
        agent.refusal("procedure", arguments, cause);
    }
    assert_eq!(load.changes(), NOTHING);
    let result =
        agent.call("procedure", json!({"saved": "draw", "with": {"level": "500 mA", "times": 2}, "wait_s": 250}));
    assert_eq!(
        (&result["name"], &result["checks_made"], &load.changes()[0]),
        (&json!("Draw"), &json!(2), &":CURRent 0.5".into())
    );
    let begun = &labgate.records_of("begun")[0];
    let hash = hex::encode(Sha256::digest(&content));
    assert_eq!(
        [&begun["result"]["file"]["sha256"], &begun["artifacts"][0]["sha256"], &result["file"]["sha256"]],
        [&hash[..]; 3]
    );
}

#[test]
fn the_exit_status_tells_pass_from_fail_and_from_what_did_not_start() {
    let (load, labgate) = load_bench("");
    let file = labgate.write("draw.toml", DRAW);
    let run = |more: &[&str]| labgate.run(&[&["run", file.to_str().unwrap()], more].concat());
    let dry = run(&["--dry-run"]);
    assert!(dry.status == 0 && dry.stdout.contains("current on CH1 of load from 1 to 1 A"), "{dry:?}");
    assert_eq!([run(&["--set", "level=3"]).status, labgate.run(&["run", "missing/draw.toml"]).status], [2, 2]);
    assert_eq!(load.changes(), NOTHING);
    let passed = run(&["--job-id", "board-7"]);
    assert!(passed.status == 0 && passed.stdout.contains("PASS  i < 1.2  1 A"), "{passed:?}");
    let failed = run(&["--set", "level=1500 mA", "--json"]);
    assert_eq!(
        (failed.status, &failed.json()["checks"][0]["value"], &load.state()["input"]),
        (1, &json!(1.5), &json!(false))
    );
    assert_eq!(labgate.records_of("begun")[0]["job_id"], "board-7");
}

#[test]
fn it_shows_progress_ctrl_c_cancels_and_a_detached_one_goes_on() {
    let (load, labgate) = load_bench("");
    let file = labgate.write("endless.json", endless().to_string());
    let arguments = ["run", file.to_str().unwrap()];
    let following = labgate.command(&arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("it waits", || {
        labgate.status()["jobs"][0]["progress"].as_str().is_some_and(|it| it.starts_with("step 3"))
    });
    let rows = || {
        labgate.call("procedure_status", json!({"handle": labgate.status()["jobs"][0]["handle"], "wait_s": 0}))["rows"]
            .as_u64()
    };
    eventually("it has waited a while", || rows() > Some(50));
    signal(following.id().into(), "INT");
    let ran: crate::support::labgate::Ran = following.wait_with_output().unwrap().into();
    assert!(
        ran.status == 1 && ran.stdout.contains("cancelled") && ran.stderr.contains("[4/5] step 3: until i < 0"),
        "{ran:?}"
    );
    assert_eq!(load.state()["input"], false);

    let handle = labgate.run(&[&arguments[..], &["--detach"]].concat()).stdout;
    eventually("it is on", || load.state()["input"] == true);
    assert_eq!(labgate.call("procedure_cancel", json!({"handle": handle.trim()}))["state"], "cancelled");
}
