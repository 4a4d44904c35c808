//! A new process has no wider reach than the operator meant.

use serde_json::json;

use crate::support::{Labgate, Sim, instrument, load_bench};

const BOUND: &str = "[[rules.limits.bounds]]\ninstrument = 'load'\nchannel = 'CH1'\nquantity = 'current'\nmax = 1\n";
const SET: [&str; 3] = ["call", "load_set", r#"{"current_a": 2}"#];

#[test]
fn a_configuration_that_was_cut_off_starts_nothing_but_a_stop() {
    let (load, labgate) = load_bench(BOUND);
    let head = instrument("load", "kikusui-plz5w", &load);
    drop(labgate.serve());
    labgate.configure(&head);
    for command in [&SET[..], &["serve"], &["check", "--instrument", "load", "CURR 2"]] {
        let ran = labgate.run(command);
        assert!(ran.status == 2 && ran.stderr.contains("`# end`"), "{ran:?}");
    }
    assert_eq!(load.changes(), [""; 0]);
    for command in [&["stop"][..], &["call", "emergency_stop"]] {
        let sent = load.changes().len();
        assert!(labgate.run(command).status == 0 && load.changes().len() > sent);
    }
    labgate.run(&["reset"]);
    std::fs::remove_file(labgate.home().join("labgate.toml")).unwrap();
    assert!(labgate.startup_error().contains("is missing"));

    labgate.configure(&format!("{head}# end\n"));
    assert_eq!(labgate.run(&SET).status, 0);
    assert_eq!(load.changes().last().unwrap(), ":CURRent 2");
}

#[test]
fn what_a_server_took_in_counts_at_the_next_start_and_an_ordinary_edit_passes() {
    let (load, labgate) = load_bench("");
    let head = instrument("load", "kikusui-plz5w", &load);
    let mut agent = labgate.serve();
    labgate.configure(&(head.clone() + BOUND));
    agent.call("list_rules", json!({}));
    drop(agent);
    labgate.configure(&head);
    assert_eq!((labgate.run(&SET).status, load.changes().len()), (2, 0));
    labgate.configure(&(head + &BOUND.replace("= 1", "= 3")));
    assert_eq!((labgate.run(&SET).status, load.changes().len()), (0, 1));
}

#[test]
fn each_file_is_held_against_its_own_last_text() {
    let (load, labgate) = load_bench(BOUND);
    let head = instrument("load", "kikusui-plz5w", &load);
    let status = |options: &[&str]| labgate.run(&[&["call", "list_rules"], options].concat()).status;
    let named = labgate.write("named.toml", head.clone() + BOUND);
    let unbounded = labgate.write("unbounded.toml", &head);
    labgate.write("demo/labgate.toml", BOUND);
    let named = ["--config", named.to_str().unwrap()];
    let all = [&[][..], &named, &["--demo"], &["--config", unbounded.to_str().unwrap()]];
    assert_eq!(all.map(status), [0; 4]);
    labgate.write("named.toml", &head);
    labgate.write("demo/labgate.toml", "");
    assert_eq!(all.map(status), [0, 2, 2, 0]);
    assert_eq!(
        labgate
            .command(&["serve", "--config", "named.toml"])
            .current_dir(labgate.home())
            .output()
            .unwrap()
            .status
            .code(),
        Some(2)
    );
}

#[test]
fn a_home_that_cannot_keep_the_text_still_starts() {
    let (_load, labgate) = load_bench(BOUND);
    labgate.write("in-force", "a file where the folder should be");
    let ran = labgate.run(&["call", "load_get_state"]);
    assert!(ran.status == 0 && ran.stderr.contains("half-saved"), "{ran:?}");
}

#[test]
fn without_an_allow_list_an_agent_connects_only_to_what_is_configured() {
    let [configured, other] = ["viscometer"; 2].map(Sim::start);
    let at = |sim: &Sim| json!({"alias": "mine", "server_url": sim.address()});
    for more in ["", "[connect]\n"] {
        let labgate = Labgate::with(&(instrument("visc", "lads", &configured) + more));
        let mut agent = labgate.serve();
        for tool in ["lads_connect", "lads_register_alias"] {
            agent.refusal(tool, at(&other), "`allow` under [connect]");
        }
        assert_eq!(agent.call("lads_connect", at(&configured))["same_as"], "visc");
    }
    assert_eq!(other.connections(), 0);
    let empty = Labgate::new();
    empty.serve().call("lads_connect", at(&other));
}
