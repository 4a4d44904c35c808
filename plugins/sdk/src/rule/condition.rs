//! Settings that several rules share.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Amount, Amounts, Bench, Course, Place, Problem, Values, Written};
use crate::Effect;

/// A quantity somewhere on the bench, and the values of it that count.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// An alias.
    pub instrument: String,
    /// Leading parts of its name may be left out.
    pub channel: String,
    /// Such as `output`.
    pub quantity: String,
    /// A value, or a list of values.
    is: Option<Amounts>,
    /// A value, or a list of values, that do not count.
    is_not: Option<Amounts>,
    /// The lowest value that counts.
    min: Option<Amount>,
    /// The highest value that counts.
    max: Option<Amount>,
}

impl Condition {
    /// The values that count.
    pub fn written(&self) -> Written<'_> {
        let (only, except) = (self.is.as_ref().map(|is| ("is", is)), self.is_not.as_ref().map(|not| ("is_not", not)));
        Written { min: self.min.as_ref(), max: self.max.as_ref(), only, except }
    }

    /// Checks as much as the bench can tell so far.
    pub fn validate(&self, bench: &Bench) -> Result<(Option<Place>, Values), Problem> {
        let place = bench.place(&self.instrument, &self.channel, &self.quantity)?;
        let values = self.written().for_place(place.as_ref())?;
        Ok((place, values))
    }

    /// None if the condition is about another instrument than the plan's.
    pub fn on(&self, course: &Course) -> Result<Option<(Place, Values)>, Problem> {
        if self.instrument != course.alias {
            return Ok(None);
        }
        let place = Place::find(&course.channels, &self.channel, &self.quantity)?;
        let values = self.written().for_place(Some(&place))?;
        Ok(Some((place, values)))
    }

    /// Such as `output on CH1 of psu`.
    pub fn subject(&self) -> String {
        format!("{} on {} of {}", self.quantity, self.channel, self.instrument)
    }
}

/// A program template of one instrument.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Template {
    /// An alias.
    pub instrument: String,
    /// As the instrument lists it, in any letter case.
    pub name: String,
}

impl Template {
    /// The name cannot be checked, since a rule is not shown an instrument's templates.
    pub fn validate(&self, bench: &Bench) -> Result<(), Problem> {
        let channels = bench.find(&self.instrument)?.channels();
        if channels.is_some_and(|channels| !channels.iter().any(|channel| channel.has("program"))) {
            return Err(Problem::new("/instrument", format!("`{}` runs no programs", self.instrument)));
        }
        Ok(())
    }

    /// Whether an effect on the instrument `alias` starts this template.
    pub fn is_started_by(&self, alias: &str, effect: &Effect) -> bool {
        let is_named = |name: &str| name.trim().to_lowercase() == self.name.trim().to_lowercase();
        self.instrument == alias && effect.kind == "start" && effect.value.text().is_some_and(is_named)
    }
}
