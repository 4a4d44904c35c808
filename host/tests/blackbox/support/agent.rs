//! An MCP client that speaks the wire format itself, and so shares nothing with the server.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

pub struct Agent {
    child: Child,
    stdin: ChildStdin,
    incoming: Receiver<Value>,
    /// Notifications, and replies that nobody has waited for yet.
    pub backlog: Vec<Value>,
    /// The result of `initialize`.
    pub server: Value,
    last_id: u64,
}

impl Agent {
    pub fn start(command: Command) -> Self {
        Self::start_as(command, "2025-11-25", json!({}))
    }

    /// With no handshake, as since revision 2026-07-28.
    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdin, stdout) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let (sender, incoming) = channel();
        std::thread::spawn(move || {
            let parse = |line: String| serde_json::from_str(&line).unwrap_or_else(|_| panic!("not MCP: {line}"));
            stdout.lines().map_while(Result::ok).map(parse).try_for_each(|message| sender.send(message))
        });
        Self { child, stdin, incoming, backlog: Vec::new(), server: Value::Null, last_id: 0 }
    }

    pub fn start_as(command: Command, revision: &str, capabilities: Value) -> Self {
        let mut agent = Self::spawn(command);
        agent.shake_hands(revision, capabilities);
        agent
    }

    pub fn shake_hands(&mut self, revision: &str, capabilities: Value) {
        let client = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": client});
        self.server = self.request("initialize", hello)["result"].take();
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    }

    /// Sends the server a signal such as `TERM`.
    pub fn signal(&self, name: &str) {
        assert!(super::signal(self.pid(), name));
    }

    pub fn pid(&self) -> u64 {
        self.child.id().into()
    }

    pub fn send(&mut self, message: &impl std::fmt::Display) {
        self.stdin.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// Sends a request, and gives its id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// The first message that is `wanted`.
    pub fn wait_for(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(position) = self.backlog.iter().position(&wanted) {
                return self.backlog.remove(position);
            }
            self.backlog
                .push(self.incoming.recv_timeout(Duration::from_secs(300)).expect("the server is silent or gone"));
        }
    }

    pub fn reply(&mut self, id: u64) -> Value {
        self.wait_for(|message| message["id"] == id && message.get("method").is_none())
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.reply(id)
    }

    pub fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    pub fn tool_names(&mut self) -> Vec<String> {
        self.tools().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    pub fn begin_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": tool}}))
    }

    pub fn cancel(&mut self, id: u64) {
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    }

    /// The JSON of a call's result, or of its error.
    pub fn end_call(&mut self, id: u64) -> Result<Value, Value> {
        let reply = self.reply(id);
        let result = &reply["result"];
        let text = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {reply}"));
        let json: Value = serde_json::from_str(text).unwrap();
        if result["isError"] == true {
            assert!(json["error"].is_string(), "{json}");
            return Err(json);
        }
        assert_eq!(result["structuredContent"], json);
        Ok(json)
    }

    pub fn try_call(&mut self, tool: &str, arguments: Value) -> Result<Value, Value> {
        let id = self.begin_call(tool, arguments);
        self.end_call(id)
    }

    /// The result of a call that must succeed.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        match self.try_call(tool, arguments) {
            Ok(result) => result,
            Err(error) => panic!("{tool} failed: {error}"),
        }
    }

    /// The error of a call that must fail, for a reason that mentions `cause`.
    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value, cause: &str) -> Value {
        let error = self.try_call(tool, arguments).expect_err("the call should have failed");
        assert!(error["error"].as_str().unwrap().contains(cause), "expected {cause:?} in {error}");
        error
    }
}

/// As `kill -9` would.
impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
