//! The ledger through kills, torn lines, a wrong clock and a disk that fails.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::property::spelling::Dice;
use crate::support::{Labgate, Sim, instrument, load_bench};
use crate::witness::{PUBLISHED, chain, lines};

const PROCESSES: usize = 4;
const CALLS_PER_LIFE: usize = 6;
const ALIASES: [&str; 2] = ["left", "right"];

#[track_caller]
fn verified(labgate: &Labgate) -> Value {
    let ran = labgate.run(&["witness", "verify", "--json"]);
    assert_eq!(ran.status, 0, "{ran:?}");
    ran.json()
}

/// Two processes share each load, so they contend for a lease as well as for the ledger. `LABGATE_TEST_KILLS` raises
/// the number of kills.
#[test]
fn no_kill_leaves_a_change_unwitnessed_or_without_its_outcome() {
    let kills: usize = std::env::var("LABGATE_TEST_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let loads = ALIASES.map(|_| Sim::start("plz405w"));
    let table = |at: usize| instrument(ALIASES[at], "kikusui-plz5w", &loads[at]) + "timeout_s = 60\n";
    let labgate = &Labgate::with(&(table(0) + &table(1))).raw();
    let change = |at: usize, milliamperes: usize| json!({"instrument": ALIASES[at % 2], "command": format!("CURR {}", milliamperes as f64 / 1000.0)});
    std::thread::scope(|scope| {
        for process in 0..PROCESSES {
            scope.spawn(move || {
                let mut dice = Dice(process as u64);
                for life in (process..kills).step_by(PROCESSES) {
                    let mut agent = labgate.serve();
                    for call in 1..=CALLS_PER_LIFE {
                        agent.begin_call("send_raw", change(process, life * CALLS_PER_LIFE + call));
                    }
                    for _ in 0..=dice.below(2) {
                        let reply = agent.wait_for(|message| message.get("result").is_some());
                        assert_ne!(reply["result"]["isError"], true, "{reply}");
                    }
                    // The pause picks the moment of the kill; nothing depends on its length.
                    std::thread::sleep(Duration::from_micros(dice.below(40_000) as u64));
                }
            });
        }
    });
    let mut survivor = labgate.serve();
    (0..2).for_each(|at| _ = survivor.call("send_raw", change(at, 0)));

    let records = labgate.records();
    let in_phases = |phases: &[&str]| -> Vec<&Value> {
        records.iter().filter(|record| phases.iter().any(|phase| record["phase"] == *phase)).collect()
    };
    let (accepted, outcomes) = (in_phases(&["accepted"]), in_phases(&["completed", "failed", "unknown"]));
    let mut received = 0;
    for (alias, load) in ALIASES.iter().zip(&loads) {
        let changes = load.changes();
        for change in &changes {
            let is_it = |record: &&&Value| record["node_alias"] == *alias && record["steps"][0]["text"] == **change;
            assert_eq!(accepted.iter().filter(is_it).count(), 1, "{change} reached {alias}");
            assert_eq!(changes.iter().filter(|other| *other == change).count(), 1, "{change} was sent again");
        }
        received += changes.len();
    }
    for record in &accepted {
        let ends = outcomes.iter().filter(|outcome| outcome["accepted_sha256"] == record["sha256_hex"]);
        assert_eq!(ends.count(), 1, "{record}");
    }
    assert!(received > kills);
    verified(labgate);
    let [unknown, torn] = ["unknown", "recovered"].map(|phase| in_phases(&[phase]).len());
    println!("{kills} kills: {} accepted, {received} received, {unknown} unknown, {torn} torn", accepted.len());
}

#[test]
fn a_torn_line_is_set_aside_with_its_bytes_and_the_repair_is_recorded() {
    let (_load, labgate) = load_bench("");
    let torn = "{\"format\":1,\"led";
    labgate.write("witness/2020-01.jsonl", lines(&chain()) + torn);
    labgate.serve().call("load_set", json!({"current_a": 1}));
    let repair = &labgate.records()[4];
    assert_eq!(repair["phase"], "recovered");
    let kept = labgate.home().join("witness").join(repair["params"]["kept_in"].as_str().unwrap());
    assert_eq!(fs::read_to_string(kept).unwrap(), torn);
    verified(&labgate);
}

#[test]
fn the_chain_goes_on_in_a_new_month_and_with_the_clock_set_back() {
    for (month, stays_in_it) in [("2020-01", false), ("2999-01", true)] {
        let (_load, labgate) = load_bench("");
        let path = labgate.write(&format!("witness/{month}.jsonl"), lines(&chain()));
        labgate.serve().call("load_set", json!({"current_a": 1}));
        assert_eq!(fs::read_to_string(path).unwrap().contains("current_a"), stays_in_it);
        assert_eq!(verified(&labgate)["head"]["seq"], labgate.records().len());
    }
}

#[test]
fn a_ledger_of_rei_lads_mcp_is_continued_in_place() {
    let (_load, labgate) = load_bench("");
    let old = format!("{PUBLISHED}\r\n");
    let path = labgate.write("theirs/2999-01.jsonl", &old);
    let labgate = labgate.env("REI_LADS_WITNESS_DIR", path.parent().unwrap().to_str().unwrap());
    labgate.serve().call("load_set", json!({"current_a": 1}));
    assert!(fs::read_to_string(path).unwrap().strip_prefix(&old).unwrap().contains("current_a"));
    assert_eq!(verified(&labgate)["unchained"], 1);
}

#[cfg(target_os = "linux")]
#[test]
fn with_a_full_disk_nothing_changes_until_a_restart() {
    let (load, labgate) = load_bench("");
    let month = labgate.write("witness/2020-01.jsonl", lines(&chain())).with_file_name("2999-01.jsonl");
    let mut agent = labgate.serve();
    std::os::unix::fs::symlink("/dev/full", &month).unwrap();
    agent.refusal("load_set", json!({"current_a": 1}), "No space left on device");
    fs::remove_file(month).unwrap();
    agent.refusal("load_set", json!({"current_a": 1}), "labgate service stop");
    assert_eq!(load.changes(), [""; 0]);
    drop(agent);
    labgate.serve().call("load_set", json!({"current_a": 1}));
    verified(&labgate);
}

/// Root ignores permissions, so the server gets a read-only mount in a namespace of its own where the system allows it.
#[cfg(target_os = "linux")]
#[test]
fn with_a_read_only_disk_nothing_changes() {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    let (load, labgate) = load_bench("");
    let month = labgate.write("witness/2020-01.jsonl", lines(&chain()));
    let (folder, serve) = (month.parent().unwrap(), labgate.command(&["serve"]));
    let on_read_only_mount = || {
        let mut command = Command::new("unshare");
        command.args(["-rm", "sh", "-c", r#"mount -o bind,ro "$0" "$0" && exec "$@""#]).arg(folder);
        for (name, value) in serve.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    };
    let set_mode = |mode| fs::set_permissions(folder, fs::Permissions::from_mode(mode)).unwrap();
    let (mut agent, cause) = if on_read_only_mount().arg("true").output().is_ok_and(|ran| ran.status.success()) {
        let mut command = on_read_only_mount();
        command.arg(serve.get_program()).args(serve.get_args());
        (crate::support::agent::Agent::start(command), "Read-only file system")
    } else {
        set_mode(0o555);
        if fs::write(folder.join("probe"), "").is_ok() {
            return eprintln!("skipped: this user ignores permissions, and may not make a mount namespace");
        }
        (labgate.serve(), "Permission denied")
    };
    agent.refusal("load_set", json!({"current_a": 1}), cause);
    assert_eq!(load.changes(), [""; 0]);
    assert_eq!(agent.call("witness_verify", json!({}))["ok"], true);
    set_mode(0o755);
    println!("refused with: {cause}");
}
