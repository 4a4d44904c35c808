//! A driver that misbehaves is contained, and sends nothing past its table, the gate or its own instrument.

use serde_json::json;

use crate::sandbox::{Bait, DRIVER, MISCHIEF};
use crate::support::{Labgate, Sim, instrument};

const FAILED: &str = "the driver `unruly-driver` failed";

/// `more` continues the table of the instrument `load`.
fn bench(more: &str) -> (Sim, Labgate) {
    let load = Sim::start("plz405w");
    let labgate = Labgate::with(&(instrument("load", "unruly-driver", &load) + more)).env(Bait::VARIABLE, "secret");
    labgate.write("plugins/unruly.wasm", DRIVER);
    (load, labgate)
}

#[test]
fn a_failing_driver_is_named_with_the_cause_and_serves_the_next_call() {
    let (load, labgate) = bench("");
    let mut agent = labgate.serve();
    let own = [
        ("huge", "more than 32 MiB at once"),
        ("flood-requests", "more than 5000 requests"),
        ("flood-steps", "bytes to keep"),
        ("forge", "handle"),
        ("sleep", "longer than 10 s"),
        ("loop", "ran out of fuel"),
    ];
    for (what, cause) in MISCHIEF.into_iter().chain(own) {
        let error = agent.refusal("unruly_read", json!({"do": what, "number": 33 << 20}), FAILED);
        let error = error["error"].as_str().unwrap();
        // On a slow machine the time can run out before the fuel.
        let is_late = what == "loop" && error.contains("longer than 10 s");
        assert!(is_late || error.contains(cause), "{what}: expected {cause:?} in {error}");
        assert_eq!(agent.call("unruly_read", json!({}))["result"], "nothing");
    }
    agent.refusal("unruly_read", json!({"do": "huge", "number": 100_000}), "the limit is 24000");
    assert_eq!(load.changes(), [""; 0]);
}

#[test]
fn a_driver_may_print_in_every_call_but_finds_no_file_socket_or_variable() {
    let ((_load, labgate), bait) = (bench(""), Bait::new());
    let mut agent = labgate.serve();
    for _ in 0..40 {
        agent.call("unruly_read", json!({"do": "print"}));
    }
    for (orders, expected) in bait.attempts() {
        assert_eq!(agent.call("unruly_read", orders)["result"], expected);
    }
    bait.assert_untouched();
}

#[test]
fn a_driver_sends_no_change_but_a_declared_one_through_the_gate() {
    let psu = Sim::start("dp832");
    let (load, labgate) = bench(&instrument("psu", "rigol-dp800", &psu));
    let mut agent = labgate.serve();
    for (tool, what, text) in [
        ("unruly_change", "plan", "*RST"),
        ("unruly_change", "plan", "CURR 1;:INP ON"),
        ("unruly_change", "plan", "CURR 1\nINP ON"),
        ("unruly_change", "query", "INP ON"),
        ("unruly_read", "plan", "INP ON"),
        ("unruly_read", "query", "*TST?"),
        ("unruly_read", "query", "INP?;INP ON"),
        ("unruly_read", "query", "INP ON;INP?"),
        ("unruly_read", "query", "INP?\nINP ON"),
        ("unruly_read", "block", "INP ON"),
        ("unruly_read", "readout", "INP ON"),
        ("unruly_change", "forge", ""),
    ] {
        agent.refusal(tool, json!({"do": what, "text": text}), FAILED);
    }
    agent.refusal("unruly_read", json!({"instrument": "psu", "do": "query", "text": "CURR?"}), "is not for `psu`");
    assert!(load.received().iter().all(|sent| sent == "*IDN?" || sent.contains("ERR")), "{:?}", load.received());
    assert_eq!(psu.connections(), 0);
    agent.call("unruly_change", json!({"do": "plan", "text": "CURR 1"}));
    assert_eq!(load.changes(), [":CURRent 1"]);
}

#[test]
fn a_driver_cannot_rewrite_a_step_as_an_undeclared_one() {
    let (load, labgate) = bench("settings.rewrite = \"*RST\"");
    labgate.serve().refusal(
        "unruly_change",
        json!({"do": "plan", "text": "CURR 1"}),
        "it rewrote `:CURRent 1` as `*RST`",
    );
    assert_eq!(load.changes(), [""; 0]);
}

#[test]
fn a_driver_cannot_take_the_name_of_a_host_tool_even_one_that_is_off() {
    for tool in ["emergency_stop", "send_raw"] {
        let error = bench(&format!("settings.tool = \"{tool}\"")).1.startup_error();
        assert!(error.contains(&format!("`unruly-driver` declares the tool `{tool}`")), "{error}");
    }
}

#[test]
fn a_driver_saves_nothing_outside_the_artifact_folder() {
    let (_load, labgate) = bench("");
    let outside = labgate.home().join("outside");
    std::fs::create_dir(&outside).unwrap();
    let mut agent = labgate.serve();
    agent.refusal("unruly_read", json!({"do": "flood-files"}), "at most 64 files");
    let notes = labgate.home().join("artifacts/notes");
    assert_eq!(notes.read_dir().unwrap().count(), 0);
    for name in ["../../outside/x", r"..\..\outside\x", outside.join("x").to_str().unwrap()] {
        agent.refusal("unruly_read", json!({"do": "save", "text": name}), "artifacts stay inside");
    }
    for kind in ["..", "../outside", outside.to_str().unwrap()] {
        agent.refusal("unruly_read", json!({"do": "save-as-kind", "text": kind}), "no name for a kind");
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, notes.join("door")).unwrap();
        agent.refusal("unruly_read", json!({"do": "save", "text": "door/x"}), "cannot");
    }
    assert_eq!(outside.read_dir().unwrap().count(), 0);
    let saved = agent.call("unruly_read", json!({"do": "save", "text": "x"}));
    assert!(std::path::Path::new(saved["result"].as_str().unwrap()).starts_with(notes));
}

#[test]
fn a_driver_that_sleeps_for_ever_holds_up_neither_other_calls_nor_the_stop() {
    let (load, labgate) = bench("");
    let mut agent = labgate.serve();
    let dozing = agent.begin_call("unruly_change", json!({"do": "doze"}));
    agent.wait_for(|message| message["method"] == "notifications/progress");
    agent.call("unruly_change", json!({"do": "plan", "text": "INP ON"}));
    assert_eq!(agent.call("emergency_stop", json!({}))["instruments"][0]["status"], "confirmed");
    assert_eq!(load.changes(), [":INPut ON", ":INPut OFF"]);
    agent.cancel(dozing);
}

#[test]
fn a_false_safe_state_is_unconfirmed_and_the_neighbour_is_still_stopped() {
    for (settings, cause) in [
        ("do = \"trap\"", "`unruly-driver` failed: it trapped"),
        ("do = \"doze\"", "`unruly-driver` failed: it made more than 5000 requests"),
        ("do = \"save\"", "only in `prepare` and `finish`"),
        ("text = \"*RST\"", "reads back as"),
    ] {
        let psu = Sim::start("dp832");
        let (load, labgate) = bench(&format!("settings.{settings}\n{}", instrument("psu", "rigol-dp800", &psu)));
        load.panel("INP ON");
        psu.panel("OUTP CH1,ON");
        let stopped = labgate.run(&["stop", "--json"]);
        assert!(stopped.status == 1 && stopped.stdout.contains(cause), "expected {cause:?} in {stopped:?}");
        assert!(psu.state()["CH1"]["output"] == false && load.changes().is_empty());
    }
}
