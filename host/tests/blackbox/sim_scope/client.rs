//! A SCPI client that shares nothing with labgate's.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::support::Sim;

pub const NO_ERROR: &str = "0,\"No error\"";

pub struct Client(pub BufReader<TcpStream>);

pub fn scope(model: &str) -> (Sim, Client) {
    scope_with(model, &[])
}

pub fn scope_with(model: &str, options: &[&str]) -> (Sim, Client) {
    let sim = Sim::start_with(&[&[model], options].concat());
    let client = Client::to(&sim);
    (sim, client)
}

#[track_caller]
pub fn assert_near(value: f64, wanted: f64, within: f64, what: &str) {
    assert!((value - wanted).abs() <= within, "{what}: {value} is not within {within} of {wanted}");
}

impl Client {
    pub fn to(sim: &Sim) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", sim.port())).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, message: &str) {
        self.0.get_mut().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.strip_suffix('\n').unwrap().to_owned()
    }

    pub fn ask(&mut self, message: &str) -> String {
        self.send(message);
        self.line()
    }

    pub fn number(&mut self, message: &str) -> f64 {
        self.ask(message).parse().unwrap()
    }

    pub fn error_after(&mut self, message: &str) -> String {
        self.ask(&format!("{message}\n:SYSTem:ERRor?"))
    }

    #[track_caller]
    pub fn set(&mut self, message: &str) {
        assert_eq!(self.error_after(message), NO_ERROR, "{message}");
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    pub fn block(&mut self, message: &str) -> Vec<u8> {
        self.send(message);
        let header = String::from_utf8(self.bytes(11)).unwrap();
        let payload = self.bytes(header.strip_prefix("#9").unwrap().parse().unwrap());
        assert_eq!(self.bytes(1), b"\n");
        payload
    }

    pub fn preamble(&mut self) -> Vec<f64> {
        numbers(&self.ask(":WAV:PRE?"))
    }

    pub fn volts(&mut self, format: &str) -> Vec<f64> {
        self.set(&format!(":WAV:FORM {format}"));
        let [.., increment, origin, reference] = self.preamble()[..] else { panic!("a short preamble") };
        let volts = |bytes: &[u8]| {
            (bytes.iter().rfold(0.0, |code, &byte| code * 256.0 + f64::from(byte)) - origin - reference) * increment
        };
        match format {
            "BYTE" => self.block(":WAV:DATA?").chunks(1).map(volts).collect(),
            "WORD" => self.block(":WAV:DATA?").chunks(2).map(volts).collect(),
            _ if self.ask("*IDN?").contains("DHO") => numbers(&self.ask(":WAV:DATA?")),
            _ => numbers(str::from_utf8(&self.block(":WAV:DATA?")).unwrap()),
        }
    }
}

fn numbers(text: &str) -> Vec<f64> {
    text.split(',').map(|field| field.parse().unwrap()).collect()
}
