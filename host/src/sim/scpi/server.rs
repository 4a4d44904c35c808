//! Serves a device on raw TCP, one message per line, to any number of clients.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::anyhow;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::firmware::{Firmware, is_change};
use super::{Device, Error};
use crate::sim::control::{Controls, Report};
use crate::sim::fault::{Fault, Faults, Kind};
use crate::sim::journal::Journal;
use crate::sim::lock;

/// A client that sends a longer message loses its connection.
const INPUT_BUFFER: u64 = 64 * 1024;

struct Station {
    firmware: Firmware,
    journal: Journal,
    faults: Faults,
}

/// What goes back for one message.
#[derive(Default)]
struct Response {
    bytes: Vec<u8>,
    delay: Option<Duration>,
    split: bool,
    hang_up: bool,
}

pub(in crate::sim) fn serve(device: impl Device, listener: TcpListener, stop: CancellationToken) -> Arc<dyn Controls> {
    let station = Station { firmware: Firmware::new(device), journal: Journal::default(), faults: Faults::default() };
    let station = Arc::new(Mutex::new(station));
    let controls = station.clone();
    tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    lock(&station).journal.connected();
                    tokio::spawn(stop.clone().run_until_cancelled_owned(converse(stream, station.clone())));
                }
                // Out of file handles, most likely: trying again at once would spin.
                Err(_) => sleep(Duration::from_millis(50)).await,
            }
        }
    }));
    controls
}

async fn converse(stream: TcpStream, station: Arc<Mutex<Station>>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        (&mut stream).take(INPUT_BUFFER).read_until(b'\n', &mut line).await?;
        if line.pop() != Some(b'\n') {
            return Ok(());
        }
        let response = lock(&station).receive(&String::from_utf8_lossy(&line));
        if response.hang_up {
            return Ok(());
        }
        if let Some(delay) = response.delay {
            sleep(delay).await;
        }
        if response.split {
            for packet in response.bytes.chunks(1 + response.bytes.len() / 16) {
                stream.write_all(packet).await?;
                sleep(Duration::from_millis(2)).await;
            }
        } else {
            stream.write_all(&response.bytes).await?;
        }
    }
}

impl Station {
    fn receive(&mut self, message: &str) -> Response {
        self.journal.record(message, is_change(message));
        let faults = self.faults.on_message(message);
        let reply = if faults.contains(&Kind::Reject {}) {
            self.firmware.push_error(Error::CONFLICT.to_string());
            None
        } else {
            self.firmware.run(message)
        };
        let hang_up = faults.contains(&Kind::Drop {});
        for fault in faults {
            if let Kind::Errors { errors } = fault {
                errors.into_iter().for_each(|entry| self.firmware.push_error(entry));
            }
        }
        let response = reply.map(|reply| spoil(reply, self.faults.on_reply())).unwrap_or_default();
        Response { hang_up, ..response }
    }
}

fn spoil(mut reply: Vec<u8>, faults: Vec<Kind>) -> Response {
    let mut response = Response::default();
    for fault in faults {
        match fault {
            Kind::Delay { ms } => response.delay = Some(Duration::from_millis(ms)),
            Kind::Split {} => response.split = true,
            Kind::StrayBefore { text } => reply = [text.into_bytes(), reply].join(&b'\n'),
            Kind::StrayAfter { text } => reply = [reply, text.into_bytes()].join(&b'\n'),
            Kind::Nonsense { text } => reply = text.map_or(b"\xff\xfe\x1b[2J?~".to_vec(), String::into_bytes),
            Kind::Silence {} => return Response::default(),
            Kind::Drop {} | Kind::Errors { .. } | Kind::Reject {} | Kind::Clear {} => {}
        }
    }
    reply.push(b'\n');
    Response { bytes: reply, ..response }
}

impl Controls for Mutex<Station> {
    fn report(&self) -> Report {
        let mut station = lock(self);
        Report { journal: station.journal.clone(), state: station.firmware.state() }
    }

    fn panel(&self, text: &str) -> anyhow::Result<()> {
        lock(self).firmware.run_locally(text).map_err(|error| anyhow!("the instrument refused `{text}` with {error}"))
    }

    fn fault(&self, fault: Fault) -> anyhow::Result<()> {
        let mut station = lock(self);
        match fault {
            Fault { kind: Kind::Errors { errors }, on: None, lasting: false } => {
                errors.into_iter().for_each(|entry| station.firmware.push_error(entry));
            }
            fault => station.faults.arm(fault),
        }
        Ok(())
    }
}
