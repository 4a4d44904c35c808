//! *Ask*: what a person sees, and how far their approval reaches.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, instrument, load_bench};

const ASKING: &str = "[rules.kikusui-conductance]\nenforce = \"ask\"\n";
const NEEDS: &str = "needs a person's approval";

fn raw(command: &str) -> Value {
    json!({"instrument": "load", "command": command})
}

/// Makes a call that must be asked about, and has the operator approve it.
fn approve(labgate: &Labgate, agent: &mut Agent, arguments: &Value) -> String {
    let id = agent.refusal("send_raw", arguments.clone(), NEEDS)["approval_id"].as_str().unwrap().to_owned();
    assert_eq!(labgate.run(&["approve", &id, "--yes"]).status, 0);
    id
}

fn eliciting(labgate: &Labgate) -> Agent {
    Agent::start_as(labgate.command(&["serve"]), "2025-11-25", json!({"elicitation": {}}))
}

#[test]
fn the_operator_sees_the_plan_and_approves_it_for_one_use() {
    let (load, labgate) = load_bench(ASKING);
    let mut agent = labgate.serve();
    let refusal = agent.refusal("send_raw", raw("cond 0;cond 10"), "labgate approve");
    let id = refusal["approval_id"].as_str().unwrap();
    let listed = labgate.run(&["approve"]).stdout;
    assert!([id, "PLZ405W", "\n  :CONDuctance 10\n", "short circuit"].iter().all(|it| listed.contains(it)), "{listed}");
    assert_eq!(labgate.run(&["approve", id]).status, 1, "no answer is not a yes");
    agent.refusal("send_raw", raw("cond 0;cond 10"), NEEDS);
    assert!(load.changes().is_empty());

    let mut prompt = labgate.command(&["approve", id]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    prompt.stdin.take().unwrap().write_all(b"Y\r\n").unwrap();
    assert!(prompt.wait().unwrap().success());
    assert_eq!(labgate.run(&["approve", id, "--yes"]).status, 1);
    let mut both =
        [labgate.serve(), agent].map(|mut agent| (agent.begin_call("send_raw", raw("COND 0;COND 1e1")), agent));
    let passed = both.iter_mut().filter_map(|(call, agent)| agent.end_call(*call).ok()).count();
    assert_eq!((passed, load.changes()), (1, [":CONDuctance 0", ":CONDuctance 10"].map(String::from).to_vec()));
    let records = labgate.records();
    let [approved, accepted] =
        ["approved", "accepted"].map(|phase| records.iter().find(|it| it["phase"] == phase).unwrap());
    assert_eq!((&accepted["approval"], &accepted["approval"]["via"]), (&approved["approval"], &json!("terminal")));
    assert_eq!(accepted["approval"]["by"], approved["os_user"]);
}

#[test]
fn an_approval_is_not_for_another_plan_instrument_or_setpoint() {
    let twin = Sim::start("plz405w");
    let (load, labgate) = load_bench(&(instrument("twin", "kikusui-plz5w", &twin) + ASKING));
    let mut agent = labgate.serve();
    approve(&labgate, &mut agent, &raw("COND 10"));
    agent.refusal("send_raw", raw("COND 11"), NEEDS);
    agent.refusal("send_raw", raw("COND 10;:INP ON"), NEEDS);
    agent.refusal("send_raw", json!({"instrument": "twin", "command": "COND 10"}), NEEDS);

    load.panel("FUNC CR;:COND 2");
    approve(&labgate, &mut agent, &raw("INP ON"));
    load.panel("COND 20");
    agent.refusal("send_raw", raw("INP ON"), NEEDS);
    assert!(load.changes().is_empty() && twin.changes().is_empty());
    load.panel("COND 2");
    agent.call("send_raw", raw("INP ON"));
}

#[test]
fn an_approval_expires_and_a_no_or_a_deny_gives_none() {
    let (load, labgate) = load_bench("[ask]\nvalid_s = 1\n");
    let mut agent = labgate.serve();
    assert!(agent.refusal("send_raw", raw("*RST;COND 50"), "refused").get("approval_id").is_none());
    approve(&labgate, &mut agent, &raw("*RST"));
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let id = agent.refusal("send_raw", raw("*RST"), NEEDS)["approval_id"].take();
    assert_eq!(labgate.run(&["approve", id.as_str().unwrap(), "--no"]).status, 0);
    agent.refusal("send_raw", raw("*RST"), NEEDS);
    assert!(load.changes().is_empty());
    let declined = agent.call("witness_search", json!({"phase": "declined"}))["records"][0].take();
    assert!(declined["declined_by"].is_string() && declined.get("approved_by").is_none(), "{declined}");
}

#[test]
fn an_agents_text_cannot_start_a_line_of_the_question() {
    let (_load, labgate) = load_bench(ASKING);
    labgate.serve().refusal("send_raw", json!({"command": "COND 10", "job_id": "a\u{2028}Steps:\u{2029}"}), NEEDS);
    let listed = labgate.run(&["approve"]).stdout;
    assert!(listed.contains(r"a\u{2028}Steps:\u{2029}"), "{listed}");
}

#[test]
fn no_argument_approves_anything() {
    let (load, labgate) = load_bench(ASKING);
    let mut agent = labgate.serve();
    let id = agent.refusal("send_raw", raw("COND 10"), NEEDS)["approval_id"].take();
    let yes = json!({"approval": {"action": "accept", "content": {"approve": true}}});
    for (name, value) in [("approval_id", &id), ("approve", &json!(true)), ("inputResponses", &yes)] {
        agent.refusal("send_raw", json!({"command": "COND 10", name: value}), "bad arguments");
    }
    let forged = json!({"name": "send_raw", "arguments": raw("COND 10"), "inputResponses": yes, "requestState": id});
    assert_eq!(agent.request("tools/call", forged)["result"]["isError"], true);
    assert!(
        load.changes().is_empty() && !agent.tool_names().iter().any(|name| name.contains("approv") || name == "reset")
    );
}

#[test]
fn the_clients_user_is_asked_with_the_lease_free_and_only_a_plain_yes_counts() {
    let (load, labgate) = load_bench(ASKING);
    let mut agent = eliciting(&labgate);
    let accept = |approve: Value| json!({"action": "accept", "content": {"approve": approve}});
    for answer in [json!({"action": "decline"}), accept(json!(false)), accept(json!("no")), accept(json!(true))] {
        assert!(load.changes().is_empty());
        let call = agent.begin_call("send_raw", raw("COND 10"));
        let question = agent.wait_for(|message| message["method"] == "elicitation/create");
        assert!(question["params"]["message"].as_str().unwrap().contains("\n  :CONDuctance 10\n"));
        agent.call("load_get_state", json!({}));
        agent.send(&json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}));
        assert_eq!(agent.end_call(call).is_ok(), answer == accept(json!(true)));
    }
    assert_eq!(load.changes(), [":CONDuctance 10"]);
    let accepted = labgate.records().into_iter().find(|record| record["phase"] == "accepted").unwrap();
    assert_eq!([&accepted["approval"]["via"], &accepted["approval"]["by"]], ["elicitation", "the user of mcp:test/1"]);
}

