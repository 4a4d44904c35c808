//! MCP and the command line, as clients and shells see them.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::{Labgate, load_bench};

#[test]
fn every_revision_with_a_handshake_is_served() {
    let (_load, labgate) = load_bench("");
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut agent = Agent::start_as(labgate.command(&["serve"]), revision, json!({}));
        assert_eq!(agent.server["protocolVersion"], revision);
        assert_eq!(agent.call("idn", json!({}))["model"], "PLZ405W");
    }
}

#[test]
fn schemas_are_plain_and_annotations_are_true() {
    fn check(schema: &Value, tool: &Value) {
        for key in ["$ref", "$defs", "$schema", "allOf", "oneOf", "format"] {
            assert!(schema.get(key).is_none(), "{key} in {tool}");
        }
        assert!(schema["type"].is_string() || schema["anyOf"].is_array(), "{schema} in {tool}");
        let properties = schema["properties"].as_object().into_iter().flat_map(|all| all.values());
        properties.chain(schema.get("items")).for_each(|inner| check(inner, tool));
    }
    let labgate = Labgate::new().raw();
    for tool in labgate.serve_with(&["--demo"]).tools() {
        check(&tool["inputSchema"], &tool);
        assert!(tool["description"].as_str().unwrap().len() > 20, "{tool}");
        let changes = tool["inputSchema"]["properties"].get("dry_run").is_some();
        assert!(!changes || tool["annotations"]["destructiveHint"] == true, "{tool}");
        assert!(!changes || tool["annotations"]["readOnlyHint"] == false, "{tool}");
    }
}

#[test]
fn bad_arguments_name_the_cause_and_reach_no_instrument() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    for (arguments, cause) in [
        (json!({"resistance_ohms": 5}), "did you mean `resistance_ohm`?"),
        (json!({"current_a": 1, "dryrun": true}), "did you mean `dry_run`?"),
        (json!({"current_a": "nan"}), "`current_a` is not of type"),
        (json!({"current_a": "1;*RST"}), "`current_a` is not of type"),
        (json!({"resistance_ohm": 0}), "`resistance_ohm` is less than or equal to"),
        (json!({"current_a": 1, "instrument": "laod"}), "did you mean `load`?"),
        (json!({"current_a": 1, "power_w": 1}), "exactly one of"),
        (json!({"instrument": "x".repeat(2 << 20)}), "128 KiB"),
    ] {
        assert!(agent.refusal("load_set", arguments, cause)["witness_hash"].is_string());
    }
    assert_eq!(agent.request("tools/call", json!({"name": "load_sett"}))["error"]["code"], -32602);
    agent.send(&"this is not JSON");
    assert_eq!(load.changes(), [""; 0]);
    agent.call("load_set", json!({"current_a": "1.5", "power_w": null}));
    assert_eq!(load.changes(), [":CURRent 1.5"]);
}

#[test]
fn call_goes_through_the_same_gate_and_its_status_tells_how_it_went() {
    let (load, labgate) = load_bench("");
    assert_eq!(labgate.run(&["call", "load_set", r#"{"current_a": 1}"#]).status, 0);
    let refused = labgate.run(&["call", "load_set", r#"{"resistance_ohm": 0.1}"#]);
    assert_eq!((refused.status, &refused.json()["verdicts"][0]["ok"]), (1, &json!(false)));
    assert_eq!(labgate.run(&["call", "load_set", "{current_a: 1}"]).status, 2);
    assert_eq!(labgate.run(&["call", "no_such_tool"]).status, 2);
    assert_eq!(load.changes(), [":CURRent 1"]);
}

#[test]
fn the_demo_tells_its_story_and_leaves_nothing_behind() {
    let (labgate, folder) = (Labgate::new(), tempfile::tempdir().unwrap());
    let ran: crate::support::labgate::Ran = labgate.command(&["demo"]).current_dir(&folder).output().unwrap().into();
    assert_eq!(ran.status, 0, "{ran:?}");
    for part in
        ["fix: CONDuctance 0.01", "reads back 100.0 Ω", "ArbitraryExec", "holds sample oil-a", "Ledger verified"]
    {
        assert!(ran.stdout.contains(part), "no {part:?} in {}", ran.stdout);
    }
    let without_hashes = |text: &str| -> String {
        let is_hash = |word: &&str| word.len() == 12 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        text.split_whitespace().filter(|word| !is_hash(word)).collect()
    };
    let readme = without_hashes(include_str!("../../../README.md"));
    assert!(readme.contains(&without_hashes(&ran.stdout)), "README.md does not show this:\n{}", ran.stdout);
    assert_eq!(folder.path().read_dir().unwrap().count() + labgate.home().read_dir().unwrap().count(), 0);
}

#[test]
fn the_served_demo_keeps_out_of_the_real_ledger() {
    let labgate = Labgate::new();
    labgate.serve_with(&["--demo"]).call("load_set", json!({"instrument": "load", "current_a": 1}));
    assert_eq!(labgate.phases(), [""; 0]);
    let demo_home = labgate.home().join("demo");
    let listed =
        Labgate::new().env("LABGATE_HOME", demo_home.to_str().unwrap()).run(&["witness", "list", "--json"]).json();
    assert_eq!(listed["records"][0]["simulated"], true);
}

#[test]
fn a_message_past_16_mib_is_refused_and_the_session_goes_on() {
    let labgate = Labgate::new();
    let mut agent = labgate.serve();
    let text = "x".repeat(16 << 20);
    agent.send(&format!(r#"{{"jsonrpc":"2.0","id":99,"method":"ping","params":{{"padding":"{text}"}}}}"#));
    assert_eq!(agent.reply(99)["error"]["code"], -32600);
    assert!(agent.call("list_instruments", json!({}))["instruments"].is_array());
}
