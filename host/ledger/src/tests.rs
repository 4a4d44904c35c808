use std::fs;
use std::io::Write;
use std::path::PathBuf;

use labgate_model::event::Event;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::body::Body;
use super::*;

const MAY: &str = "2026-05-31T23:59:59Z";

fn empty() -> (TempDir, Ledger) {
    let dir = TempDir::new().unwrap();
    let ledger = Ledger::new(dir.path().join("witness"));
    (dir, ledger)
}

fn append_at(ledger: &Ledger, time: &str) -> Result<Receipt, Error> {
    ledger.lock()?.append_at(time.parse().unwrap(), Phase::Observed, Body::new(&json!({ "note": "0.1 Ω" }))?)
}

/// Writes that many records in May, and gives the file and its bytes.
fn fill(ledger: &Ledger, count: usize) -> (PathBuf, Vec<u8>) {
    (0..count).for_each(|_| _ = append_at(ledger, MAY).unwrap());
    let path = ledger.dir().join("2026-05.jsonl");
    (path.clone(), fs::read(path).unwrap())
}

fn records(ledger: &Ledger) -> Vec<Record> {
    ledger.newest_first().unwrap().map(Result::unwrap).collect()
}

fn verified(ledger: &Ledger) -> u64 {
    let verification = ledger.verify().unwrap();
    assert!(verification.ok, "{verification:?}");
    verification.records
}

#[test]
fn concurrent_writers_make_one_chain_and_readers_see_no_damage() {
    let (_dir, ledger) = empty();
    let body = json!({ "padding": "x".repeat(9000) });
    std::thread::scope(|scope| {
        let write = || (0..20).for_each(|_| _ = ledger.append(Phase::Observed, &body).unwrap());
        let writers = [(); 4].map(|()| scope.spawn(write));
        while !writers.iter().all(|writer| writer.is_finished()) {
            assert!(verified(&ledger) <= records(&ledger).len() as u64);
        }
    });
    assert_eq!(verified(&ledger), 80);
    assert!(records(&ledger).iter().map(|record| record.seq().unwrap()).eq((1..=80).rev()));
}

#[test]
fn an_append_in_progress_is_not_damage() {
    let (_dir, ledger) = empty();
    let (path, bytes) = fill(&ledger, 2);
    let (written, rest) = bytes.split_at(bytes.len() - 20);
    let locked = ledger.lock().unwrap();
    fs::write(&path, written).unwrap();
    std::thread::scope(|scope| {
        let verifier = scope.spawn(|| verified(&ledger));
        (0..100).for_each(|_| assert_eq!(records(&ledger).len(), 1));
        fs::File::options().append(true).open(&path).unwrap().write_all(rest).unwrap();
        drop(locked);
        assert_eq!(verifier.join().unwrap(), 2);
    });
}

#[test]
fn a_cut_at_any_byte_is_repaired_and_loses_nothing() {
    let (_, bytes) = fill(&empty().1, 2);
    for cut in 0..=bytes.len() {
        let (_dir, ledger) = empty();
        fs::create_dir(ledger.dir()).unwrap();
        fs::write(ledger.dir().join("2026-05.jsonl"), &bytes[..cut]).unwrap();
        let ends = (0..bytes.len()).filter(|at| bytes[*at] == b'\n' && *at <= cut).collect::<Vec<_>>();
        let torn = &bytes[ends.last().map_or(0, |end| cut.min(end + 1))..cut];
        assert_eq!(ledger.verify().unwrap().first_bad.map(|bad| bad.kind), torn.first().map(|_| Damage::Torn));

        append_at(&ledger, MAY).unwrap();
        assert_eq!(verified(&ledger) as usize, ends.len() + usize::from(!torn.is_empty()) + 1, "cut at {cut}");
        if !torn.is_empty() {
            let repair = &records(&ledger)[1];
            assert_eq!(repair.phase(), Some(Phase::Recovered));
            let kept_in = repair.get("params").unwrap()["kept_in"].as_str().unwrap();
            assert_eq!(fs::read(ledger.dir().join(kept_in)).unwrap(), torn);
        }
    }
}

#[test]
fn an_interrupted_repair_is_still_recorded() {
    let (_dir, ledger) = empty();
    fill(&ledger, 1);
    fs::write(ledger.dir().join("torn-2.bin"), "{\"form").unwrap();
    assert_eq!(append_at(&ledger, MAY).unwrap().seq, 3);
    assert_eq!(records(&ledger)[1].phase(), Some(Phase::Recovered));
}

#[test]
fn any_flipped_byte_is_caught_and_in_the_last_line_refuses_appends() {
    let (_dir, ledger) = empty();
    let (path, bytes) = fill(&ledger, 2);
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        fs::write(&path, &flipped).unwrap();
        assert!(!ledger.verify().unwrap().ok, "byte {at}");
        if at >= bytes.len() / 2 {
            assert!(append_at(&ledger, MAY).unwrap_err().to_string().contains("2026-05.jsonl"));
            assert_eq!(fs::read(&path).unwrap(), flipped);
        }
    }
}

