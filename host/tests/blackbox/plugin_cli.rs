//! `labgate plugin`, as far as it needs no compiler. interop/tests/test_plugin_authoring.py builds real projects.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::Labgate;
use crate::support::labgate::Ran;

const LIMITS: &[u8] = include_bytes!("../../bundled/limits.wasm");
const APPROVAL: &[u8] = include_bytes!("../../bundled/approval.wasm");

/// Runs `labgate plugin ...` in the home.
fn plugin(labgate: &Labgate, arguments: &[&str]) -> Ran {
    labgate.command(&[&["plugin"], arguments].concat()).current_dir(labgate.home()).output().unwrap().into()
}

fn test(name: &str, cases: &str, options: &[&str]) -> Ran {
    let labgate = Labgate::new();
    labgate.write("cases.toml", cases);
    plugin(&labgate, &[&["test", name], options].concat())
}

#[track_caller]
fn assert_refused(ran: &Ran, status: i32, words: &str) {
    assert!(ran.status == status && ran.stderr.contains(words), "wanted {status} and `{words}`: {ran:?}");
}

fn installed(labgate: &Labgate) -> Vec<(String, Vec<u8>)> {
    let entries = std::fs::read_dir(labgate.home().join("plugins")).into_iter().flatten().map(Result::unwrap);
    entries.map(|it| (it.file_name().into_string().unwrap(), std::fs::read(it.path()).unwrap())).collect()
}

#[test]
fn a_new_project_has_its_name_and_the_whole_wit() {
    for (kind, lang) in [("rule", "rust"), ("rule", "python"), ("driver", "rust"), ("driver", "python")] {
        let labgate = Labgate::new();
        let made = plugin(&labgate, &["new", "lead-guard", "--kind", kind, "--lang", lang, "--json"]).json();
        let read = |file: &str| std::fs::read_to_string(labgate.home().join("lead-guard").join(file)).unwrap();
        let all: String = made["files"].as_array().unwrap().iter().map(|file| read(file.as_str().unwrap())).collect();
        assert!(all.contains("\"lead-guard\"") && !all.contains("example-plugin") && !all.contains("{kind}"));
        for wit in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/wit")).unwrap().map(Result::unwrap) {
            let copy = read(&format!("wit/{}", wit.file_name().display()));
            assert_eq!(copy, std::fs::read_to_string(wit.path()).unwrap());
        }
    }
}

