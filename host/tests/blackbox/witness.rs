//! `labgate witness`, on ledgers that these tests write themselves.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// The example that rei-lads-mcp publishes.
pub const PUBLISHED: &str = r#"{"initiator":"mcp-caller","node_alias":"viscometer","server_url":"opc.tcp://localhost:4840","device_browse_name":"myViscometer","unit_browse_name":"ViscometerUnit","operation":"StartProgram","template_name":"Analytical Method A (30rpm)","params":{"Speed":"30","Duration":"60"},"sample_context":[{"ContainerId":"vial-01","SampleId":"sample-a","Position":"A1","CustomData":"phase4-test"}],"timestamp_utc":"2026-08-26T00:23:54.333266+00:00","phase":"accepted","sha256_hex":"174b5e1498a5d0cca55ce9291adf95f612161ed590b839258e700e994cba25ae"}"#;

/// Written by Python's `json.dumps`, and hashed with and without ASCII escapes.
const FROM_PYTHON: [&str; 2] = [
    r#"{"phase": "accepted", "params": {"t": "25 \u00b0C \ud83d\ude00\u007f", "x": [1.0, 1e-07, 1e+16, 0.0001, -2.5e-05]}, "sha256_hex": "152e23365914a98096a3333d42952dafacc7aa29c764102e48714697f68b73ab"}"#,
    r#"{"phase": "accepted", "params": {"t": "25 \u00b0C \ud83d\ude00\u007f", "x": [1.0, 1e-07, 1e+16, 0.0001, -2.5e-05]}, "sha256_hex": "3ff806222fca60170383058e1575851c4186fe69d51b9d591047ba32dbd5a3c4"}"#,
];

/// With ASCII keys and small integers, sorted compact JSON is canonical.
pub fn seal(mut record: Value) -> Value {
    record.as_object_mut().unwrap().remove("sha256_hex");
    record.sort_all_objects();
    record["sha256_hex"] = hex::encode(Sha256::digest(record.to_string())).into();
    record.sort_all_objects();
    record
}

pub fn push(chain: &mut Vec<Value>, mut body: Value) {
    body["format"] = 1.into();
    body["ledger_id"] = "bench".into();
    body["seq"] = (chain.len() + 1).into();
    body["prev_sha256"] = chain.last().map_or("0".repeat(64).into(), |last| last["sha256_hex"].clone());
    body["timestamp_utc"] = "2026-08-26T10:00:00.000000Z".into();
    chain.push(seal(body));
}

/// A change, a refusal meanwhile, the change's outcome, and a measurement.
pub fn chain() -> Vec<Value> {
    let mut chain = Vec::new();
    push(&mut chain, json!({ "phase": "accepted", "operation": "load_set", "node_alias": "load", "simulated": true }));
    push(&mut chain, json!({ "phase": "refused", "operation": "send_raw", "error": "0.02 Ω\u{1b}[2J\u{9b}" }));
    let accepted = chain[0]["sha256_hex"].clone();
    push(&mut chain, json!({ "phase": "completed", "accepted_sha256": accepted }));
    push(&mut chain, json!({ "phase": "observed" }));
    chain
}

fn hash(record: &Value) -> &str {
    record["sha256_hex"].as_str().unwrap()
}

pub fn lines(records: &[impl ToString]) -> String {
    records.iter().map(|record| record.to_string() + "\n").collect()
}

pub struct Folder(pub TempDir);

