//! The forms that replies take. After each, the link is still in step: it needs no second connection.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::generic_scripted::Scripted;
use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, instrument, load_bench};

const SOURCE: &str = r#"
vendor = "Acme"
models = ["S1"]
energy = false
channels = [{ name = "CH1", role = "meter" }]
commands = [
  { query = "[SENSe:]CURRent[:DC]?" },
  { query = "MEASure:VOLTage?" },
  { query = "DELay?" },
  { query = "C<n>:VOLT_DIV?" },
  { query = "C<n>:WF? DAT2" },
]
quantities.current = { unit = "A", query = "CURR?" }
quantities.ripple = { unit = "mV", query = "MEAS:VOLT?" }
quantities.delay = { unit = "s", query = "DEL?" }
quantities.scale = { unit = "V", query = "C1:VOLT_DIV?" }
tools.current = { description = "Reads.", read = ["current"] }
tools.ripple = { description = "Reads.", read = ["ripple"] }
tools.delay = { description = "Reads.", read = ["delay"] }
tools.scale = { description = "Reads.", read = ["scale"] }
"#;

fn ask(agent: &mut Agent, command: &str) -> Value {
    agent.call("send_raw", json!({"command": command}))["responses"].take()
}

/// Reads, changes and reads again, with these faults on every message.
fn works_with(faults: &[Value]) {
    let (load, labgate) = load_bench("timeout_s = 3\n");
    for mut fault in faults.iter().cloned() {
        fault["lasting"] = json!(true);
        load.fault(fault);
    }
    load.panel("CURR 2;COND 0.5");
    let mut agent = labgate.serve();
    assert_eq!(ask(&mut agent, "*WAI;*OPC?;*WAI;:FUNC?"), json!(["1", "CC"]), "{faults:?}");
    agent.call("send_raw", json!({"command": "CURR 1"}));
    let setpoints = &agent.call("load_get_state", json!({}))["setpoints"];
    assert_eq!((&setpoints["current_a"], &setpoints["conductance_s"]), (&json!(1.0), &json!(0.5)), "{faults:?}");
    load.fault(json!({"kind": "reject", "on": ":CURRent 3"}));
    agent.refusal("send_raw", json!({"command": "CURR 3"}), "-221");
    assert_eq!(load.changes(), [":CURRent 1", ":CURRent 3"]);
    assert_eq!(load.connections(), 1, "{faults:?}");
}

#[test]
fn an_error_entry_needs_no_comma() {
    works_with(&[json!({"kind": "plain_errors"})]);
}

#[test]
fn a_reading_is_no_error_code() {
    let (load, labgate) = load_bench("");
    load.fault(json!({"kind": "nonsense", "text": "0.000", "on": "ERR", "lasting": true}));
    labgate.serve().refusal("send_raw", json!({"command": "CURR 1"}), "no error code");
    assert!(load.changes().is_empty());
}

#[test]
fn an_identity_needs_no_serial_number_and_a_greeting_is_none() {
    let (load, labgate) = load_bench("timeout_s = 3\n");
    load.fault(json!({"kind": "no_serial", "lasting": true}));
    load.fault(json!({"kind": "stray_before", "text": "Hello, user, and welcome"}));
    let mut agent = labgate.serve();
    let identity = agent.call("idn", json!({}));
    assert_eq!((&identity["model"], &identity["serial"]), (&json!("PLZ405W"), &json!("")));
    agent.call("send_raw", json!({"command": "CURR 1"}));
    assert_eq!(load.changes(), [":CURRent 1"]);
}

#[test]
fn nul_ends_a_line_or_follows_its_ending() {
    for text in ["\n\0", "\0"] {
        works_with(&[json!({"kind": "ending", "text": text})]);
    }
}

#[test]
fn cr_ends_a_line() {
    for text in ["\r", "\n\r"] {
        works_with(&[json!({"kind": "ending", "text": text})]);
    }
}

#[test]
fn echoes_and_prompts_are_dropped() {
    let echo = json!({"kind": "echo"});
    let prompt = |text: &str| json!({"kind": "prompt", "text": text});
    works_with(std::slice::from_ref(&echo));
    works_with(&[echo.clone(), prompt("> "), json!({"kind": "split"})]);
    works_with(&[echo, prompt("=>\r\n"), json!({"kind": "header"})]);
    works_with(&[prompt("SCPI>"), json!({"kind": "split"})]);
}

