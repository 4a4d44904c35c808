//! Signed checkpoints, which show what the chain alone cannot.

use std::fs;

use serde_json::{Value, json};

use crate::witness::{Folder, chain, lines, push};

/// A checkpoint of [`chain`], and its public key.
fn signed() -> (Value, String) {
    let checkpoint = Folder::with(&[lines(&chain())]).json(&["checkpoint"], 0);
    let key = checkpoint["public_key"].as_str().unwrap().to_owned();
    (checkpoint, key)
}

fn save(folder: &Folder, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.0.path().join(name);
    fs::write(&path, content).unwrap();
    path.display().to_string()
}

#[test]
fn a_public_key_alone_catches_a_cut_tail_and_a_rewritten_history() {
    let (checkpoint, key) = signed();
    let (mut grown, mut rewritten) = (chain(), chain()[..1].to_vec());
    push(&mut grown, json!({ "phase": "observed" }));
    (0..4).for_each(|_| push(&mut rewritten, json!({ "phase": "observed" })));
    for (records, status, exit) in [
        (&grown[..], "matches", 0),
        (&grown[..4], "matches", 0),
        (&grown[..3], "cut_off", 1),
        (&[], "cut_off", 1),
        (&rewritten, "rewritten", 1),
    ] {
        let elsewhere = Folder::with(&[lines(records)]);
        let file = save(&elsewhere, "checkpoint.json", checkpoint.to_string());
        assert_eq!(elsewhere.json(&["verify"], 0)["ok"], true);
        let compared = &elsewhere.json(&["verify", "--checkpoint", &file, "--key", &key], exit)["checkpoint"];
        assert_eq!(json!([compared["status"], compared["key_source"]]), json!([status, "given"]));
        assert!(!elsewhere.0.path().join("pki").exists());
    }
}

#[test]
fn only_a_trusted_key_counts_and_every_value_is_signed() {
    let (checkpoint, key) = signed();
    let folder = Folder::with(&[lines(&chain())]);
    let file = save(&folder, "checkpoint.json", checkpoint.to_string());
    let fails = |options: &[&str], status, cause| {
        let run = folder.run(&[&["verify", "--checkpoint", &file], options].concat());
        assert!(run.status == status && run.err.contains(cause), "{}{}", run.out, run.err);
    };
    fails(&[], 2, "not this machine's");
    fails(&["--key", &signed().1], 1, "not the trusted key");
    fails(&["--key", "abc"], 2, "64 hexadecimal digits");
    for (name, value) in
        [("seq", json!(3)), ("sha256", json!("0")), ("ledger_id", json!("x")), ("timestamp_utc", json!("2020"))]
    {
        let mut altered = checkpoint.clone();
        altered[name] = value;
        save(&folder, "checkpoint.json", altered.to_string());
        fails(&["--key", &key], 1, "signature is wrong");
    }
    save(&folder, "checkpoint.json", "notes");
    fails(&["--key", &key], 2, "the output of `labgate witness checkpoint`");
}

#[test]
fn a_checkpoint_works_as_people_save_it() {
    let folder = Folder::with(&[lines(&chain())]);
    let text = folder.run(&["checkpoint"]).out;
    let key = folder.json(&["checkpoint"], 0)["public_key"].as_str().unwrap().to_owned();
    let key_file = save(&folder, "key.txt", format!("\u{feff} {}\r\n", key.to_uppercase()));
    let pasted = format!("\u{feff}\r\n  {}", text.replace('\n', " \r\n\u{a0}"));
    let wrapped = text.as_bytes().chunks(60).collect::<Vec<_>>().join(&b'\n');
    let from_powershell = pasted.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [pasted.into_bytes(), wrapped, from_powershell] {
        let file = save(&folder, "checkpoint.txt", bytes);
        assert!(folder.run(&["verify", "--checkpoint", &file]).out.contains("this machine's own key"));
        assert_eq!(folder.json(&["verify", "--checkpoint", &file, "--key", &key_file], 0)["ok"], true);
    }
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        assert_eq!(fs::metadata(folder.0.path().join("pki/checkpoint-key.pem")).unwrap().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_damaged_or_empty_ledger_is_not_signed() {
    for (text, cause) in [(lines(&chain()).replace("load_set", "load_get"), "line 1"), (String::new(), "no chained")] {
        let run = Folder::with(&[text]).run(&["checkpoint"]);
        assert!(run.status == 1 && run.out.is_empty() && run.err.contains(cause), "{}", run.err);
    }
}

#[test]
fn acknowledging_an_edit_does_not_satisfy_an_earlier_checkpoint() {
    let (checkpoint, key) = signed();
    let folder = Folder::with(&[lines(&chain()).replace("send_raw", "send_rav")]);
    folder.json(&["acknowledge", "--reason", "a bad sector"], 0);
    let file = save(&folder, "before.json", checkpoint.to_string());
    assert_eq!(folder.json(&["verify", "--checkpoint", &file, "--key", &key], 1)["checkpoint"]["status"], "rewritten");
    let file = save(&folder, "after.json", folder.run(&["checkpoint"]).out);
    assert_eq!(folder.json(&["verify", "--checkpoint", &file], 0)["checkpoint"]["status"], "matches");
}
