//! `import_external_session` and `labgate import`.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::Labgate;
use crate::support::labgate::Ran;

const TOOL: &str = "import_external_session";
const HAZARD: &str = "kikusui-plz5w-cr-conductance-hazard";

fn importing() -> Labgate {
    Labgate::new().env("BENCHTOP_ALLOW_IMPORT_WRITE", "yes")
}

fn plain(volts: f64) -> Value {
    json!({"ts": "2026-08-19T10:00:00Z", "channels": ["V"], "values": {"V": volts}})
}

fn sent(model: &str, serial: &str, command: &str) -> Value {
    let mut record = plain(1.5);
    record["instrument"] = json!({"vendor": "Kikusui", "model": model, "serial": serial});
    record["raw"] = json!({"command": command});
    record
}

fn rejections(result: &Value) -> Vec<(u64, &str)> {
    let rejections = result["rejections"].as_array().unwrap().iter();
    rejections.map(|it| (it["index"].as_u64().unwrap(), it["verdict"]["rule_id"].as_str().unwrap())).collect()
}

/// The lines of an artifact, which must match its hash.
fn stored(artifact: &Value) -> Vec<Value> {
    let text = std::fs::read_to_string(artifact["path"].as_str().unwrap()).unwrap();
    assert_eq!(artifact["sha256"], hex::encode(Sha256::digest(&text)));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn import_file(labgate: &Labgate, name: &str, content: impl AsRef<[u8]>) -> Ran {
    labgate.run(&["import", "--json", labgate.write(name, content).to_str().unwrap()])
}

#[test]
fn the_tool_is_hidden_and_refused_without_its_switch() {
    let labgate = Labgate::new();
    let mut agent = labgate.serve();
    assert!(!agent.tool_names().contains(&TOOL.into()));
    agent.refusal(TOOL, json!({"source": "x", "records": [plain(1.0)]}), "LABGATE_ALLOW_IMPORT_WRITE");
    assert!(!labgate.home().join("artifacts").exists());
    assert!(labgate.env("LABGATE_ALLOW_IMPORT_WRITE", "1").serve().tool_names().contains(&TOOL.into()));
}

#[test]
fn a_hazard_or_a_malformed_record_is_rejected_alone_and_all_is_witnessed() {
    let labgate = importing();
    let mut kept = sent("PLZ405W", "A", "COND 0.01");
    kept["attestation"] = json!({"proof": "é\n"});
    kept["snr_ratio"] = json!(0.1 + 0.2);
    let records = [
        kept,
        sent("PLZ1205W", "A", "CONDuctance 100"),
        json!("text"),
        json!({"ts": "2026-08-19T10:00:00Z", "channels": ["V"], "values": {"V": "1,5"}}),
        sent("XY100", "A", "CONDuctance 100"),
        plain(2.0),
        sent("PLZ-5W", "A", "cond 100"),
    ];
    let arguments = json!({"source": "external:test", "subject": "cell 4", "records": records, "job_id": "j1"});
    let result = labgate.serve().call(TOOL, arguments);
    assert_eq!(rejections(&result), [(1, HAZARD), (2, "malformed-record"), (3, "malformed-record"), (6, HAZARD)]);
    assert!(result["rejections"][2]["verdict"]["reason"].as_str().unwrap().contains("\"1,5\" for `V`"));
    let counts = ["records_accepted", "records_rejected", "records_unchecked"].map(|key| result[key].as_u64().unwrap());
    assert_eq!((&result["ok"], counts), (&json!(true), [3, 4, 1]));
    let warning = &result["verdicts"][0];
    assert_eq!((&warning["rule_id"], &warning["detail"]["first_index"]), (&json!("command-not-checked"), &json!(4)));
    assert_eq!(stored(&result["artifact"]), [0, 4, 5].map(|index| records[index].clone()));
    assert_eq!(stored(&result["rejected_artifact"])[0]["record"], records[1]);

    let [record] = &labgate.records()[..] else { panic!("{:?}", labgate.records()) };
    assert_eq!([&record["phase"], &record["job_id"], &record["params"]["subject"]], ["imported", "j1", "cell 4"]);
    assert_eq!((&record["sha256_hex"], &record["session_id"]), (&result["witness_hash"], &result["session_id"]));
    assert_eq!((rejections(record), &record["artifacts"][0]), (rejections(&result), &result["artifact"]));

    let again = labgate.run(&["import", "--json", result["artifact"]["path"].as_str().unwrap()]);
    assert_eq!((again.status, &again.json()["artifact"]["sha256"]), (0, &result["artifact"]["sha256"]));
    assert_ne!(again.json()["session_id"], result["session_id"]);
    assert_eq!(labgate.run(&["witness", "verify"]).status, 0);
}

#[test]
fn state_is_tracked_for_each_instrument() {
    let commands = [("A", "FUNC CR;:COND 50"), ("B", "FUNC CR;:COND 0.5"), ("A", "INP ON"), ("B", "INP ON")];
    let records = commands.map(|(serial, command)| {
        let mut record = sent("", serial, command);
        record["instrument"] = json!({"serial": serial});
        record
    });
    let arguments = json!({"source": "x", "records": records, "instrument_config": {"model": "PLZ405W"}});
    let result = importing().serve().call(TOOL, arguments);
    assert_eq!(rejections(&result), [(0, HAZARD), (2, HAZARD)]);
}

#[test]
fn rejections_past_what_a_result_holds_are_in_an_artifact() {
    let labgate = importing();
    let records = vec![json!({"note": "x".repeat(100)}); 3000];
    let result = labgate.serve().call(TOOL, json!({"source": "x", "records": records}));
    assert_eq!([&result["ok"], &result["session_id"]], [&json!(false), &Value::Null]);
    assert!(result.to_string().len() < 24_000 && !rejections(&result).is_empty());
    assert_eq!(stored(&result["rejected_artifact"]).len(), 3000);
    assert_eq!(labgate.records()[0]["artifacts"], json!([result["rejected_artifact"]]));
}

#[test]
fn without_a_ledger_nothing_is_imported() {
    let labgate = importing();
    labgate.write("witness", "a file where the folder should be");
    labgate.serve().refusal(TOOL, json!({"source": "x", "records": [plain(1.0)]}), "nothing was imported");
    assert_eq!(std::fs::read_dir(labgate.home().join("artifacts/imports")).unwrap().count(), 0);
}

#[test]
fn a_file_gives_the_same_records_in_every_form() {
    let (labgate, records) = (Labgate::new(), [plain(1.0), plain(2.5)]);
    let lines = format!("\u{feff}{}\r\n\r\n{}\r\n", records[0], records[1]);
    let session = format!("{:#}", json!({"source": "logger", "records": records}));
    for (name, text) in [("a.json", session), ("b.json", json!(records).to_string()), ("c.txt", lines)] {
        let ran = import_file(&labgate, name, text);
        assert_eq!((ran.status, stored(&ran.json()["artifact"])), (0, records.to_vec()), "{name}");
        assert_eq!(ran.json()["verdicts"][0]["rule_id"], "no-rule-matched");
    }
    let sources: Vec<Value> = labgate.records().iter().map(|record| record["params"]["source"].clone()).collect();
    assert_eq!(sources, ["logger", "b.json", "c.txt"]);
}

#[test]
fn a_broken_line_loses_no_other_and_a_broken_document_imports_nothing() {
    let labgate = Labgate::new();
    for (text, cause) in [
        (format!("[\n{},\n{}\n", plain(1.0), plain(2.0)).into_bytes(), "neither JSON nor JSON Lines"),
        (b"[]".to_vec(), "no records"),
        (b"[\"\xb5\"]".to_vec(), "save it as UTF-8"),
        (format!("[{}0]", "0,".repeat(100_000)).into_bytes(), "limit of 100000"),
        (vec![b' '; (32 << 20) + 1], "limit of 32 MiB"),
    ] {
        let ran = import_file(&labgate, "session.json", text);
        assert!(ran.status == 1 && ran.stderr.contains(cause), "{cause}: {ran:?}");
    }
    assert_eq!(labgate.records(), [Value::Null; 0]);

    let ran = import_file(&labgate, "log.jsonl", format!("{{\"ts\": \n\n{}\n{{\"ts\"", plain(1.0)));
    let result = ran.json();
    assert_eq!((ran.status, rejections(&result)), (1, vec![(0, "malformed-record"), (2, "malformed-record")]));
    assert_eq!((&result["rejections"][1]["line"], stored(&result["artifact"])), (&json!(4), vec![plain(1.0)]));
}
