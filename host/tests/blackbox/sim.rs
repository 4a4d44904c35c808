//! The simulators, seen from a plain socket and a plain OPC UA client.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use opcua::client::{ClientBuilder, IdentityToken, Session};
use opcua::types::type_loader::ByteStringBody;
use opcua::types::{
    AttributeId, DataValue, DateTime, ExtensionObject, MessageSecurityMode, NodeId, NumericRange, ReadValueId,
    StatusCode, TimestampsToReturn, Variant, WriteValue,
};
use serde_json::{Value, json};

use crate::support::sim::Sim;

const NO_ERROR: &str = "+0,\"No error\"";
const IDENTITY: &str = "KIKUSUI,PLZ405W,SIM1,1.00";

struct Socket(BufReader<TcpStream>);

impl Socket {
    fn to(sim: &Sim) -> Self {
        Self::at(&sim.address())
    }

    fn at(address: &str) -> Self {
        let stream = TcpStream::connect(address.trim_start_matches("tcp://")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(BufReader::new(stream))
    }

    fn send(&mut self, message: &str) {
        self.0.get_mut().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// The next line, or `None` once the connection has closed.
    fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        (self.0.read_line(&mut line).unwrap() > 0).then(|| line.trim_end().to_owned())
    }

    fn ask(&mut self, message: &str) -> String {
        self.send(message);
        self.line().unwrap()
    }

    fn error_after(&mut self, message: &str) -> String {
        self.ask(&format!("{message}\n:SYSTem:ERRor?"))
    }
}

fn load() -> (Sim, Socket) {
    let sim = Sim::start_with(&["PLZ405W", "--serial", "SIM1"]);
    let socket = Socket::to(&sim);
    (sim, socket)
}

#[test]
fn the_load_obeys_every_spelling_that_firmware_does() {
    let (sim, mut socket) = load();
    for spelling in [
        ":CONDuctance 2",
        "sOuR:CONDUCTANCE:ampl +.2E+01\r",
        "COND\t0.2 E 1",
        "COND 0.002KSIE",
        "cond 2000 msie",
        "COND #B10",
        "SOUR:FUNC CR;COND 2",
        "COND:RANG HIGH;*WAI;LEV 2",
        "*PUD #11\";:COND 2;*CLS",
        "PROG:SEL:REN \"a;:COND 2;*CLS",
    ] {
        socket.send("*RST");
        assert_eq!(socket.error_after(spelling), NO_ERROR, "{spelling}");
        assert_eq!(sim.state()["conductance"], 2.0, "{spelling}");
    }
    assert_eq!(socket.ask("COND? MAX;:COND?"), "+8.40000E+01;+2.00000E+00");
    assert_eq!(socket.ask("STAT:OPER:ENAB 256;ENAB?"), "+256");
}

#[test]
fn the_load_queues_an_error_and_keeps_its_state() {
    let (sim, mut socket) = load();
    assert_eq!(socket.error_after(":OUTPut 1"), NO_ERROR);
    let before = sim.state();
    for (message, code) in [
        ("COND 100", "-222"),
        ("COND NAN", "-104"),
        ("COND 100MS", "-131"),
        ("COND", "-109"),
        ("CONDU 1", "-113"),
        ("COND \u{ff15}", "-104"),
        ("FUNC CR", "+102"),
        ("CURR:RANG LOW", "+102"),
    ] {
        assert!(socket.error_after(message).starts_with(code), "{message}");
        assert_eq!(sim.state(), before, "{message}");
    }
}

#[test]
fn the_load_measures_what_its_source_gives() {
    let (_sim, mut socket) = load();
    assert_eq!(socket.ask("MEAS:VOLT?;CURR?"), "+1.20000E+01;+0.00000E+00");
    for setting in ["FUNC CC;CURR 2", "FUNC CV;VOLT 11.9", "FUNC CP;POW 23.8", "FUNC CR;COND 0.168067227"] {
        let measured = socket.ask(&format!("INP 0;{setting};INP 1;MEAS:VOLT?;CURR?;POW?"));
        assert_eq!(measured, "+1.19000E+01;+2.00000E+00;+2.38000E+01", "{setting}");
    }
    assert_eq!(socket.ask("STAT:OPER:COND?"), "+260");
}

#[test]
fn a_tripped_protection_holds_the_input_off_until_it_is_cleared() {
    let (_sim, mut socket) = load();
    assert_eq!(socket.ask("CURR:PROT 1;PROT:STAT ON;:CURR 2;INP 1;INP?"), "0");
    assert_eq!(socket.ask("CURR 0.5;INP 1;INP?"), "0");
    assert_eq!(socket.ask("INP:PROT:CLE;:INP 1;INP?"), "1");
}

#[test]
fn a_report_tells_changes_from_reads_and_leaves_out_the_panel() {
    let (sim, mut socket) = load();
    sim.panel("CURR 3");
    assert_eq!(socket.ask("*CLS\nCOND 999\nCURR?"), "+3.00000E+00");
    assert_eq!(sim.received(), ["*CLS", "COND 999", "CURR?"]);
    assert_eq!(sim.changes(), ["COND 999"]);
    assert_eq!(sim.connections(), 1);
}

#[test]
fn a_fault_spoils_one_reply_of_the_message_it_names() {
    let (sim, mut socket) = load();
    for (mut fault, lines) in [
        (json!({ "kind": "delay", "ms": 20 }), vec![IDENTITY]),
        (json!({ "kind": "split" }), vec![IDENTITY]),
        (json!({ "kind": "stray_before", "text": "hello" }), vec!["hello", IDENTITY]),
        (json!({ "kind": "stray_after" }), vec![IDENTITY, ""]),
        (json!({ "kind": "nonsense", "text": "banana" }), vec!["banana"]),
        (json!({ "kind": "silence" }), vec![]),
    ] {
        fault["on"] = json!("idn");
        sim.fault(fault);
        assert_eq!(socket.ask("*OPC?\n*IDN?\n*IDN?"), "1");
        for line in lines.into_iter().chain([IDENTITY]) {
            assert_eq!(socket.line().unwrap(), line);
        }
    }
}

#[test]
fn a_dropped_connection_still_carries_out_the_message() {
    let (sim, mut socket) = load();
    sim.fault(json!({ "kind": "drop" }));
    socket.send("CURR 2");
    assert_eq!(socket.line(), None);
    assert_eq!(Socket::to(&sim).ask("CURR?"), "+2.00000E+00");
}

#[test]
fn a_lasting_fault_acts_until_it_is_cleared() {
    let (sim, mut socket) = load();
    sim.fault(json!({ "kind": "errors", "errors": ["-310,\"System error\""] }));
    assert_eq!(socket.ask("SYST:ERR?"), "-310,\"System error\"");
    sim.fault(json!({ "kind": "reject", "on": "CURR", "lasting": true }));
    for _ in 0..2 {
        assert!(socket.error_after("CURR 2").starts_with("-221"));
    }
    assert_eq!(sim.state()["current"], 0.0);
    sim.fault(json!({ "kind": "clear" }));
    assert_eq!(socket.error_after("CURR 2"), NO_ERROR);
}

#[test]
fn a_stuck_function_stays_on_until_the_fault_is_cleared() {
    for (model, function, off, pointer, on) in [
        ("plz405w", "short", "INP:SHOR OFF", "/short", json!(true)),
        ("dl3021", "list", "FUNC:MODE FIX", "/program", json!("LIST")),
        ("dp832", "CH2 timer", "INST CH2;:TIME OFF", "/CH2/timer/on", json!(true)),
        ("dp832", "CH3 delayer", "INST CH3;:DELAY OFF", "/CH3/delayer/on", json!(true)),
    ] {
        let sim = Sim::start(model);
        let mut socket = Socket::to(&sim);
        sim.fault(json!({ "kind": "stuck", "function": function }));
        assert!(socket.error_after(off).contains("No error"), "{function}");
        assert_eq!(sim.state().pointer(pointer), Some(&on), "{function}");
        sim.fault(json!({ "kind": "clear" }));
        sim.panel(off);
        assert_ne!(sim.state().pointer(pointer), Some(&on), "{function}");
    }
}

#[test]
fn a_load_obeys_while_it_hides_its_identity_and_its_errors_never_end() {
    let (sim, mut socket) = load();
    let error = "-310,\"System error\"";
    sim.fault(json!({ "kind": "silence", "on": "*IDN?", "lasting": true }));
    sim.fault(json!({ "kind": "nonsense", "text": error, "on": "ERR", "lasting": true }));
    assert_eq!(socket.ask("*IDN?\nCURR 2\nCURR?"), "+2.00000E+00");
    for _ in 0..100 {
        assert_eq!(socket.ask("SYST:ERR?"), error);
    }
}

#[test]
fn a_serial_number_goes_with_the_port_unless_one_is_given() {
    let serial = |address: &str| Socket::at(address).ask("*IDN?").split(',').nth(2).unwrap().to_owned();
    let bench = Sim::start_with(&[]);
    let alone = Sim::start("dp832");
    let addresses = ["psu", "load", "load2", "scope", "scope3"].map(|alias| bench.address_of(alias));
    let serials: HashSet<String> = addresses.iter().chain([&alone.address()]).map(|it| serial(it)).collect();
    assert_eq!(serials.len(), 6);
    assert_eq!(serial(&alone.address()), format!("SIM{:05}", alone.port()));
    for given in ["", "0", "DP8C1234"] {
        let sim = Sim::start_with(&["dp832", "--serial", given]);
        assert_eq!(serial(&sim.address()), given);
    }
}

#[test]
fn a_trace_gives_the_whole_circuit_around_each_change_in_order() {
    let bench = Sim::start_with(&[]);
    let trace = || bench.control(r#"{"command": "trace", "aliases": ["psu", "load"]}"#);
    assert_eq!(trace()["events"], json!([]));
    Socket::at(&bench.address_of("load")).ask("CURR 2\nINP ON\nINP?");
    bench.control(r#"{"command": "panel", "alias": "psu", "text": "VOLT 5"}"#);
    Socket::at(&bench.address_of("psu")).ask("OUTP CH1,ON\n*OPC?");
    let brief = |event: &Value| {
        let amps = ["before", "after"].map(|when| &event[when]["load"]["measured"]["amps"]);
        json!([event["alias"], event["source"], event["message"], amps])
    };
    let events: Vec<Value> = trace()["events"].as_array().unwrap().iter().map(brief).collect();
    let expected = [
        json!(["load", "link", "CURR 2", [0.0, 0.0]]),
        json!(["load", "link", "INP ON", [0.0, 0.0]]),
        json!(["psu", "panel", "VOLT 5", [0.0, 0.0]]),
        json!(["psu", "link", "OUTP CH1,ON", [0.0, 2.0]]),
    ];
    assert_eq!(events, expected);
    assert_eq!(trace()["events"], json!([]));
}

#[test]
fn a_bad_control_command_names_its_cause() {
    let (sim, mut socket) = load();
    for (line, cause) in [
        ("report", "not a control command"),
        (r#"{"command": "fault", "fault": {"kind": "silence", "lastin": true}}"#, "lastin"),
        (r#"{"command": "fault", "fault": {"kind": "stuck", "function": "list"}}"#, "`short`"),
        (r#"{"command": "panel", "text": "CURR 999"}"#, "-222"),
        (r#"{"command": "report", "alias": "oven"}"#, "load"),
    ] {
        let answer = sim.control(line);
        assert!(answer["error"].as_str().is_some_and(|error| error.contains(cause)), "{line}: {answer}");
    }
    assert_eq!(socket.ask("SYST:ERR?"), NO_ERROR);
}

#[test]
fn with_no_model_all_simulators_start_and_a_taken_port_is_named() {
    let run = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_labgate"));
        command.args(["sim", "--json", "--control"]).args(arguments).stdin(Stdio::null()).output().unwrap()
    };
    let listed: Value = serde_json::from_slice(&run(&[]).stdout).unwrap();
    let aliases: Vec<&Value> = listed["instruments"].as_array().unwrap().iter().map(|it| &it["alias"]).collect();
    assert_eq!(aliases, ["psu", "load", "load2", "scope", "scope2", "scope3", "scope4", "viscometer", "heater"]);

    let sim = Sim::start("plz405w");
    let refused = run(&["plz405w", "--port", &sim.port().to_string()]);
    assert_eq!(refused.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refused.stderr).contains(&sim.address().replace("tcp://", "")));
}

const UNIT: &str = "myViscometer/FunctionalUnitSet/ViscometerUnit";

struct Viscometer {
    sim: Sim,
    session: Arc<Session>,
}

fn in_unit(path: &str) -> NodeId {
    NodeId::new(4, format!("{UNIT}/{path}"))
}

/// An array of one LADS structure of strings.
fn structures(encoding: u32, fields: &[&str]) -> Variant {
    let field = |text: &&str| [&(text.len() as i32).to_le_bytes(), text.as_bytes()].concat();
    let body: Vec<u8> = fields.iter().flat_map(field).collect();
    vec![ExtensionObject::new(ByteStringBody::new(body.into(), NodeId::new(3, encoding)))].into()
}

fn program(template: &str) -> Vec<Variant> {
    let samples = structures(5042, &["vial-01", "Öl", "A1", ""]);
    vec![template.into(), structures(5045, &["Speed", "30"]), "job".into(), "task".into(), samples]
}

impl Viscometer {
    async fn start(identity: IdentityToken) -> Self {
        let (sim, pki) = (Sim::start("Viscometer"), tempfile::tempdir().unwrap());
        let builder = ClientBuilder::new().application_name("test").application_uri("urn:test").pki_dir(pki.path());
        let address = sim.address();
        let endpoint = (address.as_str(), "None", MessageSecurityMode::None);
        let (session, events) =
            builder.client().unwrap().connect_to_matching_endpoint(endpoint, identity).await.unwrap();
        events.spawn();
        tokio::time::timeout(Duration::from_secs(60), session.wait_for_connection()).await.unwrap();
        Self { sim, session }
    }

    async fn read(&self, path: &str) -> Variant {
        let request = [ReadValueId::from(in_unit(path))];
        self.session.read(&request, TimestampsToReturn::Neither, 0.0).await.unwrap().remove(0).value.unwrap()
    }

    async fn write(&self, path: &str, value: impl Into<Variant>) -> StatusCode {
        let request =
            WriteValue::new(in_unit(path), AttributeId::Value, NumericRange::None, DataValue::value_only(value));
        self.session.write(&[request]).await.unwrap()[0]
    }

    async fn call(&self, object: &str, method: &str, arguments: Vec<Variant>) -> StatusCode {
        let request = (in_unit(object), in_unit(&format!("{object}/{method}")), Some(arguments));
        self.session.call_one(request).await.unwrap().status_code
    }
}

#[tokio::test]
async fn a_viscometers_serial_number_goes_with_its_port() {
    let device = Viscometer::start(IdentityToken::Anonymous).await;
    let request = [ReadValueId::from(NodeId::new(4, "myViscometer/SerialNumber"))];
    let serial = device.session.read(&request, TimestampsToReturn::Neither, 0.0).await.unwrap().remove(0).value;
    assert_eq!(serial, Some(format!("SIM{:05}", device.sim.port()).into()));
}

#[tokio::test]
async fn a_viscometer_run_ends_with_a_result_that_holds_what_was_sent() {
    let device = Viscometer::start(IdentityToken::new_user_name("operator", "sim-password")).await;
    let arguments = program("Analytical Method C (short)");
    let declared = device.read("FunctionalUnitState/StartProgram/InputArguments").await;
    assert_eq!(declared.as_array().unwrap().len(), arguments.len());
    assert_eq!(device.call("FunctionalUnitState", "StartProgram", arguments.clone()).await, StatusCode::Good);
    while device.sim.state()["running"] == true {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let result = async |path: &str| device.read(&format!("ProgramManager/ResultSet/Run-0001/{path}")).await;
    assert_eq!(result("Properties").await, arguments[1]);
    assert_eq!(result("Samples").await, arguments[4]);
    assert_eq!(result("User").await, "operator".into());
    assert_ne!(result("Stopped").await, DateTime::null().into());
    let viscosity = result("VariableSet/Viscosity 30°C/Viscosity").await.as_f64().unwrap();
    assert!((400.0..500.0).contains(&viscosity), "{viscosity}");
    assert_eq!(device.sim.state()["SpeedController"]["running"], false);
}

#[tokio::test]
async fn the_viscometer_journals_even_what_it_refuses() {
    let device = Viscometer::start(IdentityToken::Anonymous).await;
    let mut wrong_encoding = program("Analytical Method C (short)");
    wrong_encoding[1] = structures(3003, &["Speed", "30"]);
    for (method, arguments, status) in [
        ("Start", vec![], StatusCode::BadNotExecutable),
        ("Stop", vec![], StatusCode::BadInvalidState),
        ("ArbitraryExec", vec![], StatusCode::BadMethodInvalid),
        ("StartProgram", vec![], StatusCode::BadArgumentsMissing),
        ("StartProgram", program("Analytical"), StatusCode::BadInvalidArgument),
        ("StartProgram", wrong_encoding, StatusCode::BadTypeMismatch),
    ] {
        assert_eq!(device.call("FunctionalUnitState", method, arguments).await, status);
    }
    assert_eq!(device.write("FunctionSet/SpeedController/TargetValue", 5).await, StatusCode::BadTypeMismatch);
    assert_eq!(device.write("FunctionSet/SpeedController/CurrentValue", 5.0).await, StatusCode::BadNotWritable);
    let changes = device.sim.changes();
    assert_eq!(changes.len(), 8);
    assert_eq!(changes[0], format!("call {UNIT}/FunctionalUnitState/Start()"));
    assert_eq!(changes[7], format!("write {UNIT}/FunctionSet/SpeedController/CurrentValue = 5"));
    assert_eq!(device.sim.state()["runs"], json!([]));
    assert_eq!(device.sim.connections(), 1);
}

#[tokio::test]
async fn the_viscometer_stores_any_target_and_obeys_its_panel_and_faults() {
    let device = Viscometer::start(IdentityToken::Anonymous).await;
    let (target, machine) =
        ("FunctionSet/SpeedController/TargetValue", "FunctionSet/SpeedController/ControlFunctionState");
    assert_eq!(device.write(target, 500.0).await, StatusCode::Good);
    device.sim.fault(json!({ "kind": "reject" }));
    assert_eq!(device.write(target, 1.0).await, StatusCode::BadRequestNotAllowed);
    assert_eq!(device.read(target).await, 500.0.into());
    device.sim.panel("SpeedController start");
    assert_eq!(device.call(machine, "Start", vec![]).await, StatusCode::BadInvalidState);
    assert_eq!(device.call(machine, "Stop", vec![]).await, StatusCode::Good);
    assert_eq!(device.sim.state()["SpeedController"]["running"], false);
}