#[test]
fn the_chain_survives_a_new_month_and_a_clock_set_back() {
    let (_dir, ledger) = empty();
    for time in [MAY, "2026-06-01T00:00:00Z", MAY, "2019-01-01T00:00:00Z", "2027-01-01T00:00:00Z"] {
        append_at(&ledger, time).unwrap();
    }
    assert_eq!(verified(&ledger), 5);
    assert_eq!(records(&ledger)[1].text("timestamp_utc"), Some("2019-01-01T00:00:00.000000Z"));
    assert_eq!(files::list(ledger.dir()).unwrap().len(), 3);
    assert_eq!(fs::read_to_string(ledger.dir().join("2026-06.jsonl")).unwrap().lines().count(), 3);
}

#[test]
fn unchained_records_keep_their_bytes_whatever_their_line_ending() {
    let old = format!(r#"{{"phase": "accepted", "sha256_hex": "{}"}}"#, hash::sha256_hex(br#"{"phase":"accepted"}"#));
    for ending in ["\n", "\r\n", "\r\n\r\n", ""] {
        let (_dir, ledger) = empty();
        let (path, mut bytes) = fill(&ledger, 1);
        bytes.extend(format!("{old}{ending}").bytes());
        fs::write(&path, &bytes).unwrap();
        assert_eq!(append_at(&ledger, MAY).unwrap().seq, 2);
        assert!(fs::read(&path).unwrap().starts_with(&bytes));
        assert_eq!((verified(&ledger), ledger.verify().unwrap().unchained), (3, 1));
    }
}

#[test]
fn numbers_and_text_come_back_unchanged() {
    let (_dir, ledger) = empty();
    let kept = json!([0.1, 1e-7, 5e-324, 1e21, 9.9e37, 0.300_000_000_000_000_04, (1_u64 << 53) - 1, "Ω\u{7f}\n😀"]);
    let large = json!([(1_u64 << 53) + 1, i64::MIN, 1e20]);
    let body = json!({ "kept": kept, "large": large, "keys": { "\u{fb33}": -0.0, "😀": 2.0 } });
    let synced = ledger.lock().unwrap().accept(&body, "plan").unwrap();
    let Shown::One { record, .. } = ledger.show(&synced.receipt().sha256).unwrap() else { panic!("not found") };
    assert_eq!((*synced, record.phase(), record.get("kept")), ("plan", Some(Phase::Accepted), Some(&kept)));
    assert_eq!(
        record.get("large"),
        Some(&json!(["9007199254740993", "-9223372036854775808", "100000000000000000000"]))
    );
}

#[test]
fn a_body_that_cannot_be_held_is_refused_and_harms_nothing() {
    let (_dir, ledger) = empty();
    let deep = (0..130).fold(Value::Null, |inner, _| json!({ "a": inner }));
    for body in [json!([1]), json!({ "seq": 1 }), json!({ "phase": "x" }), json!({ "sha256_hex": "x" }), deep] {
        assert!(matches!(ledger.append(Phase::Refused, &body), Err(Error::BadBody(_))), "{body}");
    }
    let append = |size| ledger.append(Phase::Refused, &json!({ "text": "x".repeat(size) }));
    let Err(Error::TooLarge(size)) = append(MAX_RECORD_BYTES) else { panic!("not refused") };
    let largest = [(); 2].map(|()| append(2 * MAX_RECORD_BYTES - size).unwrap());
    assert_eq!((verified(&ledger), records(&ledger).len()), (2, 2));
    assert!(matches!(ledger.show(&largest[0].sha256), Ok(Shown::One { .. })));
}

#[test]
fn after_a_failed_write_this_process_appends_no_more() {
    let (_dir, ledger) = empty();
    fill(&ledger, 1);
    ledger.lock().unwrap().must(Err(std::io::ErrorKind::StorageFull.into())).unwrap_err();
    let again = Ledger::new(ledger.dir().to_owned());
    assert!(matches!(append_at(&again, MAY), Err(Error::WriteFailed { .. })));
    assert_eq!(verified(&ledger), 1);
}

#[test]
fn a_change_is_found_by_its_instrument_its_labels_and_what_it_returned() {
    let (_dir, ledger) = empty();
    let now = jiff::Timestamp::now();
    let on = |address: &str, labels: Value| {
        Event { address: Some(address.into()), ..Event::default() }.labelled(labels.as_object().unwrap().clone())
    };
    let outputs = json!([{"data_type": 12, "array": false, "elements": [{"text": "Run-1"}]}]);
    let steps = serde_json::from_value(json!([{"time": now, "outputs": outputs}])).unwrap();
    let change = on("here", json!({"unit_browse_name": "A", "rack": 1, "slot": 2}));
    ledger.append(Phase::Completed, &Event { steps, accepted_sha256: Some("abc".into()), ..change }).unwrap();
    let minute = jiff::SignedDuration::from_mins(1);
    let find = |like, output, time| ledger.changes_that_returned(&like, output, time, minute).unwrap();
    assert_eq!(find(on("here", json!({"unit_browse_name": "A", "rack": 1})), "Run-1", now), ["abc"]);
    for like in [on("there", json!({})), on("here", json!({"unit_browse_name": "B"})), on("here", json!({"rack": 2}))] {
        assert!(find(like, "Run-1", now).is_empty());
    }
    assert!(find(on("here", json!({})), "Run-2", now).is_empty());
    assert!(find(on("here", json!({})), "Run-1", now - minute * 2).is_empty());
}
