//! Edits take effect between calls, are witnessed first, and never leave fewer rules by accident.

use serde_json::{Value, json};

use crate::plugins::{rebuilt, sha256};
use crate::sandbox::RULE;
use crate::support::agent::Agent;
use crate::support::load_bench;

const LIMIT: &str = "[rules.kikusui-conductance]\nmax_siemens = 0.25\n";

fn set(agent: &mut Agent, ohms: f64) -> Result<Value, Value> {
    agent.try_call("load_set", json!({"resistance_ohm": ohms}))
}

fn fault(agent: &mut Agent) -> String {
    agent.call("list_rules", json!({}))["reload_error"].as_str().unwrap_or("none").into()
}

#[test]
fn a_rule_is_added_replaced_and_removed_while_serving() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let file = labgate.write("plugins/unruly.wasm", RULE);
    agent.refusal("load_set", json!({"current_a": 1}), "it refuses everything");
    labgate.write("plugins/unruly.wasm", rebuilt(RULE));
    agent.refusal("load_set", json!({"current_a": 1}), "it refuses everything");
    assert_eq!(load.changes(), [""; 0]);
    std::fs::remove_file(file).unwrap();
    agent.call("load_set", json!({"current_a": 1}));

    assert_eq!(labgate.phases(), ["reloaded", "refused", "reloaded", "refused", "reloaded", "accepted", "completed"]);
    let hashes = [json!(sha256(RULE)), json!(sha256(&rebuilt(RULE))), Value::Null];
    for ((pair, change), hash) in labgate.records().chunks(2).zip(["added", "replaced", "removed"]).zip(hashes) {
        assert_eq!(pair[0]["changes"][0]["change"], change);
        assert_eq!(pair[0]["hashes"]["rules"]["unruly-rule"], hash);
        assert_eq!(pair[0]["hashes"]["rules"], pair[1]["hashes"]["rules"]);
    }
    assert_eq!(labgate.run(&["witness", "verify"]).status, 0);
}

#[test]
fn a_setting_changes_though_the_file_keeps_its_size_and_time() {
    let (_load, labgate) = load_bench(LIMIT);
    let mut agent = labgate.serve();
    set(&mut agent, 5.0).unwrap();
    let path = labgate.home().join("labgate.toml");
    let time = path.metadata().unwrap().modified().unwrap();
    let stricter = std::fs::read_to_string(&path).unwrap().replace("= 0.25", "= 0.15");
    labgate.configure(&stricter);
    std::fs::File::options().write(true).open(&path).unwrap().set_modified(time).unwrap();
    set(&mut agent, 4.5).unwrap_err();
    assert_eq!(labgate.records().last().unwrap()["hashes"]["configuration"], sha256(stricter.as_bytes()));
}

#[test]
fn a_half_saved_configuration_keeps_the_limits() {
    let (load, labgate) = load_bench(LIMIT);
    let mut agent = labgate.serve();
    let path = labgate.home().join("labgate.toml");
    let whole = std::fs::read_to_string(&path).unwrap();
    let head = whole.strip_suffix(LIMIT).unwrap();
    for (text, cause) in [
        (String::new(), "half saved"),
        (head.into(), "half saved"),
        (format!("# edited\n{head}[rules.kikusui-conductance]\n"), "half saved"),
        (whole[..whole.len() - 2].into(), "half saved"),
        (whole[..whole.len() - 8].into(), "labgate.toml:5"),
        (whole.clone() + "[[rules.limits.bounds]]\ninstrument = \"lod\"\n", "rule `limits`"),
    ] {
        labgate.configure(&text);
        set(&mut agent, 2.0).unwrap_err();
        assert!(fault(&mut agent).contains(cause), "expected {cause:?} for {text:?}: {}", fault(&mut agent));
    }
    std::fs::remove_file(path).unwrap();
    set(&mut agent, 2.0).unwrap_err();
    assert_eq!(load.changes(), [""; 0]);

    labgate.configure(&format!("{head}# end\n"));
    assert_eq!(set(&mut agent, 2.0).unwrap()["verdicts"], json!([]));
    assert_eq!(fault(&mut agent), "none");
}

#[test]
fn a_half_copied_plugin_stops_changes_and_is_witnessed_once() {
    let (load, labgate) = load_bench("[rules.unruly-rule]\ndo = \"allow\"\n");
    let file = labgate.write("plugins/unruly.wasm", RULE);
    let mut agent = labgate.serve();
    labgate.write("plugins/unruly.wasm", &RULE[..RULE.len() / 2]);
    for _ in 0..2 {
        assert_eq!(set(&mut agent, 5.0).unwrap_err()["verdicts"][0]["rule_id"], "reload-failed");
    }
    assert_eq!(labgate.phases(), ["refused"; 3]);
    assert!(load.changes().is_empty());
    assert_eq!(labgate.records()[2]["hashes"]["rules"]["unruly-rule"], sha256(RULE));
    assert!(fault(&mut agent).contains("damaged or incomplete"));
    std::fs::remove_file(&file).unwrap();
    assert!(fault(&mut agent).contains("there is no rule `unruly-rule`"));
    labgate.write("plugins/unruly.wasm", RULE);
    assert_eq!(fault(&mut agent), "none");
}

#[test]
fn a_required_rule_outlives_its_file() {
    let (_load, labgate) = load_bench("[plugins.unruly-rule]\nrequired = true\n");
    let file = labgate.write("plugins/unruly.wasm", RULE);
    let mut agent = labgate.serve();
    std::fs::remove_file(file).unwrap();
    agent.refusal("load_set", json!({"current_a": 1}), "is required");
    agent.refusal("load_set_input", json!({"on": false}), "it refuses everything");
    assert!(fault(&mut agent).contains("is required"));
}

#[test]
fn an_edit_that_cannot_be_witnessed_is_not_in_force() {
    let (load, labgate) = load_bench("");
    let file = labgate.write("plugins/unruly.wasm", RULE);
    let blocker = labgate.write("witness", "a file where the folder should be");
    let mut agent = labgate.serve();
    std::fs::remove_file(file).unwrap();
    agent.refusal("load_set", json!({"current_a": 1}), "the ledger cannot be written");
    assert!(
        agent.call("list_rules", json!({}))["rules"].to_string().contains("unruly-rule") && load.changes().is_empty()
    );
    std::fs::remove_file(blocker).unwrap();
    agent.call("load_set", json!({"current_a": 1}));
    assert_eq!(labgate.phases()[0], "reloaded");
}

#[test]
fn new_settings_are_held_against_the_connected_instrument() {
    let (_load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    set(&mut agent, 5.0).unwrap();
    let bound = "[[rules.limits.bounds]]\ninstrument = \"load\"\nchannel = \"CH7\"\nquantity = \"current\"\nmax = 1\n";
    labgate.configure(&(std::fs::read_to_string(labgate.home().join("labgate.toml")).unwrap() + bound));
    assert!(fault(&mut agent).contains("CH7"), "{}", fault(&mut agent));
}
