//! The demo bench takes the operator's rules, and the commands that take `--demo` reach it.

use serde_json::json;

use crate::sandbox::RULE;
use crate::support::labgate::Ran;
use crate::support::{Labgate, Sim, instrument};

fn limit(volts: f64) -> String {
    format!(
        "[[rules.limits.bounds]]\ninstrument = \"psu\"\nchannel = \"CH1\"\nquantity = \"voltage\"\nmax = {volts}\n# end\n"
    )
}

fn set(labgate: &Labgate, volts: f64) -> Ran {
    labgate.run(&["call", "--demo", "supply_set", &json!({"channel": "CH1", "voltage_v": volts}).to_string()])
}

#[test]
fn the_demo_takes_its_rules_from_a_file_that_may_be_edited_while_it_serves() {
    let labgate = Labgate::new();
    let file = labgate.write("limits.toml", format!("operator = \"Bench 4\"\n{}", limit(3.6)));
    let mut agent = labgate.serve_with(&["--demo", "--config", file.to_str().unwrap()]);
    let five = json!({"channel": "CH1", "voltage_v": 5});
    agent.refusal("supply_set", five.clone(), "limits");
    labgate.write("limits.toml", format!("operator = \"Bench 4\"\n{}", limit(5.5)));
    agent.call("supply_set", five);
    let listed = labgate.run(&["witness", "list", "--demo", "--json", "--phase", "accepted"]).json();
    assert_eq!(listed["records"][0]["operator"], "Bench 4");
}

#[test]
fn a_call_from_the_shell_reaches_the_served_demo_under_the_same_limits() {
    let labgate = Labgate::new();
    let mut agent = labgate.serve_with(&["--demo"]);
    labgate.write("demo/labgate.toml", limit(3.6));
    agent.refusal("supply_set", json!({"channel": "CH1", "voltage_v": 5}), "limits");
    assert_eq!([set(&labgate, 3.3).status, set(&labgate, 5.0).status], [0, 1]);
    let state = agent.call("supply_get_state", json!({}));
    assert_eq!(state["channels"]["CH1"]["setpoints"]["voltage_v"], 3.3, "{state}");
    labgate.run(&["stop"]);
    assert!(set(&labgate, 1.0).stdout.contains("labgate reset"));
    labgate.run(&["reset"]);

    drop(agent);
    let alone = set(&labgate, 3.3);
    assert!(alone.status == 0 && alone.stderr.contains("this one call"), "{alone:?}");
    let checked = labgate.run(&["check", "--demo", "--instrument", "psu", "SOUR1:VOLT 5"]);
    assert!(checked.status == 1 && checked.stdout.contains("3.6"), "{checked:?}");
    let replayed = labgate.run(&["witness", "replay", "--demo", "--json"]).json();
    assert_eq!([&replayed["plans"], &replayed["reproduced"]], [4, 4], "{replayed}");
}

#[test]
fn a_command_takes_the_files_that_the_served_demo_was_given() {
    let labgate = Labgate::new();
    let (file, rule) = (labgate.write("limits.toml", limit(3.6)), labgate.write("mine.wasm", RULE));
    let folder = labgate.write("mine/notes.txt", "").with_file_name("");
    let [file, rule, folder] = [&file, &rule, &folder].map(|path| path.to_str().unwrap());
    let mut agent = labgate.serve_with(&["--demo", "--config", file, "--plugins", folder]);
    assert_eq!([set(&labgate, 3.3).status, set(&labgate, 3.7).status], [0, 1]);
    let doctor = labgate.run(&["doctor", "--demo"]);
    assert!(
        doctor.status == 0 && doctor.stdout.contains("limits.toml") && doctor.stdout.contains("DP832"),
        "{doctor:?}"
    );

    let three = json!({"channel": "CH1", "voltage_v": 3});
    assert!(labgate.run(&["plugin", "install", rule]).stdout.contains("add --demo"));
    agent.call("supply_set", three.clone());
    assert!(!labgate.run(&["plugin", "install", "--demo", rule]).stdout.contains("add --demo"));
    agent.refusal("supply_set", three, "it refuses everything");
}

#[test]
fn a_rule_is_installed_for_the_demo_alone() {
    let labgate = Labgate::new();
    labgate.write("demo/labgate.toml", limit(3.6));
    let ran = labgate.run(&["plugin", "install", "--demo", labgate.write("mine.wasm", RULE).to_str().unwrap()]);
    assert!(ran.status == 0 && !labgate.home().join("plugins").exists(), "{ran:?}");
    assert!(set(&labgate, 3.3).stdout.contains("it refuses everything"));
}

#[test]
fn the_demo_reaches_no_configured_instrument() {
    let psu = Sim::start("dp832");
    let labgate = Labgate::with(&instrument("psu", "rigol-dp800", &psu));
    let file = labgate.home().join("labgate.toml");
    let ran = labgate.run(&["serve", "--demo", "--config", file.to_str().unwrap()]);
    assert!(ran.status == 2 && ran.stderr.contains("labgate.toml:1: the demo has instruments of its own"), "{ran:?}");
    assert_eq!((set(&labgate, 3.3).status, psu.connections()), (0, 0));
}

#[test]
fn an_empty_ledger_points_to_that_of_the_demo() {
    let labgate = Labgate::new();
    assert_eq!(labgate.run(&["witness", "list"]).stderr, "");
    set(&labgate, 3.3);
    for (command, found) in [("list", "supply_set"), ("verify", "Verified"), ("report", "supply_set")] {
        assert!(labgate.run(&["witness", command]).stderr.contains("add --demo"));
        let ran = labgate.run(&["witness", command, "--demo"]);
        assert!(ran.status == 0 && ran.stdout.contains(found), "{ran:?}");
    }
}