#[test]
fn an_echo_alone_is_no_answer_and_a_sign_is_no_prompt() {
    let (load, labgate) = load_bench("timeout_s = 1\n");
    let mut agent = labgate.serve();
    load.fault(json!({"kind": "nonsense", "text": ":CURRent?", "on": ":CURRent?"}));
    agent.refusal("send_raw", json!({"command": "CURR?"}), "no reply");
    load.fault(json!({"kind": "nonsense", "text": "> 5", "on": ":CURRent?"}));
    assert_eq!(ask(&mut agent, "CURR?;*OPC?"), json!(["> 5", "1"]));
}

#[test]
fn the_querys_own_header_is_stripped() {
    works_with(&[json!({"kind": "header"})]);
}

#[test]
fn a_reply_with_its_header_is_not_taken_for_the_echo_of_a_readout() {
    let psu = Sim::start("dp832");
    let labgate = Labgate::with(&(instrument("psu", "rigol-dp800", &psu) + "timeout_s = 3\n")).raw();
    for kind in ["header", "echo"] {
        psu.fault(json!({"kind": kind, "lasting": true}));
        assert_eq!(ask(&mut labgate.serve(), "INST:NSEL 2;NSEL?"), json!(["2"]), "{kind}");
    }
}

#[test]
fn a_built_driver_gets_a_bare_number_for_one_in_the_right_unit() {
    let psu = Sim::start("dp832");
    let labgate = Labgate::with(&instrument("psu", "rigol-dp800", &psu));
    psu.fault(json!({"kind": "suffix", "text": " V", "on": "VOLTage?", "lasting": true}));
    labgate.serve().call("supply_set", json!({"channel": "CH1", "voltage_v": 5}));
    assert_eq!(psu.changes(), [":SOURce1:VOLTage 5"]);

    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    load.fault(json!({"kind": "nonsense", "text": "600mA", "on": ":CURRent?", "lasting": true}));
    let state = agent.call("load_get_state", json!({}));
    assert_eq!(state.to_string().matches("\"current_a\":0.6").count(), 2, "{state}");
    load.fault(json!({"kind": "clear"}));
    load.fault(json!({"kind": "nonsense", "text": "0.6V", "on": ":CURRent?"}));
    agent.refusal("load_get_state", json!({}), "not a number");
}

#[test]
fn a_description_takes_its_own_unit_and_header_and_no_other() {
    let source = Scripted::start("*IDN Acme,S1,1,1");
    let labgate = source.labgate(SOURCE);
    let mut agent = labgate.serve();
    for (name, query, reply, value) in [
        ("current", ":CURRent?", "0.6A", Some(0.6)),
        ("current", ":CURRent?", "+6.0E+02 uA", Some(0.0006)),
        ("current", ":CURRent?", "CURR 2", Some(2.0)),
        ("current", ":CURRent?", ":SENS:CURRENT:DC 3MA", Some(0.003)),
        ("current", ":CURRent?", "0.6V", None),
        ("current", ":CURRent?", "VOLT 2", None),
        ("current", ":CURRent?", "CURR:PROT 2", None),
        ("ripple", ":MEASure:VOLTage?", "0.005V", Some(5.0)),
        ("ripple", ":MEASure:VOLTage?", "5mV", Some(5.0)),
        ("delay", ":DELay?", "200ms", Some(0.2)),
        ("scale", ":C1:VOLT_DIV?", "C1:VDIV 50E-3 V", Some(0.05)),
        ("scale", ":C1:VOLT_DIV?", "C2:VDIV 50E-3 V", None),
    ] {
        source.holds(&[(query, reply)]);
        match value {
            Some(value) => assert_eq!(agent.call(name, json!({}))["values"][name]["value"], value, "{reply}"),
            None => _ = agent.refusal(name, json!({}), "not a number"),
        }
    }
    source.holds(&[(":C1:WF? DAT2", "C1:WF DAT2,#13a\nb\n")]);
    assert_eq!(ask(&mut agent, "C1:WF? DAT2;:DEL?"), json!(["a\nb", "200ms"]));
}

