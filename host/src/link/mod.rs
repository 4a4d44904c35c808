//! The host's connections to instruments.
//!
//! A link sends three things: a [`Read`](crate::plan::scpi::Read), a plan that is both checked and witnessed, and its
//! own queries for identity and errors.

mod address;
pub mod opcua;
pub mod scpi;

pub use address::Address;

use crate::gate::Checked;
use crate::plan::{Action, Failure, StepOutcome, StepStatus};
use crate::witness::Synced;

pub enum Link {
    Scpi(scpi::Link),
    Opcua(opcua::Link),
}

impl Link {
    /// False after any fault, because a late reply may still be on its way.
    pub fn is_usable(&mut self) -> bool {
        match self {
            Self::Scpi(link) => link.is_usable(),
            Self::Opcua(link) => link.is_usable(),
        }
    }

    /// Whether it must be closed before another process may connect. A second connection can hang a SCPI instrument.
    pub fn is_exclusive(&self) -> bool {
        matches!(self, Self::Scpi(_))
    }

    pub async fn close(self) {
        match self {
            Self::Scpi(link) => link.close().await,
            Self::Opcua(link) => link.close().await,
        }
    }

    pub fn scpi(&mut self) -> Result<&mut scpi::Link, Failure> {
        if let Self::Scpi(link) = self { Ok(link) } else { Err(Failure::new("this instrument does not speak SCPI")) }
    }

    pub fn opcua(&mut self) -> Result<&mut opcua::Link, Failure> {
        if let Self::Opcua(link) = self { Ok(link) } else { Err(Failure::new("this instrument does not speak OPC UA")) }
    }

    /// Takes errors left from before, so that none is blamed on the plan that follows.
    pub async fn drain_stale_errors(&mut self) -> Result<Vec<String>, Failure> {
        match self {
            Self::Scpi(link) => link.stale_errors().await,
            Self::Opcua(_) => Ok(Vec::new()),
        }
    }

    /// Sends one step of a plan, once.
    pub async fn send(&mut self, plan: &Synced<Checked>, step: usize) -> StepOutcome {
        self.transmit(&plan.steps()[step].action).await
    }

    async fn transmit(&mut self, action: &Action) -> StepOutcome {
        match (self, action) {
            (Self::Scpi(link), Action::Scpi(command)) => link.send(command).await,
            (Self::Opcua(link), Action::Opcua(operation)) => link.send(operation).await,
            _ => StepOutcome::new(StepStatus::NotSent, "the step is for another protocol"),
        }
    }
}
