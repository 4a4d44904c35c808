//! A simulator in its own process, driven through `labgate sim --control`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

pub struct Sim {
    child: Child,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
    address: String,
    instruments: Value,
}

impl Sim {
    pub fn start(model: &str) -> Self {
        Self::start_on(model, 0)
    }

    pub fn start_on(model: &str, port: u16) -> Self {
        Self::start_with(&[model, "--port", &port.to_string()])
    }

    /// With these arguments of `labgate sim`.
    pub fn start_with(arguments: &[&str]) -> Self {
        let mut child = Command::new(env!("CARGO_BIN_EXE_labgate"))
            .args(["sim", "--json", "--control"])
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdin, mut stdout) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let instruments = read(&mut stdout)["instruments"].take();
        let address = instruments[0]["address"].as_str().unwrap().to_owned();
        Self { child, pipes: Mutex::new((stdin, stdout)), address, instruments }
    }

    /// `tcp://127.0.0.1:N` or `opc.tcp://127.0.0.1:N`.
    pub fn address(&self) -> String {
        self.address.clone()
    }

    /// Where several run in one process.
    pub fn address_of(&self, alias: &str) -> String {
        let instrument = self.instruments.as_array().unwrap().iter().find(|it| it["alias"] == alias);
        instrument.unwrap()["address"].as_str().unwrap().to_owned()
    }

    pub fn port(&self) -> u16 {
        self.address.rsplit(':').next().unwrap().parse().unwrap()
    }

    /// Every message so far, without its terminator; for the viscometer, `write PATH = VALUE` and `call PATH(...)`.
    pub fn received(&self) -> Vec<String> {
        self.report("received")
    }

    /// Whether a query has followed `text`, among the messages from `first` on. A fault that `text` set off has then
    /// met its reply.
    pub fn was_asked_after(&self, first: usize, text: &str) -> bool {
        self.received()[first..].iter().skip_while(|sent| !sent.contains(text)).any(|sent| sent.contains('?'))
    }

    /// The messages that tried to set something, whether or not the instrument obeyed.
    pub fn changes(&self) -> Vec<String> {
        self.report("changes")
    }

    /// How many connections were ever accepted.
    pub fn connections(&self) -> u64 {
        self.report("connections")
    }

    pub fn state(&self) -> Value {
        self.report("state")
    }

    /// Sends its process a signal such as `STOP`.
    pub fn signal(&self, name: &str) {
        assert!(super::signal(self.child.id().into(), name));
    }

    /// Whether the output of a supply's channel is on.
    pub fn is_on(&self, channel: &str) -> bool {
        self.state()[channel]["output"] == true
    }

    /// Applies a command as a person at the instrument would.
    pub fn panel(&self, text: &str) {
        self.expect(json!({ "command": "panel", "text": text }));
    }

    /// Arms a fault, such as `{"kind": "silence", "on": "MEAS", "lasting": true}`; `labgate sim --help` lists them.
    pub fn fault(&self, fault: Value) {
        self.expect(json!({ "command": "fault", "fault": fault }));
    }

    /// Sends any line, and gives the answer even if it is an error.
    pub fn control(&self, line: &str) -> Value {
        let (stdin, stdout) = &mut *self.pipes.lock().unwrap();
        writeln!(stdin, "{line}").unwrap();
        read(stdout)
    }

    fn report<T: serde::de::DeserializeOwned>(&self, key: &str) -> T {
        serde_json::from_value(self.expect(json!({ "command": "report" }))[key].take()).unwrap()
    }

    fn expect(&self, command: Value) -> Value {
        let answer = self.control(&command.to_string());
        assert!(answer.get("error").is_none(), "the simulator refused {command}: {answer}");
        answer
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read(stdout: &mut impl BufRead) -> Value {
    let mut line = String::new();
    stdout.read_line(&mut line).unwrap();
    serde_json::from_str(&line).unwrap_or_else(|_| panic!("the simulator ended or printed no JSON: {line:?}"))
}
