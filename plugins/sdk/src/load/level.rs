//! A load's setpoints, and what a command does to one.

use super::CHANNEL;
use crate::driver::{Explanation, Link, Result};
use crate::scpi::query_number;
use crate::{Effect, ScpiCommand};

/// A number that a load holds.
pub struct Level {
    /// Its name in effects and observations, and the id of its row in the command table.
    pub quantity: &'static str,
    /// Its header, without the leading colon.
    pub node: &'static str,
    /// Of a bare number in its command.
    pub unit: &'static str,
    /// The mode that regulates to it.
    pub mode: Option<&'static str>,
}

impl Level {
    /// What the load holds.
    pub fn read(&self, link: &Link) -> Result<f64> {
        query_number(link, &format!(":{}?", self.node))
    }

    /// The command that sets it.
    pub fn command(&self, value: f64) -> String {
        format!(":{} {value}", self.node)
    }

    /// `MINimum` and `MAXimum` depend on the range, and a load can only say what they are in the range that it has now.
    /// So `can_ask` must be false after a step that may have changed it.
    pub fn explain(&self, link: &Link, command: &ScpiCommand, can_ask: bool) -> Result<Explanation> {
        let number = match command.keyword(0) {
            None => command.number(0),
            Some(keyword) if can_ask => Some(query_number(link, &format!(":{}? {keyword}", self.node))?),
            Some("MINimum") if self.mode.is_some() && self.quantity != "resistance" => Some(0.0),
            Some(_) => None,
        };
        let set = Effect::set(CHANNEL, self.quantity, number, self.unit);
        Ok(match number {
            Some(number) => Explanation::of([set]).sent_as(self.command(number)),
            None => Explanation::of([
                set,
                Effect::opaque(CHANNEL, "the keyword's value depends on a range that cannot be read; give a number"),
            ]),
        })
    }
}
