//! Input past a limit is refused before a tree is built of it, and gets its answer.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::labgate::Ran;
use crate::support::{Labgate, load_bench};

/// With so many MiB for its heap and stacks. The address space cannot be capped, as plugins reserve much of it.
fn capped(labgate: &Labgate, mib: usize, arguments: &[&str]) -> Command {
    let command = labgate.command(arguments);
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("ulimit -c 0; ulimit -d {}; exec \"$0\" \"$@\"", mib << 10));
    shell.arg(command.get_program()).args(command.get_args()).env("TOKIO_WORKER_THREADS", "2");
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

fn run_capped(labgate: &Labgate, arguments: &[&str]) -> Ran {
    let output = capped(labgate, 250, arguments).output().unwrap();
    assert!(output.status.code().is_some(), "it was aborted: {output:?}");
    output.into()
}

fn objects(count: usize) -> String {
    format!("[{}0]", r#"{"a":0},"#.repeat(count))
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// A call with arguments as they are written, and with its tool and its `id` behind them.
fn send_call(agent: &mut Agent, id: u64, tool: &str, arguments: &str) {
    let params = format!(r#"{{"arguments":{arguments},"name":"{tool}"}}"#);
    agent.send(&format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":{id}}}"#));
}

fn error_of(agent: &mut Agent, id: u64) -> String {
    agent.end_call(id).unwrap_err()["error"].as_str().unwrap().into()
}

#[test]
fn a_configuration_nested_through_dotted_keys_is_a_rejected_edit_and_holds_up_no_stop() {
    let (load, labgate) = load_bench("");
    let whole = std::fs::read_to_string(labgate.home().join("labgate.toml")).unwrap();
    let mut agent = labgate.serve();
    agent.call("load_set_input", json!({"on": true}));
    let deep = format!("{{{}a=", "a.".repeat(49)).repeat(50) + "1" + &"}".repeat(50);
    labgate.configure(&format!("[rules.limits]\nx={deep}\n{whole}[instruments.broken]\n"));
    let fault = agent.call("list_rules", json!({}))["reload_error"].to_string();
    assert!(fault.contains("labgate.toml:2: it is nested deeper than the limit of 32"), "{fault}");
    drop(agent);
    assert!(labgate.startup_error().contains("nested deeper"));
    let sent = load.changes().len();
    let stopped = labgate.run(&["stop", "load", "--json"]).json();
    assert!(stopped["instruments"][0]["status"] == "confirmed" && load.changes().len() > sent, "{stopped}");

    labgate.configure(&format!("rules.limits = {{ bounds = [] }} # {deep}\n{whole}description = '{deep}'\n"));
    assert_eq!(labgate.run(&["call", "list_rules"]).status, 0);
}

#[test]
fn arguments_of_very_many_values_are_refused_in_little_memory() {
    let (load, labgate) = load_bench("");
    let mut agent = Agent::start(capped(&labgate, 400, &["serve"]));
    for (id, tool, count) in [(101, "witness_note", 200_000), (102, "load_set", 2_000_000)] {
        send_call(&mut agent, id, tool, &format!(r#"{{"text":{}}}"#, objects(count)));
        assert!(error_of(&mut agent, id).contains("128 KiB"));
    }
    agent.call("load_set", json!({"current_a": 1}));
    assert_eq!(load.changes(), [":CURRent 1"]);
    assert_eq!(labgate.phases(), ["refused", "accepted", "completed"]);
}

#[test]
fn a_request_that_cannot_be_read_gets_an_error_with_its_id() {
    let labgate = Labgate::new();
    let mut agent = labgate.serve();
    send_call(&mut agent, 101, "witness_note", &format!(r#"{{"text":{}}}"#, nested(130)));
    send_call(&mut agent, 102, "witness_note", r#"{"text":"half of a pair: \ud83d"}"#);
    agent.send(&format!(r#"{{"jsonrpc":"2.0","method":"ping","params":{{"a":{}}},"id":"p"}}"#, nested(100_000)));
    send_call(&mut agent, 103, "witness_note", &json!({"text": nested(130)}).to_string());
    agent.end_call(103).unwrap();
    assert!(error_of(&mut agent, 101).contains("limit of 64 levels"));
    assert!(error_of(&mut agent, 102).contains("cannot be read"));
    assert!(agent.wait_for(|it| it["id"] == "p")["error"]["message"].to_string().contains("limit of 64 levels"));
    assert_eq!(labgate.phases(), ["noted"]);
}

#[test]
fn a_call_that_cannot_be_read_is_answered_in_a_session_with_no_handshake() {
    let labgate = Labgate::new();
    let mut agent = Agent::spawn(labgate.command(&["serve"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let text: Value = serde_json::from_str(&nested(100)).unwrap();
    let id = agent.begin("tools/call", json!({"_meta": meta, "name": "witness_note", "arguments": {"text": text}}));
    assert!(error_of(&mut agent, id).contains("limit of 64 levels"));
}

#[test]
fn a_message_past_16_mib_is_told_the_limit() {
    let labgate = Labgate::new();
    let mut agent = labgate.serve();
    let id = agent.begin_call("witness_note", json!({"text": "x".repeat(16 << 20)}));
    assert!(agent.reply(id)["error"]["message"].to_string().contains("limit of 16 MiB"));
    agent.call("witness_note", json!({"text": "x"}));
}

#[test]
fn a_stop_reaches_its_tool_whatever_its_arguments_are() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let long = |bytes: usize| format!(r#"{{"reason":"{}"}}"#, "x".repeat(bytes));
    let deep = format!(r#"{{"reason":{}}}"#, nested(1000));
    let many = format!(r#"{{"reason":{}}}"#, objects(200_000));
    let unreadable = ["\"all\"".into(), "null".into(), "[1]".into(), deep, many, long(1 << 20), long(17 << 20)];
    for (id, arguments) in (101..).zip(unreadable) {
        let sent = load.changes().len();
        send_call(&mut agent, id, "emergency_stop", &arguments);
        assert_eq!(agent.end_call(id).unwrap()["ok"], true);
        assert!(load.changes().len() > sent, "nothing was sent for {arguments:.40}");
    }
}

#[test]
fn files_of_very_many_parts_are_refused_in_little_memory() {
    let labgate = Labgate::new();
    let record = format!(r#"{{"ts":1,"channels":[],"values":{{}},"more":{}}}"#, objects(100_000));
    let check = ["check", "--model", "PLZ405W", "--file"];
    for (command, name, text, cause) in [
        (&["import"][..], "a.json", objects(3_900_000), "640 MiB of memory"),
        (&["import"], "a.jsonl", format!("{record}\n").repeat(38), "640 MiB of memory"),
        (&check, "a.scpi", "a\n".repeat(500_000), "limit of 50000 lines"),
        (&check, "a.scpi", format!("{}a\n", "a;".repeat(200)).repeat(2500), "limit of 10000"),
        (
            &["serve", "--config"],
            "a.toml",
            format!("rules.limits.bounds=[{}]", "{},".repeat(340_000)),
            "limit of 50000",
        ),
    ] {
        let file = labgate.write(name, text);
        let ran = run_capped(&labgate, &[command, &[file.to_str().unwrap()]].concat());
        assert!(ran.status != 0 && ran.stderr.contains(cause), "{name}: {ran:?}");
    }
    let file = labgate.write("b.json", r#"[{"ts":1,"channels":["a"],"values":{"a":1}}]"#);
    assert_eq!(run_capped(&labgate, &["import", file.to_str().unwrap()]).status, 0);
}

#[test]
fn a_very_long_tool_name_is_cut() {
    let labgate = Labgate::new();
    let reply = labgate.serve().request("tools/call", json!({"name": "list_rules".repeat(400_000)}));
    let message = reply["error"]["message"].as_str().unwrap();
    assert!(message.contains("there is no tool `list_rules") && message.len() < 2000, "{message}");
}

#[test]
fn every_bound_is_listed_or_counted() {
    for count in [200, 2000] {
        let bound = |n| {
            format!("[[rules.limits.bounds]]\ninstrument='load'\nchannel='CH1'\nquantity='current'\nmax=1.{n:04}\n")
        };
        let (_load, labgate) = load_bench(&(0..count).map(bound).collect::<String>());
        let mut agent = labgate.serve();
        let result = agent.call("list_rules", json!({}));
        let rules = result["rules"].as_array().unwrap();
        let limits = rules.iter().find(|rule| rule["name"] == "limits").unwrap();
        let left_out = limits["limits_left_out"].as_u64().unwrap_or(0);
        assert_eq!(limits["limits"].as_array().unwrap().len() as u64 + left_out, count);
        assert_eq!(left_out == 0, count == 200);
        assert!(result.to_string().len() <= 24_000);
        let instructions = agent.server["instructions"].as_str().unwrap();
        assert!(instructions.len() <= 2048 && instructions.ends_with("more: call list_rules"), "{instructions}");
    }
}
