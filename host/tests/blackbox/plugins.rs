//! The operator's say over plugins, and why one does not load.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::sandbox::{DRIVER, RULE};
use crate::support::{Labgate, Sim, instrument, load_bench};

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The component with a name changed for one of the same length.
pub fn renamed(component: &[u8], from: &str, to: &str) -> Vec<u8> {
    let mut bytes = component.to_vec();
    for start in memchr::memmem::find_iter(component, from) {
        bytes[start..start + from.len()].copy_from_slice(to.as_bytes());
    }
    assert_ne!(bytes, component);
    bytes
}

/// The component with an empty custom section added, which changes only its hash.
pub fn rebuilt(component: &[u8]) -> Vec<u8> {
    [component, b"\0\x02\x01x"].concat()
}

#[test]
fn a_mistake_in_a_plugins_table_is_given_its_line() {
    let zeros = "0".repeat(64);
    for (config, expected) in [
        ("\n[plugins.limit]".into(), ":2: there is no plugin `limit`; did you mean `limits`?"),
        ("[plugins.limits]\nenable = false".into(), ":2: unknown name `enable`; did you mean `enabled`?"),
        ("[plugins.mine]\nrequired = true".into(), ":2: the plugin `mine` is required, but no file"),
        ("[plugins.limits]\nrequired = true\nenabled = false".into(), ":3: the plugin `limits` cannot be both"),
        ("[plugins.limits]\nreplace = true".into(), ":2: `limits` is to be replaced, but no file"),
        ("[plugins.unruly-rule]\nreplace = true".into(), ":2: there is no bundled plugin `unruly-rule`"),
        ("[plugins.lads]\nenabled = false".into(), ":2: the driver `lads` cannot be switched off"),
        (format!("[plugins.rigol-scope]\nsha256 = \"{zeros}\""), ":2: the plugin `rigol-scope` is pinned"),
        (format!("[plugins.unruly-rule]\nsha256 = \"{zeros}\""), ":2: the plugin `unruly-rule` is pinned"),
    ] {
        let labgate = Labgate::with(&config);
        labgate.write("plugins/unruly.wasm", RULE);
        let error = labgate.startup_error();
        assert!(error.contains(&format!("labgate.toml{expected}")), "expected {expected:?} in {error}");
    }
}

#[test]
fn a_load_error_says_what_is_wrong() {
    let newer = renamed(RULE, "@1.1.0", "@1.9.0");
    for (file, bytes, cause) in [
        (
            "a.wasm",
            renamed(RULE, "@1.1.0", "@2.0.0"),
            "a newer WIT, labgate:plugin@2.0.0, and this labgate has labgate:plugin@1.",
        ),
        ("a.wasm", renamed(&newer, "plan.observe", "plan.foresee"), "a newer WIT, labgate:plugin@1.9.0"),
        (
            "a.wasm",
            renamed(RULE, "plan.observe", "plan.foresee"),
            "imports `[method]plan.foresee` from `labgate:plugin/rules@",
        ),
        ("a.wasm", renamed(RULE, "wasi:random/", "acme:random/"), "`acme:random/random@0.2"),
        ("a.wasm", b"\x7fELF\x02\x01\x01".into(), "precompiled"),
        ("a.cwasm", RULE.into(), "precompiled"),
        ("a.wasm", vec![0; (64 << 20) + 1], "larger than the limit of 64 MiB"),
        ("a.wasm", Vec::new(), "it is empty"),
        ("a.wasm", rebuilt(RULE), "is also that of"),
    ] {
        let labgate = Labgate::new();
        labgate.write("plugins/unruly.wasm", RULE);
        labgate.write(&format!("plugins/{file}"), bytes);
        let error = labgate.startup_error();
        assert!(error.contains(file) && error.contains(cause), "expected {cause:?} in {error}");
    }
}

#[test]
fn a_rule_that_is_off_judges_nothing_and_may_keep_its_settings() {
    let (load, labgate) = load_bench("[plugins.unruly-rule]\nenabled = false\n[rules.unruly-rule]\ndo = \"object\"");
    labgate.write("plugins/unruly.wasm", RULE);
    labgate.write("plugins/._unruly.wasm", "what macOS leaves on a memory stick");
    labgate.serve().call("load_set", json!({"current_a": 1}));
    assert!(!load.changes().is_empty() && labgate.records()[0]["hashes"]["rules"].get("unruly-rule").is_none());
}

#[test]
fn a_file_replaces_a_bundled_rule_when_told_to() {
    let mine = rebuilt(include_bytes!("../../bundled/kikusui-conductance.wasm"));
    let pin = sha256(&mine).to_uppercase();
    let (_load, labgate) = load_bench(&format!("[plugins.kikusui-conductance]\nreplace = true\nsha256 = \"{pin}\""));
    labgate.write("plugins/mine.wasm", &mine);
    labgate.serve().refusal("load_set", json!({"resistance_ohm": 0.1}), "refused");
    assert_eq!(labgate.records()[0]["hashes"]["rules"]["kikusui-conductance"], sha256(&mine));
}

#[test]
fn a_stop_uses_a_replaced_driver_unless_it_fails_its_pin() {
    let mine = renamed(include_bytes!("../data/unruly-driver.wasm"), "unruly-driver", "kikusui-plz5w");
    for (pin, is_used) in [(sha256(&mine), true), (sha256(DRIVER), false)] {
        let load = Sim::start("plz405w");
        let table = format!("[plugins.kikusui-plz5w]\nreplace = true\nsha256 = \"{pin}\"\n[a_mistake]");
        let labgate = Labgate::with(&(instrument("load", "kikusui-plz5w", &load) + &table));
        labgate.write("plugins/mine.wasm", &mine);
        labgate.write("plugins/broken.wasm", "broken");
        load.panel("INP ON");
        let stopped = labgate.run(&["stop"]);
        assert_eq!(stopped.status, 0, "{stopped:?}");
        // The bundled driver ends a short too.
        assert_eq!(load.changes() == [":INPut OFF"], is_used, "{:?}", load.changes());
    }
}
