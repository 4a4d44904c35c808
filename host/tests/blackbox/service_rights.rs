//! Rights, log-ins and names are each client's own.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;

use serde_json::json;

use crate::support::agent::Agent;
use crate::support::calls::{NOTHING, output, volts};
use crate::support::{Labgate, Sim, eventually, instrument};

fn serve(labgate: &Labgate, options: &[&str], variables: &[(&str, &str)]) -> Agent {
    let mut command = labgate.command(&[&["serve"], options].concat());
    command.envs(variables.iter().copied());
    Agent::start(command)
}

#[test]
fn three_clients_have_just_their_own_rights_in_any_starting_order() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let psu = Sim::start("dp832");
        let labgate = Labgate::with(&instrument("psu", "rigol-dp800", &psu));
        let mut agents = order.map(|kind| match kind {
            0 => (kind, serve(&labgate, &["--read-only"], &[])),
            1 => (kind, serve(&labgate, &[], &[("LABGATE_ENABLE_SEND_RAW", "1"), ("LABGATE_ALLOW_IMPORT_WRITE", "1")])),
            _ => (kind, serve(&labgate, &[], &[])),
        });
        for (kind, agent) in &mut agents {
            let listed = agent.tool_names();
            let has =
                ["supply_set", "send_raw", "import_external_session"].map(|it| listed.iter().any(|name| name == it));
            assert_eq!(has, [*kind != 0, *kind == 1, *kind == 1], "{order:?}");
            let typed = agent.try_call("supply_set", volts("CH1", f64::from(*kind + 1)));
            let raw = agent.try_call("send_raw", json!({"command": format!(":SOUR2:VOLT {}", *kind + 4)}));
            assert_eq!([typed.is_ok(), raw.is_ok()], has[..2], "{order:?}");
            agent.call("supply_get_state", json!({}));
        }
        let mut sent: Vec<String> =
            psu.changes().iter().filter_map(|it| Some(it.split_once("VOLTage ")?.1.into())).collect();
        sent.sort();
        assert_eq!((sent, psu.connections()), (["2", "3", "5"].map(String::from).into(), 1), "{order:?}");
    }
}

#[test]
fn a_password_is_the_clients_own_but_any_client_can_stop() {
    let lads = Sim::start("viscometer");
    let labgate = Labgate::with(&(instrument("v", "lads", &lads) + "user = \"operator\"\npassword_env = \"VISC\"\n"));
    let heat = json!({"alias": "v", "template_name": "Analytical Method A (30rpm)"});
    let mut with = serve(&labgate, &[], &[("VISC", "sim-password")]);
    let mut without = serve(&labgate, &[], &[]);
    let mut wrong = serve(&labgate, &[], &[("VISC", "guess")]);
    with.call("lads_list_results", json!({"alias": "v"}));
    without.refusal("lads_start_program", heat.clone(), "`password_env` names is not set");
    wrong.try_call("lads_start_program", heat.clone()).unwrap_err();
    assert_eq!(lads.changes(), NOTHING);
    let sessions = lads.connections();
    with.call("lads_start_program", heat);
    assert_eq!(lads.connections(), sessions, "the first client has kept its session");
    drop((with, wrong));
    assert_eq!(without.call("emergency_stop", json!({}))["instruments"][0]["status"], "confirmed");
    assert_eq!(lads.state()["TemperatureController"]["running"], false);
}

#[test]
fn a_name_is_its_clients_alone_and_outlasts_the_service() {
    let [left, right] = [(); 2].map(|()| Sim::start("viscometer"));
    let labgate = Labgate::new();
    let [mut first, mut second, mut third] = [(); 3].map(|()| labgate.serve());
    first.call(
        "lads_connect",
        json!({"alias": "v", "server_url": left.address(), "user": "operator", "password": "sim-password"}),
    );
    second.call("lads_connect", json!({"alias": "v", "server_url": right.address()}));
    third.refusal("lads_list_results", json!({"alias": "v"}), "no instrument has the alias");
    let killed = labgate.signal_service("KILL");
    eventually("all are back", || {
        let status = labgate.status();
        status["pid"] != killed && status["clients"].as_array().unwrap().len() == 3
    });
    first.call("lads_start_program", json!({"alias": "v", "template_name": "Analytical Method A (30rpm)"}));
    assert!(!left.changes().is_empty() && right.changes().is_empty());
    drop(first);
    third.call("emergency_stop", json!({}));
    assert_eq!(left.state()["TemperatureController"]["running"], false);
}

#[test]
fn each_client_has_the_scope_of_its_own_environment() {
    let scopes = [(); 2].map(|()| Sim::start("ds1054z"));
    let labgate = Labgate::new();
    let mut agents =
        scopes.each_ref().map(|it| serve(&labgate, &[], &[("RIGOL_IP", &format!("127.0.0.1:{}", it.port()))]));
    let mut plain = labgate.serve();
    for (agent, scope) in agents.iter_mut().zip(&scopes) {
        assert_eq!(agent.call("idn", json!({}))["address"], scope.address());
    }
    assert_eq!(plain.call("list_instruments", json!({}))["instruments"], json!([]));
    assert!(plain.tool_names().contains(&"lads_connect".into()) && !plain.tool_names().contains(&"measure".into()));
}

#[test]
fn only_the_going_of_a_client_that_changed_it_makes_an_instrument_safe() {
    let psu = Sim::start("dp832");
    let labgate = Labgate::with(&(instrument("psu", "rigol-dp800", &psu) + "safe_on_disconnect = true\n"));
    let mut owner = labgate.serve();
    owner.call("supply_set_output", output("CH1", true));
    labgate.serve_with(&["--read-only"]).call("supply_get_state", json!({}));
    eventually("the reader has gone", || labgate.status()["clients"].as_array().unwrap().len() == 1);
    assert_eq!(psu.state()["CH1"]["output"], true);
    let killed = labgate.signal_service("KILL");
    eventually("the owner is back", || labgate.status()["pid"] != killed && labgate.status()["clients"] != json!([]));
    owner.signal("KILL");
    eventually("it is off", || psu.state()["CH1"]["output"] == false);
}

/// Only root can be another user. For anyone else, the folder's mode has to do.
#[test]
fn another_user_cannot_reach_the_socket() {
    let psu = Sim::start("dp832");
    let labgate = Labgate::with(&instrument("psu", "rigol-dp800", &psu));
    let open_up = |path: &std::path::Path| std::fs::set_permissions(path, PermissionsExt::from_mode(0o777)).unwrap();
    std::fs::create_dir(labgate.home().join("run")).unwrap();
    open_up(labgate.home());
    open_up(&labgate.home().join("run"));
    let _agent = labgate.serve();
    let folder = labgate.home().join("run").metadata().unwrap();
    assert_eq!(folder.mode() & 0o777, 0o700);
    if folder.uid() != 0 {
        return;
    }
    let as_nobody = |arguments: &[&str]| labgate.command(arguments).uid(65534).gid(65534).output();
    let Ok(ran) = as_nobody(&["call", "supply_set", &volts("CH1", 1.0).to_string()]) else { return };
    assert!(String::from_utf8_lossy(&ran.stderr).contains("another user's service"), "{ran:?}");
    // As on a file system that keeps no modes.
    open_up(&labgate.home().join("run"));
    open_up(&labgate.home().join("run/service.sock"));
    as_nobody(&["service", "stop"]).unwrap();
    assert_eq!((&labgate.status()["running"], psu.connections()), (&json!(true), 0));
}
