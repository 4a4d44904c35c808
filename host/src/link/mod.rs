//! The host's connections to instruments.
//!
//! A link sends four things: a [`Read`](labgate_model::scpi::Read), a plan that the gate has [`Cleared`], a declared
//! safe state, and its own requests for identity, errors and files.

mod address;
pub mod opcua;
pub mod scpi;

pub use address::Address;

use crate::gate::Cleared;
use crate::plugin::SafeStep;
use labgate_model::scpi::Table;
use labgate_model::{Action, Failure, Request, StepOutcome, StepStatus};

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

    /// Whether it must be closed before anything else may connect. A second connection can hang a SCPI instrument.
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
    pub async fn send(&mut self, plan: &Cleared, step: usize) -> StepOutcome {
        match (&mut *self, &plan.steps()[step].action) {
            (Self::Scpi(link), Action::Scpi(command)) if link.is_blind() && plan.is_switch_off() => {
                link.post(command).await;
                StepOutcome::new(StepStatus::Unknown, "the instrument does not answer, so it was written unconfirmed")
            }
            (_, action) => self.transmit(action).await,
        }
    }

    /// Sends one step of a safe state, if the table or the server declares it. Gives its text too.
    pub async fn send_safe(&mut self, table: &Table, step: &SafeStep) -> (String, StepOutcome) {
        let action = match step.request() {
            Request::Scpi(text) => table.parse_declared(text).map(Action::Scpi).map_err(Failure::new),
            Request::Opcua(request) => async { self.opcua()?.resolve(request).await.map(Action::Opcua) }.await,
        };
        match action {
            Ok(action) => (action.to_string(), self.transmit(&action).await),
            Err(failure) => (step.request().to_string(), StepOutcome::new(StepStatus::NotSent, failure.message)),
        }
    }

    /// Writes steps of a safe state to a SCPI instrument that no longer answers, and waits for nothing.
    pub async fn post_safe(&mut self, table: &Table, steps: &[SafeStep]) {
        for step in steps {
            if let (Self::Scpi(link), Request::Scpi(text)) = (&mut *self, step.request())
                && let Ok(command) = table.parse_declared(text)
            {
                link.post(&command).await;
            }
        }
    }

    async fn transmit(&mut self, action: &Action) -> StepOutcome {
        match (self, action) {
            (Self::Scpi(link), Action::Scpi(command)) => link.send(command).await,
            (Self::Opcua(link), Action::Opcua(operation)) => link.send(operation).await,
            _ => StepOutcome::new(StepStatus::NotSent, "the step is for another protocol"),
        }
    }
}
