//! The service and its clients are killed in the middle of changes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::crashes::verified;
use crate::property::spelling::Dice;
use crate::support::{Labgate, Sim, eventually, instrument, signal};

const CLIENTS: usize = 4;
const CALLS_AT_ONCE: usize = 3;
const ALIASES: [&str; 2] = ["left", "right"];

/// Two clients share each load. The first two are never killed. `LABGATE_TEST_KILLS` raises the number of kills.
#[test]
fn no_kill_leaves_a_change_unwitnessed_or_without_its_outcome_and_attached_clients_carry_on() {
    let kills: usize = std::env::var("LABGATE_TEST_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let loads = ALIASES.map(|_| Sim::start("plz405w"));
    let table = |at: usize| instrument(ALIASES[at], "kikusui-plz5w", &loads[at]) + "timeout_s = 60\n";
    let labgate = &Labgate::with(&(table(0) + &table(1))).raw();
    let count = &AtomicUsize::new(0);
    let change = |at: usize| {
        let amperes = count.fetch_add(1, Ordering::Relaxed) as f64 / 10_000.0;
        json!({"instrument": ALIASES[at % 2], "command": format!("CURR {amperes}")})
    };
    let succeeded = &[(); CLIENTS].map(|()| AtomicUsize::new(0));
    let is_doomed = &[(); CLIENTS].map(|()| AtomicBool::new(false));
    let is_over = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        for client in 0..CLIENTS {
            scope.spawn(move || {
                let mut dice = Dice(client as u64);
                let mut agent = labgate.serve();
                while !is_over.load(Ordering::SeqCst) {
                    let calls = [(); CALLS_AT_ONCE].map(|()| agent.begin_call("send_raw", change(client)));
                    if is_doomed[client].swap(false, Ordering::SeqCst) {
                        // The pause picks the moment of the kill; nothing depends on its length.
                        std::thread::sleep(Duration::from_micros(dice.below(40_000) as u64));
                        agent.signal("KILL");
                        agent = labgate.serve();
                        continue;
                    }
                    for call in calls {
                        match agent.end_call(call) {
                            Ok(_) => _ = succeeded[client].fetch_add(1, Ordering::SeqCst),
                            Err(error) => {
                                assert!(error["error"].as_str().unwrap().contains("service ended"), "{error}")
                            }
                        }
                    }
                }
            });
        }
        let mut dice = Dice(99);
        let killing = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for kill in 0..=kills {
                // More than can have been answered before the last kill.
                let before = succeeded.each_ref().map(|count| count.load(Ordering::SeqCst) + CALLS_AT_ONCE);
                let has_gone_on = |at: usize| succeeded[at].load(Ordering::SeqCst) > before[at];
                eventually("every client has carried on", || (0..CLIENTS).all(has_gone_on));
                let service = labgate.status()["pid"].as_u64().unwrap();
                std::thread::sleep(Duration::from_micros(dice.below(20_000) as u64));
                match kill % 4 {
                    _ if kill == kills => {}
                    3 => is_doomed[2 + kill / 4 % 2].store(true, Ordering::SeqCst),
                    _ => assert!(signal(service, "KILL")),
                }
            }
        }));
        is_over.store(true, Ordering::SeqCst);
        killing.unwrap();
    });
    eventually("the service has ended", || labgate.status()["running"] == false);

    let records = labgate.records();
    let in_phases = |phases: &[&str]| -> Vec<&Value> {
        records.iter().filter(|record| phases.iter().any(|phase| record["phase"] == *phase)).collect()
    };
    let accepted = in_phases(&["accepted"]);
    let outcomes = in_phases(&["completed", "failed", "unknown"]);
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
