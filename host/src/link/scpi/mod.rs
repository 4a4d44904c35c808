//! A conversation with a SCPI instrument, in which every reply belongs to its question.
//!
//! After any fault the link is unusable, and the next call gets a new one. That is what keeps a late reply from being
//! taken for the answer to a later question.

mod reply;
mod transport;

use std::time::Duration;

use reply::Progress;
pub use reply::Reply;
use tokio::time::{Instant, timeout, timeout_at};
use transport::Transport;

use super::Address;
use crate::plan::scpi::{Command, Read};
use crate::plan::{Failure, Identity, StepOutcome, StepStatus};
use crate::text::excerpt;

/// Error queues hold 10 to 255 entries. One that gives more will never be empty.
const MAX_ERRORS: usize = 300;
/// A block gets time beyond the timeout, as if it came this slowly.
const SLOWEST_BYTES_PER_SECOND: f64 = 50_000.0;

pub struct Link {
    transport: Box<dyn Transport>,
    buffer: Vec<u8>,
    timeout: Duration,
    /// Set for the length of each exchange, so that it stays set after one that failed or was dropped.
    out_of_step: bool,
}

impl Link {
    pub async fn connect(address: &Address, patience: Duration) -> Result<Self, Failure> {
        let cause = match timeout(patience, transport::open(address)).await {
            Ok(Ok(transport)) => {
                return Ok(Self { transport, buffer: Vec::new(), timeout: patience, out_of_step: false });
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {patience:?}"),
        };
        Err(Failure::new(format!(
            "cannot connect to {address}: {cause}. Check that it is on and that the address is right"
        )))
    }

    pub fn is_usable(&mut self) -> bool {
        self.check_quiet().is_ok()
    }

    /// Makes the next call connect anew, for when a reply made no sense and so may have been another's.
    pub fn distrust(&mut self) {
        self.out_of_step = true;
    }

    pub async fn close(mut self) {
        let _ = timeout(Duration::from_secs(1), self.transport.close()).await;
    }

    /// Asks `*IDN?`. Lines that come before the answer are greetings, or were meant for an earlier client.
    pub async fn identify(&mut self) -> Result<(Identity, String), Failure> {
        self.write("*IDN?").await?;
        let mut skipped: Option<String> = None;
        for _ in 0..8 {
            let line = match self.receive("*IDN?").await {
                Ok(reply) => reply.into_text(),
                Err(_) if skipped.is_some() => break,
                Err(failure) => return Err(failure),
            };
            let fields: Vec<String> = line.splitn(4, ',').map(|field| excerpt(field.trim(), 100)).collect();
            if let Ok([vendor, model, serial, firmware]) = <[String; 4]>::try_from(fields)
                && vendor.starts_with(char::is_alphabetic)
            {
                self.buffer.clear();
                self.out_of_step = false;
                return Ok((Identity { vendor, model, serial, firmware }, excerpt(&line, 400)));
            }
            skipped = Some(line);
        }
        let reply = excerpt(&skipped.unwrap_or_default(), 60);
        Err(Failure::new(format!(
            "`*IDN?` was answered with `{reply}`, which is no identity. Check the address and port"
        )))
    }

    /// Sends a query or a readout.
    pub async fn read(&mut self, command: Read<'_>) -> Result<Option<Reply>, Failure> {
        self.exchange(command.text(), command.replies()).await
    }

    /// Empties the error queue.
    pub async fn errors(&mut self) -> Result<Vec<String>, Failure> {
        const QUERY: &str = ":SYSTem:ERRor?";
        let mut errors = Vec::new();
        while errors.len() < MAX_ERRORS {
            let reply = self.exchange(QUERY, true).await?.map(Reply::into_text).unwrap_or_default();
            // `0`, `0,"No error"` and `+0,"No error"` all occur.
            match reply.split(',').next().unwrap_or_default().trim().parse::<i32>() {
                Ok(0) => return Ok(errors),
                Ok(_) => errors.push(excerpt(&reply, 200)),
                Err(_) => {
                    self.distrust();
                    let reply = excerpt(&reply, 60);
                    return Err(Failure::new(format!("`{QUERY}` was answered with `{reply}`, which is no error code")));
                }
            }
        }
        Err(Failure::new(format!(
            "the error queue is not empty after {MAX_ERRORS} entries; the last was {}",
            errors[MAX_ERRORS - 1]
        )))
    }

    /// Sends any command, and asks the error queue how it went.
    pub(super) async fn send(&mut self, command: &Command) -> StepOutcome {
        if let Err(failure) = self.check_quiet() {
            return StepOutcome::new(StepStatus::NotSent, failure.message);
        }
        let sent =
            async { Ok::<_, Failure>((self.exchange(command.text(), command.replies()).await?, self.errors().await?)) };
        match sent.await {
            Ok((reply, errors)) => {
                let status = if errors.is_empty() { StepStatus::Done } else { StepStatus::Rejected };
                let reply = reply.map(|reply| excerpt(&reply.into_text(), 2000));
                StepOutcome { reply, ..StepOutcome::new(status, excerpt(&errors.join("; "), 2000)) }
            }
            Err(failure) => StepOutcome::new(StepStatus::Unknown, failure.message),
        }
    }

    async fn exchange(&mut self, command: &str, replies: bool) -> Result<Option<Reply>, Failure> {
        self.check_quiet()?;
        self.write(command).await?;
        let reply = if replies { Some(self.receive(command).await?) } else { None };
        // With two replies to one question, neither can be trusted.
        self.check_buffer()?;
        self.out_of_step = false;
        Ok(reply)
    }

    fn check_quiet(&mut self) -> Result<(), Failure> {
        if self.out_of_step {
            return Err(Failure::new("the link was lost earlier in this call; try again"));
        }
        self.out_of_step = true;
        self.transport.read_unasked(&mut self.buffer).map_err(|error| Failure::new(format!("{error}; try again")))?;
        self.check_buffer()?;
        self.out_of_step = false;
        Ok(())
    }

    fn check_buffer(&mut self) -> Result<(), Failure> {
        if !self.buffer.trim_ascii().is_empty() {
            let stray = excerpt(&String::from_utf8_lossy(self.buffer.trim_ascii()), 60);
            return Err(Failure::new(format!("the instrument sent `{stray}`, which nothing asked for; try again")));
        }
        self.buffer.clear();
        Ok(())
    }

    async fn write(&mut self, command: &str) -> Result<(), Failure> {
        self.out_of_step = true;
        let cause = match timeout(self.timeout, self.transport.write(format!("{command}\n").as_bytes())).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("the instrument did not take it within {:?}", self.timeout),
        };
        Err(Failure::new(format!("cannot send `{}`: {cause}", excerpt(command, 100))))
    }

    async fn receive(&mut self, command: &str) -> Result<Reply, Failure> {
        let started = Instant::now();
        let failed = |cause: String| Failure::new(format!("`{}`: {cause}", excerpt(command, 100)));
        loop {
            let block = match reply::take(&mut self.buffer).map_err(|failure| failed(failure.message))? {
                Progress::Complete(reply) => return Ok(reply),
                Progress::Incomplete(block) => block,
            };
            let allowance = Duration::from_secs_f64(block.unwrap_or(0) as f64 / SLOWEST_BYTES_PER_SECOND);
            let deadline = (started + allowance).min(Instant::now()) + self.timeout;
            // `timeout_at` alone never ends a flood of blank lines, for which data is always ready.
            let read = timeout_at(deadline, self.transport.read(&mut self.buffer)).await.ok();
            let cause = match read.filter(|_| Instant::now() < deadline + self.timeout) {
                Some(Ok(())) => continue,
                Some(Err(error)) => error.to_string(),
                None => format!("no reply within {:?}", self.timeout),
            };
            return Err(failed(match block {
                Some(length) => format!("a block of {length} bytes broke off ({cause}); try again"),
                None => format!("{cause}. Check that the instrument is on and knows this command"),
            }));
        }
    }
}