#[test]
fn a_block_needs_no_ending() {
    let (load, labgate) = load_bench("timeout_s = 3\n");
    let mut agent = labgate.serve();
    for (block, payload) in [("#131,2", "1,2"), ("#141,2\n", "1,2\n")] {
        load.fault(json!({"kind": "nonsense", "text": block, "on": ":CURRent?"}));
        load.fault(json!({"kind": "ending", "text": "", "on": ":CURRent?"}));
        assert_eq!(ask(&mut agent, "CURR?;*OPC?"), json!([payload, "1"]));
    }
    assert_eq!(load.connections(), 1);
    load.fault(json!({"kind": "nonsense", "text": "#121,2", "on": ":CURRent?"}));
    agent.refusal("send_raw", json!({"command": "CURR?"}), "runs on past");
}

#[test]
fn send_raw_gives_every_block_of_a_reply() {
    let scope = Sim::start("ds1054z");
    let labgate = Labgate::with(&(instrument("scope", "rigol-scope", &scope) + "timeout_s = 3\n")).raw();
    let mut agent = labgate.serve();
    for (fault, blocks) in [
        (json!({"kind": "two_blocks"}), 2),
        (json!({"kind": "unended"}), 1),
        (json!({"kind": "unended", "counted": true}), 1),
    ] {
        scope.fault(fault);
        let responses = ask(&mut agent, ":WAV:DATA?;*OPC?");
        assert_eq!((responses.as_array().unwrap().len(), &responses[blocks]), (blocks + 1, &json!("1")));
    }
    scope.fault(json!({"kind": "nonsense", "text": "#13a,b,#12\nc", "on": "DATA?"}));
    assert_eq!(ask(&mut agent, ":WAV:DATA?"), json!(["a,b", "\nc"]));
    assert_eq!(scope.connections(), 1);
}

#[test]
fn a_blank_line_is_an_empty_reply_only_if_no_other_comes() {
    let (load, labgate) = load_bench("timeout_s = 3\n");
    let mut agent = labgate.serve();
    load.fault(json!({"kind": "nonsense", "text": "", "on": "*OPT?"}));
    assert_eq!(ask(&mut agent, "*OPT?;*OPC?"), json!(["", "1"]));
    assert_eq!(load.connections(), 1);
}

#[test]
fn a_slow_reply_after_a_blank_line_is_not_left_for_the_next_query() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let labgate = Labgate::with(&format!("[instruments.it]\ndriver = 'kikusui-plz5w'\naddress = 'tcp://{address}'\n"));
    let labgate = labgate.raw();
    let mut agent = labgate.serve();
    let call = agent.begin_call("send_raw", json!({"command": "CURR?;VOLT?;POW?"}));
    let (mut stream, _) = listener.accept().unwrap();
    let mut lines = BufReader::new(stream.try_clone().unwrap()).lines();
    // The current is held back until the next message has come.
    for (message, reply) in [
        ("*IDN?", "KIKUSUI,PLZ405W,1,1\n"),
        (":CURRent?", "\n"),
        ("*IDN?", "2\nKIKUSUI,PLZ405W,1,1\n"),
        (":VOLTage?", "3\n"),
        (":POWer?", "4\n"),
        ("*IDN?", "KIKUSUI,PLZ405W,1,1\n"),
    ] {
        assert_eq!(lines.next().unwrap().unwrap(), message);
        stream.write_all(reply.as_bytes()).unwrap();
    }
    assert_eq!(agent.end_call(call).unwrap()["responses"], json!(["2", "3", "4"]));
}

#[test]
fn a_line_too_many_is_noticed_however_late_it_comes() {
    let psu = Sim::start("dp832");
    let labgate = Labgate::with(&(instrument("psu", "rigol-dp800", &psu) + "timeout_s = 3\n")).raw();
    let mut agent = labgate.serve();
    let all = "SOUR1:VOLT?;:SOUR2:VOLT?;:SOUR3:VOLT?";
    psu.panel("SOUR1:VOLT 1;:SOUR2:VOLT 2;:SOUR3:VOLT 3");
    psu.fault(json!({"kind": "split", "lasting": true}));
    psu.fault(json!({"kind": "stray_after", "text": "9.9", "on": "SOURce1:VOLTage?"}));
    agent.refusal("send_raw", json!({"command": all}), "try again");
    assert_eq!(ask(&mut agent, all), json!(["1.000", "2.000", "3.000"]));
}
