//! Messages out and replies in, over any transport: in step, at the model's pace and in bounded time.

use std::io;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::reply::{MAX_LINE_BYTES, Progress, Reply};
use super::transport::{self, Transport};
use super::{IDENTIFY, Manners, Pace};
use crate::link::Address;
use crate::plan::Failure;
use crate::plan::scpi::Timing;
use crate::text::excerpt;

/// A long reply gets time beyond the timeout, as if it came this slowly.
const SLOWEST_BYTES_PER_SECOND: f64 = 50_000.0;

pub struct Wire {
    transport: Box<dyn Transport>,
    buffer: Vec<u8>,
    timeout: Duration,
    pub manners: Manners,
    pace: Pace,
    /// Set for the length of each exchange, so that it stays set after one that failed or was dropped.
    out_of_step: bool,
    /// The reply to `*IDN?`, until another query has been answered. Where replies outlive a connection, that reply may
    /// have been meant for an earlier `*IDN?`, with ours still to come.
    echo: Option<String>,
}

impl Wire {
    pub async fn connect(address: &Address, patience: Duration, manners: Manners, pace: Pace) -> Result<Self, Failure> {
        pace.ready().await;
        let cause = match timeout(patience, transport::open(address)).await {
            Ok(Ok(transport)) => {
                let buffer = Vec::new();
                let mut wire =
                    Self { transport, buffer, timeout: patience, manners, pace, out_of_step: false, echo: None };
                wire.settle().await?;
                return Ok(wire);
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {patience:?}"),
        };
        Err(Failure::new(format!(
            "cannot connect to {address}: {cause}. Check that it is on and that the address is right"
        )))
    }

    pub fn may_lose_first_message(&self) -> bool {
        self.transport.may_lose_first_message()
    }

    pub fn distrust(&mut self) {
        self.out_of_step = true;
    }

    /// Waits out a rest first: the next to connect may be a process that knows nothing of it.
    pub async fn close(mut self) {
        self.pace.ready().await;
        let _ = timeout(Duration::from_secs(2), self.transport.close()).await;
    }

    /// Starts afresh after `identity` has come as the reply to `*IDN?`.
    pub async fn fall_in_step(&mut self, identity: String) -> Result<(), Failure> {
        self.settle().await?;
        self.buffer.clear();
        (self.echo, self.out_of_step) = (Some(identity), false);
        Ok(())
    }

    async fn settle(&mut self) -> Result<(), Failure> {
        match timeout(self.timeout, self.transport.settle()).await {
            Ok(settled) => settled.map_err(|error| Failure::new(format!("{error}; try again"))),
            Err(_) => Err(Failure::new("the instrument keeps sending what nothing asked for; try again when it stops")),
        }
    }

    pub async fn exchange(&mut self, command: &str, replies: bool, timing: Timing) -> Result<Option<Reply>, Failure> {
        self.pace.ready().await;
        self.check_quiet()?;
        self.write(command, timing).await?;
        let reply = if replies { Some(self.receive(command, timing).await?) } else { None };
        // With two replies to one question, neither can be trusted.
        self.check_buffer()?;
        self.out_of_step = false;
        Ok(reply)
    }

    pub fn check_quiet(&mut self) -> Result<(), Failure> {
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

    fn pause_after(&self, timing: Timing) -> Pause {
        Pause(self.pace.clone(), timing.rest.max(self.manners.pacing))
    }

    pub async fn write(&mut self, command: &str, timing: Timing) -> Result<(), Failure> {
        self.pace.ready().await;
        self.out_of_step = true;
        let _pause = self.pause_after(timing);
        let end = if self.manners.serial_crlf && self.transport.baud().is_some() { "\r\n" } else { "\n" };
        let (message, patience) = (format!("{command}{end}"), self.timeout + timing.takes);
        let cause = match timeout(patience, self.transport.write(message.as_bytes(), patience)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) if error.kind() != io::ErrorKind::TimedOut => error.to_string(),
            _ => format!("the instrument did not take it within {patience:?}"),
        };
        Err(Failure::new(format!("cannot send `{}`: {cause}", excerpt(command, 100))))
    }

    pub async fn receive(&mut self, command: &str, timing: Timing) -> Result<Reply, Failure> {
        let _pause = self.pause_after(timing);
        let (started, patience) = (Instant::now(), self.timeout + timing.takes);
        let failed = |cause: String| Failure::new(format!("`{}`: {cause}", excerpt(command, 100)));
        // A serial line needs 10 to 12 bits for a byte.
        let slowest = self.transport.baud().map_or(SLOWEST_BYTES_PER_SECOND, |baud| f64::from(baud) / 20.0);
        let (mut progress, mut reply) = (Progress::default(), None);
        loop {
            if reply.is_none() {
                reply = self.take(command, &mut progress).map_err(|failure| failed(failure.message))?;
            } else if self.buffer.len() > MAX_LINE_BYTES {
                return Err(failed("the reply runs on and does not end".into()));
            }
            if let Some(reply) = reply.take_if(|_| !self.transport.is_mid_reply()) {
                return Ok(reply);
            }
            let allowance = Duration::from_secs_f64(progress.block.unwrap_or(self.buffer.len()) as f64 / slowest);
            let deadline = (started + allowance).min(Instant::now()) + patience;
            let left = deadline.saturating_duration_since(Instant::now());
            // `timeout_at` alone never ends a flood of blank lines, for which data is always ready.
            let read = timeout_at(deadline, self.transport.read(&mut self.buffer, left)).await.ok();
            let cause = match read.filter(|_| Instant::now() < deadline + patience) {
                Some(Ok(())) => continue,
                Some(Err(error)) if error.kind() != io::ErrorKind::TimedOut => error.to_string(),
                _ => format!("no reply within {patience:?}"),
            };
            return Err(failed(match progress.block {
                Some(length) => format!("a block of {length} bytes broke off ({cause}); try again"),
                None => format!(
                    "{cause}. Check that the instrument is on. Many give no reply to a query that they reject; \
                     `check_error` may say why"
                ),
            }));
        }
    }

    fn take(&mut self, command: &str, progress: &mut Progress) -> Result<Option<Reply>, Failure> {
        loop {
            match progress.take(&mut self.buffer)? {
                Some(reply) if command == IDENTIFY => return Ok(Some(reply)),
                Some(Reply::Line(line)) if self.echo.as_ref() == Some(&line) => {}
                reply => return Ok(reply.inspect(|_| self.echo = None)),
            }
        }
    }
}

/// Starts a pause when it is dropped, so that a failed or cancelled exchange gets one too.
struct Pause(Pace, Duration);

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.pause(self.1);
    }
}