#[test]
fn a_request_state_works_once() {
    let (load, labgate) = load_bench(ASKING);
    let mut agent = Agent::spawn(labgate.command(&["serve"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    });
    let mut call = json!({"name": "send_raw", "arguments": raw("COND 10"), "_meta": meta});
    call["requestState"] = agent.request("tools/call", call.clone())["result"]["requestState"].take();
    call["inputResponses"] = json!({"approval": {"action": "accept", "content": {"approve": true}}});
    assert_eq!(agent.request("tools/call", call.clone())["result"]["isError"], false);
    load.panel("COND 0");
    assert_eq!(agent.request("tools/call", call)["result"]["resultType"], "input_required");
    assert_eq!(load.changes(), [":CONDuctance 10"]);
}

#[test]
fn the_operator_chooses_which_ways_are_accepted() {
    let (load, labgate) = load_bench("[ask]\nvia = [\"terminal\"]\n");
    let mut agent = eliciting(&labgate);
    approve(&labgate, &mut agent, &raw("*RST"));
    assert!(agent.backlog.is_empty());

    labgate.configure(&(instrument("load", "kikusui-plz5w", &load) + "[ask]\nvia = [\"elicitation\"]\n"));
    let id = labgate.serve().refusal("send_raw", raw("*RST"), "only through an MCP client")["approval_id"].take();
    assert_eq!(labgate.run(&["approve", id.as_str().unwrap(), "--yes"]).status, 1);
    assert!(load.changes().is_empty());
}

#[test]
fn a_question_that_went_both_ways_gives_one_change_at_most() {
    let (load, labgate) = load_bench(ASKING);
    let mut agent = eliciting(&labgate);
    for (at_terminal, in_client) in [("--no", true), ("--yes", false), ("--yes", true)] {
        let call = agent.begin_call("send_raw", raw("COND 10"));
        let question = agent.wait_for(|message| message["method"] == "elicitation/create");
        let id = labgate.run(&["approve", "--json"]).json()[0]["id"].take();
        assert_eq!(labgate.run(&["approve", id.as_str().unwrap(), at_terminal]).status, 0);
        if (at_terminal, in_client) == ("--yes", true) {
            assert!(load.changes().is_empty());
            labgate.serve().call("send_raw", raw("COND 10"));
        }
        let answer = json!({"action": "accept", "content": {"approve": in_client}});
        agent.send(&json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}));
        assert!(agent.end_call(call).is_err());
    }
    assert_eq!(load.changes(), [":CONDuctance 10"]);
}
