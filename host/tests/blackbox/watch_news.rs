//! People and agents hear of a trip.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::calls::{approval, board_bench, output, supply_bench};
use crate::support::eventually;

const SECRET: &str = "hooks/s3cr3t";

struct Webhook(TcpListener);

impl Webhook {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn url(&self) -> String {
        format!("http://{}/{SECRET}", self.0.local_addr().unwrap())
    }

    fn table(&self) -> String {
        format!("[[notify]]\nurl = \"{}\"\n", self.url())
    }

    /// The next post, which has had no answer yet.
    fn next(&self) -> (Value, TcpStream) {
        let mut stream = None;
        eventually("a post has come", || {
            stream = self.0.accept().ok();
            stream.is_some()
        });
        let (stream, _) = stream.unwrap();
        stream.set_nonblocking(false).unwrap();
        let mut reader = BufReader::new(&stream);
        let head: Vec<String> = (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], format!("POST /{SECRET} HTTP/1.1"));
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        (serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap(), stream)
    }

    fn answer(&self, status: u16) -> Value {
        let (body, mut stream) = self.next();
        write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
        body
    }
}

fn files_with_the_secret(folder: &Path) -> Vec<String> {
    let of_entry = |path: std::path::PathBuf| match std::fs::read(&path) {
        _ if path.is_dir() => files_with_the_secret(&path),
        Ok(bytes) if String::from_utf8_lossy(&bytes).contains(SECRET) => vec![path.display().to_string()],
        _ => Vec::new(),
    };
    folder.read_dir().unwrap().flat_map(|entry| of_entry(entry.unwrap().path())).collect()
}

#[test]
fn a_webhook_is_tried_again_and_its_address_is_told_to_nobody() {
    let webhook = Webhook::new();
    let (psu, labgate) = board_bench("for = 0", "[[notify]]\nurl_env = \"TEST_HOOK\"\n");
    let labgate = labgate.env("TEST_HOOK", &webhook.url());
    labgate.call("supply_set_output", output("CH3", true));
    psu.panel("BOARD 0.2");
    let post = webhook.answer(503);
    assert!(post["text"].as_str().unwrap().starts_with("psu has tripped: measured-current on CH3"), "{post}");
    assert_eq!([&post["event"], &post["instrument"]], ["trip", "psu"]);
    assert_eq!(webhook.answer(200), post);
    eventually("the service has gone", || labgate.status()["running"] == false);
    assert!(webhook.0.accept().is_err());
    assert_eq!(files_with_the_secret(labgate.home()), [""; 0]);
}

#[test]
fn a_webhook_that_hangs_holds_up_no_trip() {
    let webhook = Webhook::new();
    let (psu, labgate) = board_bench("for = 0", &webhook.table());
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH3", true));
    psu.panel("BOARD 0.2");
    let _unanswered = webhook.next();
    assert!(labgate.trip()["status"] == "confirmed" && !psu.is_on("CH3"));
    let shown = [agent.call("list_rules", json!({})), agent.call("witness_search", json!({})), labgate.status()];
    assert!(!json!([shown, agent.server, labgate.run(&["doctor"]).stdout]).to_string().contains(SECRET));
    assert_eq!(files_with_the_secret(&labgate.home().join("witness")), [""; 0]);
}

#[test]
fn a_mistake_in_a_webhook_does_not_repeat_its_address() {
    for line in [
        "url = \"ftp://x/hooks/s3cr3t\"",
        "url_env = \"https://x/hooks/s3cr3t\"",
        "url = https://x/hooks/s3cr3t",
        "urll = \"https://x/hooks/s3cr3t\"",
        "url = [\"https://x/hooks/s3cr3t\"]",
    ] {
        let error = supply_bench(&format!("[[notify]]\n{line}\n")).1.startup_error();
        assert!(error.contains("labgate.toml:") && !error.contains(SECRET), "{error}");
    }
}

#[test]
fn a_waiting_approval_the_end_of_a_job_and_a_doubtful_safe_state_are_posted() {
    let webhook = Webhook::new();
    let (psu, labgate) = supply_bench(&(approval("psu CH2 output", "is = true") + &webhook.table()));
    let mut agent = labgate.serve();
    let refusal = agent.refusal("supply_set_output", output("CH2", true), "approval");
    assert!(webhook.answer(200)["text"].as_str().unwrap().contains(refusal["approval_id"].as_str().unwrap()));
    agent.call("sweep", json!({"reads": [{"tool": "supply_get_state"}], "count": 1}));
    assert_eq!(webhook.answer(200)["event"], "job_ended");
    psu.fault(json!({"kind": "drop", "lasting": true}));
    agent.try_call("emergency_stop", json!({})).unwrap_err();
    assert_eq!(webhook.answer(200)["event"], "unconfirmed");
}

#[test]
fn each_agent_is_notified_and_told_once_in_its_next_result() {
    let (psu, labgate) = board_bench("for = 0", "");
    let mut attached = [labgate.serve(), labgate.serve_with(&["--read-only"])];
    attached[0].call("supply_set_output", output("CH3", true));
    psu.panel("BOARD 0.2");
    for agent in &mut attached {
        let notice = agent.wait_for(|message| message["method"] == "notifications/message");
        assert_eq!([&notice["params"]["level"], &notice["params"]["data"]["instrument"]], ["emergency", "psu"]);
    }
    labgate.trip();
    for agent in attached.iter_mut().chain([&mut labgate.serve()]) {
        assert!(agent.call("idn", json!({}))["trips"][0]["text"].as_str().unwrap().contains("labgate reset"));
        assert_eq!(agent.call("idn", json!({})).get("trips"), None);
    }
    assert!(labgate.run(&["status"]).stdout.contains("tripped: measured-current"));
}
