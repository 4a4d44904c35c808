//! A sweep whose service is killed is concluded by the next one.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::{Labgate, eventually, load_bench};

fn order(request_id: &str) -> Value {
    let axis = json!({"tool": "load_set", "vary": "current_a", "values": vec![0.5; 200]});
    let read = json!({"tool": "load_get_state", "pick": ["measured"]});
    json!({"axes": [axis], "reads": [read], "dwell_s": 0.2, "request_id": request_id, "job_id": request_id, "wait_s": 0})
}

/// The rows that it has at the least.
fn begin(agent: &mut Agent, request_id: &str) -> u64 {
    let poll = json!({"handle": agent.call("sweep", order(request_id))["handle"], "wait_s": 0.02});
    let mut rows = || agent.call("sweep_status", poll.clone())["rows"].as_u64().unwrap();
    eventually("it has rows", || rows() >= 2);
    rows()
}

fn ended(labgate: &Labgate) -> Vec<Value> {
    labgate.records().into_iter().filter(|record| record["phase"] == "ended").collect()
}

#[test]
fn the_next_start_ends_a_killed_sweep_once_with_its_rows_and_leaves_a_live_one_alone() {
    let (load, labgate) = load_bench("");
    let call = || assert_eq!(labgate.run(&["call", "list_instruments"]).status, 0);
    load.panel("INP ON");
    let mut first = labgate.serve();
    let rows = begin(&mut first, "first");
    call();
    assert!(ended(&labgate).is_empty());
    labgate.crash(first);
    call();
    call();
    let [record] = &ended(&labgate)[..] else { panic!("{:?}", labgate.phases()) };
    let begun = labgate.records().into_iter().find(|record| record["phase"] == "begun").unwrap();
    assert_eq!([&record["result"]["state"], &record["job_id"]], ["interrupted", "first"]);
    assert_eq!([&record["begun_sha256"], &record["artifacts"][0]], [&begun["sha256_hex"], &record["result"]["csv"]]);
    let csv = std::fs::read_to_string(record["result"]["csv"]["path"].as_str().unwrap()).unwrap();
    let saved = csv.lines().count() - 1;
    assert!(csv.starts_with("time_s (s),current_a (A),load.measured.") && record["result"]["rows"] == saved);
    let sent = load.changes();
    assert!(
        (rows as usize..=sent.len()).contains(&saved)
            && sent.iter().all(|it| it == ":CURRent 0.5" || it.ends_with(" OFF"))
    );
    assert_eq!(
        (&record["result"]["made_safe"][0]["status"], &load.state()["input"]),
        (&json!("confirmed"), &json!(false))
    );

    let mut second = labgate.serve();
    assert_eq!(second.refusal("sweep", order("first"), "labgate ended before")["csv"], record["result"]["csv"]);
    assert_eq!(load.changes(), sent);
    begin(&mut second, "second");
    labgate.crash(second);
    let _servers = [labgate.serve(), labgate.serve()];
    eventually("a server has ended it", || ended(&labgate).len() >= 2);
    call();
    assert_eq!(ended(&labgate).len(), 2);
    assert_eq!(labgate.run(&["witness", "verify", "--artifacts"]).status, 0);
}
