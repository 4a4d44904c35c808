//! Never twice: `request_id`, unknown outcomes, and processes that die in the middle of a change.

use serde_json::{Value, json};

use crate::support::{Labgate, Sim, eventually, instrument, load_bench};

fn viscometer() -> (Sim, Labgate, Value) {
    let sim = Sim::start("viscometer");
    let labgate = Labgate::with(&(instrument("visco", "lads", &sim) + "timeout_s = 60\n"));
    (sim, labgate, json!({"alias": "visco", "template_name": "Analytical Method C (short)", "request_id": "run-1"}))
}

#[test]
fn a_repeated_request_gets_the_first_result_from_any_process_even_with_the_instrument_off() {
    let (sim, labgate, order) = viscometer();
    let mut both =
        [labgate.serve(), labgate.serve()].map(|mut it| (it.begin_call("lads_start_program", order.clone()), it));
    let results = both.each_mut().map(|(call, agent)| agent.end_call(*call).unwrap());
    let repeats = results.iter().filter(|it| it["repeated"] == true).count();
    assert_eq!((repeats, &results[0]["invocation"], sim.changes().len()), (1, &results[1]["invocation"], 1));
    drop((both, sim));
    let again = labgate.serve().call("lads_start_program", order);
    assert_eq!(
        [&again["invocation"]["run_id"], &again["witness_hash"]],
        [&json!("Run-0001"), &results[0]["witness_hash"]]
    );
    assert_eq!(labgate.phases(), ["accepted", "completed", "observed"]);
}

#[test]
fn a_request_id_is_bound_to_its_arguments_and_claimed_only_by_what_was_accepted() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    agent.refusal("load_set", json!({"resistance_ohm": 0.1, "request_id": "a"}), "refused");
    agent.call("load_set", json!({"current_a": 1, "request_id": "a", "dry_run": true}));
    agent.call("load_set", json!({"current_a": 2, "request_id": "a"}));
    assert_eq!(
        agent.call("load_set", json!({"current_a": "2.0", "request_id": "a", "dry_run": false}))["repeated"],
        true
    );
    agent.refusal("load_set", json!({"current_a": 3, "request_id": "a"}), "other arguments");
    agent.refusal("load_set_input", json!({"on": true, "request_id": "a"}), "another tool");
    assert_eq!(load.changes(), [":CURRent 2"]);

    load.fault(json!({"kind": "reject", "on": "CURRent 4"}));
    agent.refusal("load_set", json!({"current_a": 4, "request_id": "b"}), "rejected");
    agent.refusal("load_set", json!({"current_a": 4, "request_id": "b"}), "The first time, the instrument rejected");
    assert_eq!(load.changes().len(), 2);
}

#[test]
fn after_kill_9_the_run_is_unknown_and_only_a_person_can_start_it_again() {
    let (sim, labgate, mut order) = viscometer();
    sim.fault(json!({"kind": "silence", "on": "StartProgram"}));
    let mut agent = labgate.serve();
    agent.begin_call("lads_start_program", order.clone());
    eventually("the run has started", || sim.changes().len() == 1);
    let mut bystander = labgate.serve();
    bystander.call("list_rules", json!({}));
    assert_eq!(labgate.phases(), ["accepted"], "a live service's change is no orphan");
    labgate.signal_service("KILL");

    let mut agent = labgate.serve();
    eventually("the orphan has its outcome", || labgate.phases() == ["accepted", "unknown"]);
    agent.refusal("lads_start_program", order.clone(), "unknown whether it took effect");
    eventually("the run has ended", || sim.state()["running"] == false);
    order["request_id"] = json!("run-2");
    let refusal = agent.refusal("lads_start_program", order.clone(), "repeat-after-unknown");
    assert_eq!(sim.changes().len(), 1);
    labgate.run(&["approve", refusal["approval_id"].as_str().unwrap(), "--yes"]);
    agent.call("lads_start_program", order.clone());
    order["request_id"] = json!("run-3");
    order["dry_run"] = json!(true);
    eventually("the run has ended", || sim.state()["running"] == false);
    assert_eq!(agent.call("lads_start_program", order)["ok"], true);
}

#[test]
fn an_absolute_value_may_be_set_again_after_an_unknown_outcome() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    load.fault(json!({"kind": "drop", "on": "CURRent 2"}));
    agent.refusal("load_set", json!({"current_a": 2}), "unknown whether");
    agent.call("load_set", json!({"current_a": 2}));
    assert_eq!(load.changes(), [":CURRent 2", ":CURRent 2"]);
}

#[test]
fn what_is_remembered_follows_the_ledger_whatever_the_snapshot_says() {
    let (load, labgate) = load_bench("");
    let (first, snapshot) = (json!({"current_a": 1, "request_id": "a"}), labgate.home().join("witness/.recall.json"));
    let mut agent = labgate.serve();
    agent.call("load_set", first.clone());
    while !snapshot.exists() {
        agent.call("send_raw", json!({"command": "CURR 2\n".repeat(200)}));
    }
    let (sent, saved) = (load.changes().len(), std::fs::read(&snapshot).unwrap());
    for content in [&saved[..], &saved[..saved.len() / 2]] {
        std::fs::write(&snapshot, content).unwrap();
        assert_eq!(labgate.serve().call("load_set", first.clone())["repeated"], true);
    }
    assert_eq!(load.changes().len(), sent);
    std::fs::remove_dir_all(labgate.home().join("witness")).unwrap();
    labgate.write("witness/.recall.json", saved);
    assert!(labgate.serve().call("load_set", first).get("repeated").is_none());
}
