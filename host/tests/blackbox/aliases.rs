//! Where an agent may connect, and under which names.

use serde_json::json;

use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, instrument};

#[test]
fn an_agent_connects_only_where_the_operator_allows() {
    let (allowed, other) = (Sim::start("viscometer"), Sim::start("viscometer"));
    let labgate = Labgate::with(&format!("[connect]\nallow = [\"{}\"]", allowed.address()));
    let mut agent = labgate.serve();
    agent.call("lads_connect", json!({"alias": "a", "server_url": allowed.address()}));
    for tool in ["lads_connect", "lads_register_alias"] {
        agent.refusal(tool, json!({"alias": "a", "server_url": other.address()}), "is not allowed");
    }
    agent.call("lads_list_devices", json!({"alias": "a"}));
    assert_eq!((allowed.connections(), other.connections()), (1, 0));
}

#[test]
fn a_registered_alias_outlasts_a_restart_but_not_the_allow_list() {
    let (sim, labgate) = (Sim::start("viscometer"), Labgate::new());
    labgate.serve().call("lads_register_alias", json!({"alias": "v", "server_url": sim.address()}));
    labgate.serve().call("lads_list_devices", json!({"alias": "v"}));
    labgate.configure("[connect]\nallow = []");
    labgate.serve().refusal("lads_list_devices", json!({"alias": "v"}), "is not allowed");
}

#[test]
fn a_second_alias_for_a_configured_endpoint_is_that_instrument() {
    let (sim, other) = (Sim::start("viscometer"), Sim::start("viscometer"));
    let labgate = Labgate::with(&instrument("viscometer", "lads", &sim));
    let mut agent = labgate.serve();
    for host in ["LOCALHOST", "127.1", "0x7f000001", "127.0.0.2", "[::1]", "[::ffff:127.0.0.1]"] {
        let url = format!("OPC.TCP://{host}:{}/any/path", sim.port());
        assert_eq!(agent.call("lads_connect", json!({"alias": "mine", "server_url": url}))["same_as"], "viscometer");
    }
    agent.call("lads_start_program", json!({"alias": "mine", "template_name": "Analytical Method C (short)"}));
    assert_eq!(labgate.records()[0]["node_alias"], "viscometer");
    agent.refusal(
        "lads_connect",
        json!({"alias": "viscometer", "server_url": other.address()}),
        "the operator has given",
    );
}

#[test]
fn a_configured_log_in_takes_its_password_from_the_environment() {
    let sim = Sim::start("viscometer");
    let config = instrument("v", "lads", &sim) + "user = \"operator\"\npassword_env = \"V_PASSWORD\"\n";
    let devices = |labgate: Labgate| labgate.serve().try_call("lads_list_devices", json!({"alias": "v"}));
    assert!(devices(Labgate::with(&config)).unwrap_err().to_string().contains("`password_env` names is not set"));
    assert!(!devices(Labgate::with(&config).env("V_PASSWORD", "hunter2")).unwrap_err().to_string().contains("hunter2"));
    devices(Labgate::with(&config).env("V_PASSWORD", "sim-password")).unwrap();
}

#[test]
fn a_password_in_the_wrong_place_is_not_echoed_or_recorded() {
    let (sim, labgate) = (Sim::start("viscometer"), Labgate::new());
    let mut agent = labgate.serve();
    let url = sim.address().replace("//", "//operator:hunter2@");
    let errors = [
        agent.refusal("lads_connect", json!({"alias": "v", "server_url": url}), "must not hold"),
        agent.refusal("lads_start_program", json!({"alias": "v", "password": "hunter2"}), "unknown name `password`"),
    ];
    assert!(!json!([errors, labgate.records()]).to_string().contains("hunter2"));
}

#[test]
fn a_stop_reaches_a_server_whose_alias_now_leads_elsewhere() {
    let ([first, second], labgate) = (["viscometer"; 2].map(Sim::start), Labgate::new());
    let mut agent = labgate.serve();
    for sim in [&first, &second] {
        agent.call("lads_connect", json!({"alias": "v", "server_url": sim.address()}));
        sim.panel("TemperatureController start");
    }
    agent.call("emergency_stop", json!({}));
    assert_eq!([first, second].map(|sim| sim.state()["TemperatureController"]["running"].take()), [false; 2]);
}

#[test]
fn a_stop_without_the_password_uses_that_of_an_attached_client() {
    let sim = Sim::start("viscometer");
    let labgate =
        Labgate::with(&(instrument("v", "lads", &sim) + "user = \"operator\"\npassword_env = \"V_PASSWORD\"\n"));
    let mut server = labgate.command(&["serve"]);
    server.env("V_PASSWORD", "sim-password");
    let mut agent = Agent::start(server);
    agent.call("lads_call_method", json!({"alias": "v", "function": "TemperatureController", "method_name": "Start"}));
    assert_eq!(labgate.run(&["stop", "--json"]).json()["instruments"][0]["status"], "confirmed");
    assert_eq!(sim.state()["TemperatureController"]["running"], false);
}
