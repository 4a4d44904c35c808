//! A rule that misbehaves is contained: it refuses the change, and the server and the emergency stop carry on.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Labgate, Sim, instrument};

pub const RULE: &[u8] = include_bytes!("../data/unruly-rule.wasm");
pub const DRIVER: &[u8] = include_bytes!("../data/unruly-driver.wasm");

/// What any plugin can be told to do, and the cause that the error must give.
pub const MISCHIEF: [(&str, &str); 7] = [
    ("hog", "MiB of memory"),
    ("recurse", "overflowed its stack"),
    ("trap", r"it printed: last \u{1b}[2Jwords"),
    ("exit", "exit"),
    ("flood-output", "printed more than 64 KiB"),
    ("flood-handles", "more than 20000 handles"),
    ("flood-random", "exceeds"),
];

/// A file, a listener and a variable that no plugin may reach.
pub struct Bait {
    file: tempfile::NamedTempFile,
    listener: TcpListener,
}

impl Bait {
    pub const VARIABLE: &str = "SANDBOX_TEST_BAIT";

    pub fn new() -> Self {
        let bait =
            Self { file: tempfile::NamedTempFile::new().unwrap(), listener: TcpListener::bind("127.0.0.1:0").unwrap() };
        std::fs::write(&bait.file, "whole").unwrap();
        bait.listener.set_nonblocking(true).unwrap();
        bait
    }

    /// The orders for each attempt, and what the plugin must then report.
    pub fn attempts(&self) -> [(Value, &'static str); 3] {
        let port = self.listener.local_addr().unwrap().port();
        [
            (json!({"do": "file", "text": self.file.path()}), "opened 0 files"),
            (json!({"do": "socket", "number": port}), "tcp access-denied, udp access-denied"),
            (json!({"do": "environment", "text": Self::VARIABLE}), "variable None, 0 arguments"),
        ]
    }

    pub fn assert_untouched(&self) {
        assert_eq!(std::fs::read_to_string(&self.file).unwrap(), "whole");
        assert_eq!(self.listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

fn bench() -> (Sim, Labgate) {
    let load = Sim::start("plz405w");
    let labgate = Labgate::new().env(Bait::VARIABLE, "secret");
    labgate.write("plugins/unruly.wasm", RULE);
    order(&labgate, &load, &json!({"do": "allow"}));
    (load, labgate)
}

/// `monitor` is the mildest that the operator can make a rule.
fn order(labgate: &Labgate, load: &Sim, orders: &Value) {
    let orders = toml::to_string(orders).unwrap();
    let load = instrument("load", "kikusui-plz5w", load);
    labgate.configure(&format!("{load}[rules.unruly-rule]\nenforce = \"monitor\"\n{orders}# end\n"));
}

#[test]
fn a_failing_rule_refuses_the_change_and_the_stop_still_works() {
    let (load, labgate) = bench();
    let mut agent = labgate.serve();
    let own = [
        ("huge", "more than 1 MiB at once"),
        ("flood-requests", "more than 10000 requests"),
        ("sleep", "longer than 3 s"),
        ("loop", "ran out of fuel"),
    ];
    for (what, cause) in MISCHIEF.into_iter().chain(own) {
        order(&labgate, &load, &json!({"do": what, "number": 2 << 20}));
        let error = agent.refusal("load_set", json!({"current_a": 1}), "the rule `unruly-rule` failed").to_string();
        // On a slow machine the time can run out before the fuel.
        let is_late = matches!(what, "loop" | "flood-requests") && error.contains("longer than 3 s");
        assert!(is_late || error.replace(r"\\", r"\").contains(cause), "{what}: expected {cause:?} in {error}");
        assert_eq!(labgate.phases().last().unwrap(), "refused");
        assert_eq!(agent.call("idn", json!({}))["model"], "PLZ405W");
    }
    assert_eq!(load.changes(), [""; 0]);

    load.panel("INP ON");
    assert_eq!(agent.call("emergency_stop", json!({}))["instruments"][0]["status"], "confirmed");
    assert_eq!(load.changes().first().unwrap(), ":INPut OFF");
}

#[test]
fn a_rule_finds_no_file_socket_variable_or_clock() {
    let ((load, labgate), bait) = (bench(), Bait::new());
    let mut agent = labgate.serve();
    let mut report = |orders: &Value| {
        order(&labgate, &load, orders);
        agent.call("load_set", json!({"current_a": 1}))["verdicts"][0]["reason"].as_str().unwrap().to_owned()
    };
    for (orders, expected) in bait.attempts() {
        assert_eq!(report(&orders), expected);
    }
    bait.assert_untouched();
    let first = report(&json!({"do": "clock"}));
    assert!(first.starts_with("time 0, ") && first == report(&json!({"do": "clock"})), "{first}");
    assert!(report(&json!({"do": "huge", "number": 500_000})).len() < 5000);
}

#[cfg(unix)]
#[test]
fn a_cache_that_others_can_write_to_is_not_used() {
    use std::os::unix::fs::PermissionsExt;

    let labgate = Labgate::new();
    let compiled = labgate.home().join("own-cache/compiled");
    std::fs::create_dir_all(&compiled).unwrap();
    labgate.write("plugins/empty.wasm", b"\0asm\x0d\0\x01\0");
    let start = |mode| {
        std::fs::set_permissions(&compiled, PermissionsExt::from_mode(mode)).unwrap();
        let ran = labgate.command(&["serve"]).env("LABGATE_CACHE_DIR", compiled.parent().unwrap()).output().unwrap();
        (String::from_utf8(ran.stderr).unwrap().contains("other users can write"), compiled.read_dir().unwrap().count())
    };
    assert_eq!(start(0o777), (true, 0));
    assert!(matches!(start(0o755), (false, 1..)));
    assert_eq!(compiled.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
