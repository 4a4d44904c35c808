//! A conversation with a SCPI instrument, in which every reply belongs to its question.
//!
//! After any fault the link is unusable, and the next call gets a new one. That is what keeps a late reply from being
//! taken for the answer to a later question.

mod errors;
mod options;
mod pace;
mod reply;
mod settings;
#[cfg(test)]
mod tests;
mod transport;
mod wire;

use std::time::Duration;

pub use pace::Pace;
pub use reply::Reply;
use reply::{IDENTIFY, Units};
pub use settings::LinkSettings;
use wire::Wire;

use super::Address;
use crate::plugin::manifest::Model;
use labgate_model::scpi::{Command, Read, Table, Timing};
use labgate_model::text::excerpt;
use labgate_model::{Failure, Identity, StepOutcome, StepStatus};

pub struct Link {
    wire: Wire,
    confirmation: errors::Confirmation,
    units: Units,
    is_blind: bool,
}

/// Why a link could not be opened.
pub enum Unopened {
    Failed(Failure),
    /// It took the connection but did not say who it is. It may be listening all the same.
    Mute(Failure),
}

impl From<Failure> for Unopened {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Unopened> for Failure {
    fn from((Unopened::Failed(failure) | Unopened::Mute(failure)): Unopened) -> Self {
        failure
    }
}

impl Link {
    /// Connects, and gives who answered, as fields and as the whole reply.
    pub async fn open(
        address: &Address,
        patience: Duration,
        settings: &LinkSettings,
        pace: &Pace,
    ) -> Result<(Self, Identity, String), Unopened> {
        let mut is_retry = false;
        loop {
            let wire = Wire::connect(address, patience, settings.clone(), pace.clone()).await?;
            let mut link = Self { wire, confirmation: Default::default(), units: Units::default(), is_blind: false };
            let failure = match link.identify().await {
                Ok((identity, reply)) => return Ok((link, identity, reply)),
                Err(failure) => failure,
            };
            let may_be_lost = link.wire.may_lose_first_message();
            link.close().await;
            if is_retry || !may_be_lost {
                return Err(Unopened::Mute(failure));
            }
            is_retry = true;
        }
    }

    /// Connects and asks nothing. Such a link is never usable: only what makes an instrument safe is written to it.
    pub async fn open_blind(
        address: &Address,
        patience: Duration,
        model: &Model,
        pace: &Pace,
    ) -> Result<Self, Failure> {
        let mut wire = Wire::connect(address, patience, LinkSettings::for_any([model]), pace.clone()).await?;
        wire.distrust();
        Ok(Self { wire, confirmation: Default::default(), units: Units::default(), is_blind: true })
    }

    pub fn is_blind(&self) -> bool {
        self.is_blind
    }

    /// From here on, talks as this model needs.
    pub fn suit(&mut self, model: &Model, table: &Table) {
        self.wire.settings = LinkSettings::for_any(std::slice::from_ref(model));
        self.confirmation = errors::Confirmation::of(model, table);
        let quantities = model.channels.iter().flat_map(|channel| &channel.quantities);
        self.units = Units::new(&quantities.map(|it| (&it.name[..], &it.unit[..])).collect::<Vec<_>>());
    }

    pub fn is_usable(&mut self) -> bool {
        self.wire.check_quiet().is_ok()
    }

    /// Makes the next call connect anew, for when a reply made no sense and so may have been another's.
    pub fn distrust(&mut self) {
        self.wire.distrust();
    }

    pub async fn close(self) {
        self.wire.close().await;
    }

    /// Asks `*IDN?`. Lines that come before the answer are greetings, or were meant for an earlier client.
    pub async fn identify(&mut self) -> Result<(Identity, String), Failure> {
        self.wire.write(IDENTIFY, Timing::default()).await?;
        let mut skipped: Option<String> = None;
        for _ in 0..8 {
            let line = match self.wire.receive(IDENTIFY.into(), Timing::default()).await {
                Ok(reply) => reply.into_text(),
                Err(_) if skipped.is_some() => break,
                Err(failure) => return Err(failure),
            };
            // A greeting may have three fields too, but then the identity follows it.
            if let Some((vendor, model, serial, firmware)) = reply::identity(&line)
                && (serial.is_some() || !self.wire.has_more().await)
            {
                let [vendor, model, serial, firmware] =
                    [vendor, model, serial.unwrap_or_default(), firmware].map(|field| excerpt(field, 100));
                let reply = excerpt(&line, 400);
                self.wire.fall_in_step(line).await?;
                return Ok((Identity { vendor, model, serial, firmware }, reply));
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
        self.wire.converse(&command).await
    }

    /// Fails unless each reply so far belonged to its question.
    pub async fn vouch(&mut self) -> Result<(), Failure> {
        self.wire.vouch().await
    }

    /// A reply as a driver gets it: a number in the query's own unit is bare.
    pub fn text_for_driver(&self, reply: Reply, query: &Command) -> String {
        self.units.bare(reply.into_text(), query)
    }

    /// Empties the error queue.
    pub async fn errors(&mut self) -> Result<Vec<String>, Failure> {
        if !self.confirmation.has_queue() {
            return Err(Failure::new("this model has no error queue"));
        }
        self.confirmation.ask(&mut self.wire, Duration::ZERO).await
    }

    /// Empties the error queue, if there is one.
    pub(super) async fn stale_errors(&mut self) -> Result<Vec<String>, Failure> {
        if self.confirmation.has_queue() { self.errors().await } else { Ok(Vec::new()) }
    }

    /// Sends any command, even on a link that is out of step, and leaves the link so.
    pub(super) async fn post(&mut self, command: &Command) {
        let _ = self.wire.write(command.text(), command.timing()).await;
    }

    /// Sends any command, and asks how it went.
    pub(super) async fn send(&mut self, command: &Command) -> StepOutcome {
        if let Err(failure) = self.wire.check_quiet() {
            return StepOutcome::new(StepStatus::NotSent, failure.message);
        }
        let sent = async {
            let reply = self.wire.converse(command).await?;
            Ok::<_, Failure>((reply, self.confirmation.ask(&mut self.wire, command.timing().takes).await?))
        };
        match sent.await {
            Ok((reply, errors)) => {
                let status = if errors.is_empty() { StepStatus::Done } else { StepStatus::Rejected };
                let reply = reply.map(|reply| excerpt(&reply.into_text(), 2000));
                StepOutcome { reply, ..StepOutcome::new(status, excerpt(&errors.join("; "), 2000)) }
            }
            Err(failure) => StepOutcome::new(StepStatus::Unknown, failure.message),
        }
    }
}
