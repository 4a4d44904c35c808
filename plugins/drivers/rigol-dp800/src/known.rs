//! What the supply holds at some point of a plan: what the plan has set, and otherwise what the supply says.

use std::collections::BTreeMap;

use labgate_sdk::driver::{Link, Result};
use labgate_sdk::scpi::{query_as, query_boolean, query_number};
use labgate_sdk::supply::Level;

use crate::models::{Range, Supply};
use crate::state;
use crate::table::header;

/// Each answer is none if it cannot be known.
pub struct Known<'a> {
    link: &'a Link,
    pub supply: &'static Supply,
    /// False offline, and after a step that may have changed anything.
    can_ask: bool,
    selected: Option<usize>,
    /// By the query that reads each.
    numbers: BTreeMap<String, Option<f64>>,
    flags: BTreeMap<String, Option<bool>>,
}

impl<'a> Known<'a> {
    pub fn new(link: &'a Link) -> Result<Self> {
        let (supply, can_ask) = (Supply::of(link)?, !link.is_offline());
        Ok(Self { link, supply, can_ask, selected: None, numbers: BTreeMap::new(), flags: BTreeMap::new() })
    }

    pub fn is_offline(&self) -> bool {
        self.link.is_offline()
    }

    pub fn forget(&mut self) {
        (self.can_ask, self.selected) = (false, None);
        self.numbers.clear();
        self.flags.clear();
    }

    pub fn selected(&mut self) -> Result<Option<usize>> {
        if let [only] = self.supply.channels()[..] {
            return Ok(Some(only));
        }
        if self.selected.is_none() && self.can_ask {
            self.selected = Some(state::selected(self.link, self.supply)?);
        }
        Ok(self.selected)
    }

    pub fn select(&mut self, channel: usize) {
        self.selected = Some(channel);
    }

    pub fn number(&mut self, query: &str) -> Result<Option<f64>> {
        if self.can_ask && !self.numbers.contains_key(query) {
            self.numbers.insert(query.into(), Some(query_number(self.link, query)?));
        }
        Ok(self.numbers.get(query).copied().flatten())
    }

    pub fn set_number(&mut self, query: String, value: Option<f64>) {
        self.numbers.insert(query, value);
    }

    pub fn flag(&mut self, query: &str) -> Result<Option<bool>> {
        if self.can_ask && !self.flags.contains_key(query) {
            self.flags.insert(query.into(), Some(query_boolean(self.link, query)?));
        }
        Ok(self.flags.get(query).copied().flatten())
    }

    pub fn level(&mut self, channel: usize, level: Level) -> Result<Option<f64>> {
        self.number(&format!("{}?", header(channel, level)))
    }

    pub fn set_level(&mut self, channel: usize, level: Level, value: Option<f64>) {
        self.set_number(format!("{}?", header(channel, level)), value);
    }

    /// Whether the channel takes its partner's voltage with it.
    pub fn leads(&mut self, channel: usize) -> Result<Option<bool>> {
        self.flag(&format!(":OUTPut:TRACk? CH{channel}"))
    }

    pub fn set_leads(&mut self, channel: usize, leads: Option<bool>) {
        self.flags.insert(format!(":OUTPut:TRACk? CH{channel}"), leads);
    }

    /// The channel's timer or delayer, if one is on.
    pub fn sequencer(&self, channel: usize) -> Result<Option<&'static str>> {
        let (timer, delayer) = if self.can_ask { state::sequencers(self.link, channel)? } else { (false, false) };
        let timer = timer && !self.flags.contains_key(&format!("timer {channel}"));
        Ok(timer.then_some("timer").or(delayer.then_some("delayer")))
    }

    pub fn end_timer(&mut self, channel: usize) {
        self.flags.insert(format!("timer {channel}"), Some(false));
    }

    /// The range that the channel is in.
    pub fn range(&self, channel: usize) -> Result<Option<Range>> {
        match self.supply.ranges(channel) {
            [only] => Ok(Some(*only)),
            _ if !self.can_ask => Ok(None),
            ranges => query_as(self.link, ":OUTPut:RANGe?", "a range such as 20V/10A", |reply| {
                let volts: f64 = reply.trim_start_matches('P').split_once('V')?.0.parse().ok()?;
                ranges.iter().find(|range| range.rated.0 == volts).map(|range| Some(*range))
            }),
        }
    }
}
