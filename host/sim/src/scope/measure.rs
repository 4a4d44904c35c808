//! The `:MEASure` subsystem.

use serde::Serialize;

use super::analysis::{Analysis, ITEMS};
use super::model::Family;
use super::settings::Settings;
use super::sweep::Sweep;
use super::words::{self, pick, reading};
use crate::scpi::{Error, Reply, Unit, reply};

const DS_PAIRS: &str = "RDELay FDELay RPHase FPHase";
const DHO_PAIRS: &str = "RRDelay RFDelay FRDelay FFDelay RRPHase RFPHase FRPHase FFPHase";
const STATISTICS: [&str; 5] = ["MAXimum", "MINimum", "CURRent", "AVERages", "DEViation"];
/// How many items the foot of the screen holds.
const SHOWN: usize = 5;

#[derive(Clone, PartialEq, Serialize)]
pub struct Item {
    pub name: String,
    pub sources: Vec<usize>,
}

#[derive(Default)]
pub struct Measure {
    source: usize,
    /// On the screen. Even a query puts its item there.
    pub shown: Vec<Item>,
    /// Those of them that an acquisition has fed.
    fed: Vec<Item>,
}

impl Measure {
    pub fn feed(&mut self) {
        self.fed.clone_from(&self.shown);
    }

    pub fn execute(&mut self, unit: &Unit, settings: &Settings, sweep: &Sweep) -> Result<Reply, Error> {
        if unit.is("MEASure:SOURce") {
            return words::source(unit, &mut self.source, settings.channels.len());
        } else if unit.is("MEASure:CLEar") && !unit.query {
            self.shown.clear();
            return Ok(None);
        } else if !unit.is("MEASure[:STATistic]:ITEM") {
            return Err(Error::UNDEFINED_HEADER);
        }
        let (statistic, words) = match unit.words() {
            [first, rest @ ..] if unit.query && !unit.is("MEASure:ITEM") => (pick(first, &STATISTICS)?, rest),
            words => (String::new(), words),
        };
        let item = self.item(words, settings)?;
        if !self.shown.contains(&item) {
            self.shown.push(item.clone());
            self.shown.drain(..self.shown.len().saturating_sub(SHOWN));
        }
        let is_hidden = item.sources.iter().any(|&index| !settings.channels[index].display);
        match settings.family {
            _ if !unit.query => Ok(None),
            Family::Ds1000z if is_hidden => reply("measure error!\n"),
            Family::Dho if sweep.is_stopped() && !self.fed.contains(&item) => reading(None),
            _ => reading(item.value(settings, sweep).map(|value| if statistic == "DEV" { 0.0 } else { value })),
        }
    }

    fn item(&self, words: &[String], settings: &Settings) -> Result<Item, Error> {
        let (name, sources) = words.split_first().ok_or(Error::MISSING_PARAMETER)?;
        let among = |names: &str| pick(name, &names.split_whitespace().collect::<Vec<_>>());
        let pairs = if settings.family == Family::Dho { DHO_PAIRS } else { DS_PAIRS };
        let (name, defaults) = match among(ITEMS) {
            Ok(name) => (name, vec![self.source]),
            Err(_) => (among(pairs)?, vec![0, 1]),
        };
        let given = sources.iter().map(|word| words::channel(word, settings.channels.len()));
        let mut sources = given.collect::<Result<Vec<_>, _>>()?;
        sources.extend(defaults.get(sources.len()..).ok_or(Error::EXTRA_PARAMETER)?);
        Ok(Item { name, sources })
    }
}

impl Item {
    pub fn value(&self, settings: &Settings, sweep: &Sweep) -> Option<f64> {
        let analyse =
            |index| Some(Analysis::new(sweep.record.screen(index, settings)?, settings.channels[index].scale));
        let first = analyse(self.sources[0])?;
        let Some(&second) = self.sources.get(1) else { return first.item(&self.name) };
        let slopes = self.name.trim_end_matches(|c| c != 'R' && c != 'F');
        let delay = first.delay(&analyse(second)?, [slopes.starts_with('R'), slopes.ends_with('R')])?;
        if self.name.ends_with("PH") { Some(360.0 * delay / first.period()?) } else { Some(delay) }
    }
}
