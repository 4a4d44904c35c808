//! Asking an instrument how a command went.

use std::time::{Duration, Instant};

use super::reply::{Reply, error_code};
use super::wire::Wire;
use crate::plugin::manifest::Model;
use labgate_model::Failure;
use labgate_model::scpi::{Table, Timing};
use labgate_model::text::excerpt;

/// Error queues hold 10 to 255 entries. One that gives more will never be empty.
const MAX_ERRORS: usize = 300;
const COMPLETE: &str = "*OPC?";
/// How long an instrument may say that it is busy, beyond the time that its command is known to take.
const BUSY: Duration = Duration::from_secs(1);

pub enum Confirmation {
    /// By this query, which takes one entry from the error queue.
    Queue(String),
    /// By `*OPC?`, which shows that a command was read, but not that it was obeyed.
    Completion,
    Nothing,
}

impl Default for Confirmation {
    fn default() -> Self {
        Self::Queue(":SYSTem:ERRor?".into())
    }
}

impl Confirmation {
    pub fn of(model: &Model, table: &Table) -> Self {
        match model.error_query.as_ref().map(|query| table.parse_query(query)) {
            None => Self::default(),
            Some(Ok(query)) => Self::Queue(query.text().into()),
            // Only the empty text gets here: a manifest with any other that is no query does not load.
            Some(Err(_)) if table.parse_query(COMPLETE).is_ok() => Self::Completion,
            Some(Err(_)) => Self::Nothing,
        }
    }

    pub fn has_queue(&self) -> bool {
        matches!(self, Self::Queue(_))
    }

    /// The errors that the instrument reports. It may still be busy for `takes`.
    pub async fn ask(&self, wire: &mut Wire, takes: Duration) -> Result<Vec<String>, Failure> {
        match self {
            Self::Queue(query) => drain(wire, query, takes).await,
            Self::Completion => complete(wire, takes).await.map(|()| Vec::new()),
            Self::Nothing => Ok(Vec::new()),
        }
    }
}

/// Some instruments answer 0 while they are busy, where the standard has them wait.
async fn complete(wire: &mut Wire, takes: Duration) -> Result<(), Failure> {
    let give_up = Instant::now() + takes + BUSY;
    loop {
        match code(wire, COMPLETE, takes).await? {
            (Some(1), _) => return Ok(()),
            (Some(0), _) if Instant::now() < give_up => tokio::time::sleep(Duration::from_millis(20)).await,
            (_, reply) => return Err(nonsense(wire, COMPLETE, &reply, "not 1")),
        }
    }
}

async fn drain(wire: &mut Wire, query: &str, mut takes: Duration) -> Result<Vec<String>, Failure> {
    let mut errors = Vec::new();
    while errors.len() < MAX_ERRORS {
        match code(wire, query, std::mem::take(&mut takes)).await? {
            (Some(0), _) => return Ok(errors),
            (Some(_), reply) => errors.push(excerpt(&reply, 200)),
            (None, reply) => return Err(nonsense(wire, query, &reply, "no error code")),
        }
    }
    let last = &errors[MAX_ERRORS - 1];
    Err(Failure::new(format!("the error queue is not empty after {MAX_ERRORS} entries; the last was {last}")))
}

/// A reply, and the number that it starts with.
async fn code(wire: &mut Wire, query: &str, takes: Duration) -> Result<(Option<i32>, String), Failure> {
    let reply = wire.exchange(query.into(), true, Timing { takes, ..Timing::default() }).await?;
    let reply = reply.map(Reply::into_text).unwrap_or_default();
    Ok((error_code(&reply), reply))
}

fn nonsense(wire: &mut Wire, query: &str, reply: &str, what: &str) -> Failure {
    wire.distrust();
    Failure::new(format!("`{query}` was answered with `{}`, which is {what}", excerpt(reply, 60)))
}