/// Every file below a folder, by its path from there.
fn tree(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            files.extend(tree(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else {
            files.insert(name, std::fs::read(entry.path()).unwrap());
        }
    }
    files
}

#[test]
fn a_rust_project_has_the_sdk_of_the_bundled_plugins() {
    let sdk = tree(concat!(env!("CARGO_MANIFEST_DIR"), "/plugins/sdk/src").as_ref());
    let labgate = Labgate::new();
    for kind in ["rule", "driver"] {
        plugin(&labgate, &["new", kind, "--kind", kind]);
        assert!(tree(&labgate.home().join(kind).join("vendor/labgate/sdk/src")) == sdk, "the {kind}'s copy differs");
    }
    plugin(&labgate, &["new", "snake", "--lang", "python"]);
    assert!(labgate.home().join("snake/wit").exists() && !labgate.home().join("snake/vendor").exists());
}

#[test]
fn new_overwrites_nothing_and_refuses_bad_names() {
    let labgate = Labgate::new();
    let mine = labgate.write("mine/README.md", "my own");
    assert_refused(&plugin(&labgate, &["new", "mine"]), 1, "already exists");
    assert_eq!(std::fs::read_to_string(mine).unwrap(), "my own");
    for name in ["mine/inner", "My Rule", "", "5v", "a\"b", &"x".repeat(41)] {
        assert_refused(&plugin(&labgate, &["new", name]), 2, "cannot name a plugin");
    }
    assert_refused(&plugin(&labgate, &["new", "limits"]), 2, "bundled");
    assert_eq!(labgate.home().read_dir().unwrap().count(), 1);
}

#[test]
fn build_says_what_is_missing() {
    let labgate = Labgate::new().env("PATH", "").env("RUSTC", "rustc");
    assert_refused(&plugin(&labgate, &["build"]), 1, "labgate plugin new");
    for (lang, advice) in [("rust", "rustup"), ("python", "pip install componentize-py")] {
        plugin(&labgate, &["new", lang, "--lang", lang]);
        assert_refused(&plugin(&labgate, &["build", lang]), 1, advice);
    }
}

#[test]
fn a_rule_is_tested_alone_with_its_settings_and_state() {
    let cases = r#"
        model = "dp832"
        settings.bounds = [{ instrument = "dut", channel = "CH1", quantity = "voltage", max = 5 }]
        case = [
          { command = ":SOUR1:VOLT 5", verdict = "allow" },
          { command = ":SOUR1:VOLT 6", verdict = "deny" },
          { command = ":SOUR1:VOLT 6", settings = {}, verdict = "allow" },
          { command = ":OUTP CH1,ON", state = { CH1.voltage = 12, CH1.output = "off" }, verdict = "deny" },
          { command = "COND 50", model = "PLZ405W", settings = {}, verdict = "allow" },
        ]"#;
    for text in [cases.to_owned(), format!("\u{feff}{}", cases.replace('\n', "\r\n"))] {
        let ran = test("limits", &text, &[]);
        assert!(ran.status == 0 && ran.stdout.ends_with("limits: 5 passed, 0 failed\n"), "{ran:?}");
    }
}

#[test]
fn a_failing_case_shows_expected_and_actual() {
    let cases = r#"
        model = "PLZ405W"
        case = [
          { name = "wrong\u001b[2J", command = "COND 50", verdict = "allow" },
          { command = "COND 50", verdict = "deny", rule_id = "other", fix = "CONDuctance 1" },
          { command = "COND fifty", verdict = "deny" },
          { command = "COND fifty", verdict = "deny", rule_id = "invalid-command" },
          { command = "COND 50", verdict = "deny", fix = "CONDuctance 0.02" },
        ]"#;
    let ran = test("kikusui-conductance", cases, &[]);
    let shown = "FAILED  wrong\\u{1b}[2J\n    expected verdict: allow\n    actual   verdict: deny\n";
    assert!(ran.status == 1 && ran.stdout.starts_with(shown), "{ran:?}");
    assert!(ran.stdout.contains("    effect: set CH1 conductance 50 S\n"), "{ran:?}");
    let report = test("kikusui-conductance", cases, &["--json"]).json();
    let keys = |case: &Value| case["differences"].as_array().unwrap().iter().map(|it| it["key"].clone()).collect();
    let keys: Vec<Value> = report["cases"].as_array().unwrap().iter().map(keys).collect();
    assert_eq!(json!(keys), json!([["verdict"], ["rule_id", "fix"], ["outcome"], [], []]));
}

#[test]
fn a_driver_is_tested_on_its_effects() {
    let cases = r#"
        model = "PLZ405W"
        case = [
          { command = "CURR 2000 mA", effects = [{ kind = "set", quantity = "current", value = 2, unit = "A" }] },
          { command = "CURR 2", effects = [{ kind = "set", value = 2.001 }] },
          { command = "CURR 2", effects = [{ kind = "set", channel = "CH2" }] },
          { command = "CURR 2", effects = [] },
          { command = "CURR two", effects = [] },
          { command = "CURR 500", verdict = "deny" },
        ]"#;
    let report = test("kikusui-plz5w", cases, &["--json"]).json();
    let passed: Vec<&Value> = report["cases"].as_array().unwrap().iter().map(|case| &case["ok"]).collect();
    assert_eq!(passed, [true, false, false, false, false, true], "{report}");
}

#[test]
fn a_verdict_may_be_in_any_letter_case() {
    let cases = |verdict: &str| format!("model = 'PLZ405W'\n[[case]]\ncommand = 'COND 100'\nverdict = '{verdict}'\n");
    assert_eq!(["Deny", "ALLOW"].map(|verdict| test("kikusui-conductance", &cases(verdict), &[]).status), [0, 1]);
}

#[test]
fn a_mistake_in_the_cases_is_given_its_line() {
    let case = |more: &str| format!("model = 'DP832'\n[[case]]\ncommand = ':SOUR1:VOLT 1'\n{more}\n");
    for (cases, words) in [
        ("model = 'DP832'".to_owned(), "there are no cases"),
        (case(""), "cases.toml:2: this case expects nothing"),
        (case("verdit = 'deny'"), "cases.toml:4: unknown name `verdit`; did you mean `verdict`?"),
        (case("verdict = 'refuse'"), "cases.toml:4: `case/0/verdict` must be one of"),
        (case("verdict = 'deny'\nmodel = 'DP8322'"), "cases.toml:5: there is no SCPI model `DP8322`"),
        (case("verdict = 'deny'\nstate.CH1.volts = 1"), "cases.toml:5: channel `CH1` has no quantity `volts`"),
        (case("verdict = 'deny'\nsettings.bound = []"), "cases.toml:5: rule `limits`: unknown name `bound`"),
    ] {
        assert_refused(&test("limits", &cases, &[]), 2, words);
    }
}

#[test]
fn list_and_inspect_tell_what_a_plugin_is() {
    let labgate = Labgate::with("[plugins.approval]\nenabled = false\n");
    let listed = plugin(&labgate, &["list", "--json"]).json();
    let row = |name: &str| listed["plugins"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    assert_eq!([&row("approval")["state"], &row("lads")["kind"]], ["off", "driver"]);
    assert_eq!(row("limits")["sha256"], hex::encode(Sha256::digest(LIMITS)));

    labgate.write("copy.wasm", LIMITS);
    let rule = plugin(&labgate, &["inspect", "copy.wasm", "--json"]).json();
    assert_eq!([&rule["name"], &rule["origin"]], ["limits", "copy.wasm"]);
    assert!(rule["imports"].as_array().unwrap().contains(&json!("labgate:plugin/rules@1.1.0")), "{rule}");
    assert!(rule["settings_schema"]["properties"]["bounds"].is_object());
    let driver = plugin(&labgate, &["inspect", "kikusui-plz5w"]).stdout;
    assert!(["PLZ405W", "load_set_input", "INPut:SHORt[:STATe]"].iter().all(|it| driver.contains(it)), "{driver}");
    assert_refused(&plugin(&labgate, &["inspect", "limit"]), 2, "did you mean `limits`?");
}

#[test]
fn a_refused_install_leaves_the_folder_as_it_was() {
    let replace = "[plugins.limits]\nreplace = true\n";
    for (config, bytes, words) in [
        (String::new(), &b"not wasm"[..], "not a WebAssembly component"),
        (String::new(), LIMITS, "bundled plugin"),
        (format!("{replace}[rules.limits]\nbound = []\n"), LIMITS, "labgate.toml:4: rule `limits`"),
        (format!("{replace}sha256 = '{}'\n", "0".repeat(64)), LIMITS, "pinned"),
    ] {
        let labgate = Labgate::with(&config);
        labgate.write("new.wasm", bytes);
        assert_refused(&plugin(&labgate, &["install", "new.wasm"]), 1, words);
        assert!(installed(&labgate).is_empty());
    }
    let labgate = Labgate::with(replace);
    labgate.write("new.wasm", LIMITS);
    labgate.write("plugins/limits.wasm", APPROVAL);
    assert_refused(&plugin(&labgate, &["install", "new.wasm"]), 1, "holds a plugin of another name");
    assert!(installed(&labgate) == [("limits.wasm".into(), APPROVAL.to_vec())]);
}

#[test]
fn installing_again_replaces_the_file_that_holds_the_name() {
    // A custom section makes other bytes of the same plugin.
    let newer = [LIMITS, &[0, 2, 1, b'x']].concat();
    for (file, older) in [("copied-by-hand.wasm", LIMITS), ("limits.wasm", &LIMITS[..1000])] {
        let labgate = Labgate::with("[plugins.limits]\nreplace = true\n[rules.yet-to-come]\nmax = 1\n");
        labgate.write(&format!("plugins/{file}"), older);
        labgate.write("new.wasm", &newer);
        let report = plugin(&labgate, &["install", "new.wasm", "--json"]).json();
        assert_eq!(report["replaced"].is_object(), older == LIMITS);
        assert!(installed(&labgate) == [(file.into(), newer.clone())]);
        let inspected = plugin(&labgate, &["inspect", "limits", "--json"]).json();
        assert_eq!(inspected["sha256"], hex::encode(Sha256::digest(&newer)));
    }
}
