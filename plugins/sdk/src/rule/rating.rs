//! Holding the operator's values against all that a quantity can be, to find an entry that could never act.

use super::{Place, Problem, Values};
use crate::{Value, exact};

impl Place {
    /// Every value that it can take, if there are few.
    fn few_values(&self) -> Option<Vec<Value>> {
        match self.is_switch() {
            true => Some(vec![false.into(), true.into()]),
            false => Some(self.words()?.into_iter().map(Value::from).collect()),
        }
    }

    fn rating(&self) -> Values {
        Values::between(self.quantity.min, self.quantity.max, &self.quantity.unit)
    }

    fn beyond_rating(&self, key: &str, consequence: &str) -> Problem {
        let Self { quantity, .. } = self;
        let unit = match &quantity.unit[..] {
            "" => String::new(),
            unit => format!(". A bare number is in {unit}; for another unit, write it out, as in \"500 m{unit}\""),
        };
        Problem::new(key, format!("{self} is always {}, so {consequence}{unit}", self.rating()))
    }

    /// Fails if a step of this size is larger than any that can be made.
    pub fn check_step(&self, step: f64) -> Result<(), Problem> {
        match self.quantity.min.zip(self.quantity.max) {
            _ if self.few_values().is_some() => Err(Problem::new("/max_step", format!("{self} is not a number"))),
            Some((min, max)) if step > exact(max - min) => Err(self.beyond_rating("/max_step", "no step is as large")),
            _ => Ok(()),
        }
    }
}

impl Values {
    /// Fails if the quantity can never be one of these.
    pub fn check_possible(&self, place: &Place) -> Result<(), Problem> {
        if let Some(all) = place.few_values() {
            return match all.iter().any(|value| self.contains(value) == Some(true)) {
                true => Ok(()),
                false => Err(Problem::new("", format!("{place} is never {self}"))),
            };
        }
        let rating = place.rating();
        let mut listed = self.only.iter().filter_map(|amount| amount.number(Some(&place.quantity.unit)).ok());
        let key = if self.min.zip(rating.max).is_some_and(|(min, most)| min > most) {
            "/min"
        } else if self.max.zip(rating.min).is_some_and(|(max, least)| max < least) {
            "/max"
        } else if listed.any(|number| rating.contains(&number.into()) == Some(false)) {
            ""
        } else {
            return Ok(());
        };
        Err(place.beyond_rating(key, &format!("it cannot be {self}")))
    }

    /// Fails if keeping the quantity to these would keep nothing out. A limit equal to the rating is sound.
    pub fn check_restrictive(&self, place: &Place) -> Result<(), Problem> {
        if let Some(all) = place.few_values() {
            return match all.iter().all(|value| self.contains(value) == Some(true)) {
                true => Err(Problem::new("", format!("{place} is always {self}, so this excludes nothing"))),
                false => Ok(()),
            };
        }
        let rating = place.rating();
        let is_max_idle = self.max.zip(rating.max).is_some_and(|(max, most)| max > most);
        let is_min_idle = self.min.zip(rating.min).is_some_and(|(min, least)| min < least);
        // The end that faces away from zero is the one that holds energy back. The other may be idle beside it.
        let is_negative = rating.min.zip(rating.max).is_some_and(|(least, most)| -least > most);
        let key = match (is_min_idle, is_max_idle) {
            (_, true) if !is_negative || self.min.is_none() => "/max",
            (true, _) if is_negative || self.max.is_none() => "/min",
            _ => return Ok(()),
        };
        Err(place.beyond_rating(key, &format!("this `{}` excludes nothing", &key[1..])))
    }
}
