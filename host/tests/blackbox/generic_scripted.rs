//! A stand-in for an instrument that has no simulator.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::Labgate;

#[derive(Default)]
struct Memory {
    replies: BTreeMap<String, String>,
    changes: Vec<String>,
}

/// Answers queries from a list. `HEADER VALUE` becomes the answer to `HEADER?`, and `APPLy` is taken apart.
/// An answer `A then B` is A once.
pub struct Scripted {
    port: u16,
    memory: Arc<Mutex<Memory>>,
}

impl Scripted {
    pub fn start(identity: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scripted = Self { port: listener.local_addr().unwrap().port(), memory: Arc::default() };
        scripted.holds(&[("*IDN?", identity), (":SYSTem:ERRor?", "+0,\"No error\"")]);
        let memory = scripted.memory.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map_while(Result::ok) {
                for line in BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok) {
                    if let Some(reply) = memory.lock().unwrap().take(&line) {
                        let _ = stream.write_all(format!("{reply}\n").as_bytes());
                    }
                }
            }
        });
        scripted
    }

    pub fn holds(&self, replies: &[(&str, &str)]) {
        let replies = replies.iter().map(|(query, reply)| (query.to_string(), reply.to_string()));
        self.memory.lock().unwrap().replies.extend(replies);
    }

    pub fn changes(&self) -> Vec<String> {
        self.memory.lock().unwrap().changes.clone()
    }

    pub fn labgate(&self, description: &str) -> Labgate {
        let labgate = Labgate::with(&(self.table() + "settings_file = \"instruments/it.toml\"\n")).raw();
        labgate.write("instruments/it.toml", description);
        labgate
    }

    pub fn table(&self) -> String {
        format!("[instruments.it]\ndriver = \"scpi-generic\"\naddress = \"tcp://127.0.0.1:{}\"\n", self.port)
    }
}

impl Memory {
    fn take(&mut self, line: &str) -> Option<String> {
        if line.contains('?') {
            let reply = self.replies.get(line).cloned().unwrap_or_else(|| format!("no script for {line}"));
            let Some((now, later)) = reply.split_once(" then ") else { return Some(reply) };
            self.replies.insert(line.into(), later.into());
            return Some(now.into());
        }
        self.changes.push(line.into());
        let (header, value) = line.split_once(' ')?;
        if let Some((source, shape)) = header.split_once(":APPLy:") {
            let names = ["FUNCtion", "FREQuency", "VOLTage", "VOLTage:OFFSet"];
            let values = [shape].into_iter().chain(value.split(','));
            self.replies
                .extend(names.iter().zip(values).map(|(name, held)| (format!("{source}:{name}?"), held.into())));
        }
        self.replies.insert(format!("{header}?"), value.replace("INFinity", "9.900000E+37"));
        None
    }
}
