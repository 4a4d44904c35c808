//! Spoilt blocks, `--fault` and `--realistic`.

use std::io::Read;
use std::net::Shutdown;

use serde_json::json;

use super::client::{Client, scope, scope_with};
use crate::support::Labgate;

/// All that the simulator still sends, once the client has no more to say.
fn rest(mut client: Client) -> Vec<u8> {
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    let mut bytes = Vec::new();
    client.0.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_block_fault_waits_for_a_block_and_spoils_one() {
    let (sim, mut scope) = scope("ds1054z");
    for (fault, header, length) in [
        (json!({"kind": "truncated"}), b"#9000001200", 600),
        (json!({"kind": "oversized"}), b"#9999999999", 1201),
        (json!({"kind": "resized", "bytes": 1300}), b"#9000001300", 1301),
    ] {
        sim.fault(fault);
        assert_eq!(scope.ask("*OPC?"), "1");
        scope.send(":WAV:DATA?");
        assert_eq!(scope.bytes(11 + length)[..11], *header);
        assert_eq!(scope.block(":WAV:DATA?").len(), 1200);
    }
}

#[test]
fn faults_can_be_armed_on_the_command_line() {
    let options = ["--fault", "stray_before", "--fault", r#"{"kind": "truncated", "close": true}"#];
    let (_sim, mut scope) = scope_with("ds1054z", &options);
    assert_eq!([scope.ask("*OPC?"), scope.line()], ["", "1"]);
    scope.send(":WAV:DATA?");
    assert_eq!(scope.0.read_to_end(&mut Vec::new()).unwrap(), 11 + 600);
    for (fault, cause) in [("late", "expected one of `delay`"), ("delay", "missing field `ms`")] {
        let output = Labgate::new().command(&["sim", "ds1054z", "--control", "--fault", fault]).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn a_second_client_hangs_a_realistic_ds1000z() {
    let (sim, mut first) = scope_with("ds1054z", &["--realistic"]);
    assert_eq!(first.ask("*OPC?"), "1");
    for mut client in [Client::to(&sim), first] {
        client.send("*OPC?");
        assert_eq!(rest(client), b"");
    }
}

#[test]
fn a_burst_hangs_a_realistic_ds1000z() {
    let (_sim, mut scope) = scope_with("ds1054z", &["--realistic"]);
    scope.send(&["*OPC?"; 50].join("\n"));
    assert_eq!(rest(scope), b"");
}

#[test]
fn a_realistic_dho_loses_one_in_nine_split_messages() {
    let (_sim, mut scope) = scope_with("dho804", &["--realistic"]);
    for _ in 0..9 {
        // Longer than the simulator takes in one read.
        scope.send(&format!("*OPC?{}", " ".repeat(20_000)));
    }
    assert_eq!(rest(scope), b"1\n".repeat(8));
}