pub struct Run {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Folder {
    /// One text for each month, from January.
    pub fn with(months: &[String]) -> Self {
        let dir = TempDir::new().unwrap();
        for (index, text) in months.iter().enumerate() {
            fs::write(dir.path().join(format!("2026-{:02}.jsonl", index + 1)), text).unwrap();
        }
        Self(dir)
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        let mut command = Command::new(env!("CARGO_BIN_EXE_labgate"));
        command.env("LABGATE_HOME", self.0.path()).env("LABGATE_WITNESS_DIR", self.0.path());
        let output = command.arg("witness").args(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    pub fn json(&self, arguments: &[&str], status: i32) -> Value {
        let run = self.run(&[arguments, &["--json"]].concat());
        assert_eq!(run.status, status, "{}{}", run.out, run.err);
        serde_json::from_str(&run.out).unwrap()
    }
}

#[test]
fn an_intact_ledger_verifies_and_lists_newest_first_across_months() {
    let chain = chain();
    let folder = Folder::with(&[lines(&chain[..2]), String::new(), lines(&chain[2..]).replace('\n', "\r\n")]);
    let verification = folder.json(&["verify"], 0);
    assert_eq!((&verification["records"], &verification["unchained"]), (&json!(4), &json!(0)));
    assert_eq!(verification["head"], json!({ "seq": 4, "sha256": hash(&chain[3]) }));
    assert_eq!(folder.json(&["list", "--limit", "3"], 0)["records"], json!([chain[3], chain[2], chain[1]]));
}

#[test]
fn verify_names_the_first_bad_line_and_the_kind_of_damage() {
    let [a, b, c, d] = [0, 1, 2, 3].map(|index| chain()[index].to_string());
    let rehashed = |line: String| seal(serde_json::from_str(&line).unwrap()).to_string();
    let without = |keys: &[&str]| {
        let mut record = chain().remove(3);
        record.as_object_mut().unwrap().retain(|key, _| !keys.contains(&key.as_str()));
        record.to_string()
    };
    let cases = [
        (lines(&[&b.replace("send_raw", "send_rav"), &c]), 1, "edited"),
        (lines(&[&rehashed(b.replace("send_raw", "send_rav")), &c]), 2, "rehashed"),
        (lines(&[&b, &d]), 2, "removed"),
        (lines(&[&c, &b]), 1, "reordered"),
        (lines(&[&b, &b]), 2, "inserted"),
        (lines(&[&rehashed(b.replace("bench", "other"))]), 1, "other_ledger"),
        (lines(&[&rehashed(b.replace("\"format\":1", "\"format\":2"))]), 1, "unknown_format"),
        (lines(&[&b.replace(",\"seq", ", \"seq")]), 1, "not_canonical"),
        (lines(&[&b.replace('{', "{\"phase\":\"accepted\",")]), 1, "duplicate_key"),
        (lines(&[&PUBLISHED.replacen('{', "{\"phase\":\"refused\",", 1)]), 1, "duplicate_key"),
        (lines(&[&PUBLISHED.replace("vial-01", "vial-02")]), 1, "edited"),
        (lines(&[&b, &c, &without(&["format", "ledger_id", "seq", "prev_sha256"])]), 3, "edited"),
        (lines(&[&b, &c, &rehashed(without(&["format", "seq", "prev_sha256"]))]), 3, "chain_keys"),
        (lines(&[&b, "", "text"]), 3, "not_json"),
        (lines(&[&b, &"x".repeat(2 << 20), &c]), 2, "too_long"),
        (format!("\u{feff}{b}\n"), 1, "byte_order_mark"),
        (format!("{b}\n{}", &c[..40]), 2, "torn"),
    ];
    for (february, line, kind) in cases {
        let folder = Folder::with(&[lines(&[&a]), february]);
        let bad = &folder.json(&["verify"], 1)["first_bad"];
        assert_eq!(json!([bad["file"], bad["line"], bad["kind"]]), json!(["2026-02.jsonl", line, kind]));
        assert!(folder.run(&["verify"]).out.contains(&format!("2026-02.jsonl, line {line}")));
    }
}

#[test]
fn a_deleted_month_is_named_as_such() {
    let chain = chain();
    for (deleted, next) in [("2026-01.jsonl", "2026-02.jsonl"), ("2026-02.jsonl", "2026-03.jsonl")] {
        let folder = Folder::with(&[lines(&chain[..1]), lines(&chain[1..3]), lines(&chain[3..])]);
        fs::remove_file(folder.0.path().join(deleted)).unwrap();
        let bad = &folder.json(&["verify"], 1)["first_bad"];
        assert_eq!(json!([bad["file"], bad["line"], bad["kind"]]), json!([next, 1, "file_missing"]));
    }
}

#[test]
fn show_gives_the_record_and_its_outcome_in_any_letter_case() {
    let chain = chain();
    let folder = Folder::with(&[lines(&chain[..1]), lines(&chain[1..])]);
    let shown = folder.json(&["show", &hash(&chain[0])[..8].to_uppercase()], 0);
    assert_eq!(shown, json!({ "chained": true, "record": chain[0], "outcome": chain[2] }));
    assert_eq!(folder.json(&["show", hash(&chain[1])], 0)["outcome"], Value::Null);
    for (prefix, status) in [("abc", 2), ("wxyz", 2), ("00000000", 1)] {
        assert_eq!(folder.run(&["show", prefix]).status, status, "{prefix}");
    }
}

#[test]
fn an_ambiguous_prefix_lists_the_matches_and_picks_none() {
    let (mut chain, mut seen) = (Vec::new(), std::collections::HashMap::new());
    let (older, newer) = loop {
        push(&mut chain, json!({ "phase": "observed", "padding": "x".repeat(1000) }));
        let newer = chain.len() - 1;
        if let Some(older) = seen.insert(hash(&chain[newer])[..4].to_owned(), newer) {
            break (&chain[older], &chain[newer]);
        }
    };
    let shown = Folder::with(&[lines(&chain)]).json(&["show", &hash(older)[..4]], 1);
    assert_eq!(shown, json!({ "matches": [newer, older] }));
}

#[test]
fn records_of_rei_lads_mcp_are_listed_found_and_reported_as_unchained() {
    let chain = chain();
    let text = format!("{PUBLISHED}\r\n{}{}{}", lines(&chain[..2]), lines(&FROM_PYTHON), lines(&chain[2..]));
    let folder = Folder::with(std::slice::from_ref(&text));
    let verification = folder.json(&["verify"], 0);
    assert_eq!((&verification["records"], &verification["unchained"]), (&json!(7), &json!(3)));
    for line in [PUBLISHED, FROM_PYTHON[0], FROM_PYTHON[1]] {
        let record: Value = serde_json::from_str(line).unwrap();
        let shown = folder.json(&["show", &hash(&record)[..6]], 0);
        assert_eq!(shown, json!({ "chained": false, "record": record, "outcome": null }));
    }
    assert_eq!(folder.run(&["list"]).out.matches("unchained").count(), 3);
    assert_eq!(fs::read_to_string(folder.0.path().join("2026-01.jsonl")).unwrap(), text);
}

#[test]
fn an_edited_record_is_never_shown_as_evidence() {
    let chain = chain();
    let folder = Folder::with(&[lines(&chain).replace("load_set", "load_get")]);
    for arguments in [&["list"][..], &["show", hash(&chain[0])]] {
        let run = folder.run(arguments);
        assert_eq!(run.status, 1);
        assert!(run.err.contains("2026-01.jsonl") && run.err.contains("edited"), "{}", run.err);
        assert!(!run.out.contains("load_get"));
    }
    assert_eq!(folder.json(&["list"], 1)["records"], json!([chain[3], chain[2], chain[1]]));
}

#[test]
fn recorded_text_cannot_drive_the_terminal() {
    let chain = chain();
    let folder = Folder::with(&[lines(&chain)]);
    for arguments in [&["list"][..], &["show", hash(&chain[1])]] {
        let out = folder.run(arguments).out;
        assert!(out.contains("0.02 Ω") && !out.contains(['\u{1b}', '\u{9b}']), "{out}");
    }
}

#[test]
fn reading_an_empty_ledger_says_so_and_writes_nothing() {
    let folder = Folder::with(&[]);
    for command in ["list", "verify"] {
        let run = folder.run(&[command]);
        assert!(run.status == 0 && run.out.contains("No records"), "{}{}", run.out, run.err);
    }
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 0);
}
