//! Weighing JSON before a tree is built of it. A tree can take a hundred times the memory of its text.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Leaves room for a ledger record around it, within the 128 levels that readers take.
const MAX_DEPTH: usize = 64;
/// What a value takes in a tree, with the slack of its list or the allocation of its key. Text counts apart.
const VALUE_BYTES: usize = 64;
/// An object's first key allocates room for eleven.
const OBJECT_BYTES: usize = 576;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is nested deeper than the limit of {MAX_DEPTH} levels")]
    Deep,
    #[error("it has so many values that reading them would take more than the limit of {0} MiB of memory")]
    Large(usize),
    #[error(transparent)]
    Invalid(#[from] serde_json::Error),
}

/// The memory that trees may take, together.
pub struct Budget {
    mib: usize,
    used: Cell<usize>,
    is_too_deep: Cell<bool>,
}

impl Budget {
    pub fn mib(mib: usize) -> Self {
        Self { mib, used: Cell::new(0), is_too_deep: Cell::new(false) }
    }

    /// Takes from the budget what the tree of `json` needs. Reading ends at the limit or the first fault.
    pub fn spend(&self, json: &[u8]) -> Result<(), Error> {
        let mut reader = serde_json::Deserializer::from_slice(json);
        let before = self.used.get();
        let weighed = Scale { budget: self, depth: 0 }.deserialize(&mut reader).and_then(|()| reader.end());
        let Err(error) = weighed else { return Ok(()) };
        let is_spent = self.used.replace(before) > self.mib << 20;
        Err(match self.is_too_deep.take() {
            true => Error::Deep,
            false if is_spent => Error::Large(self.mib),
            false => error.into(),
        })
    }

    pub fn parse<T: DeserializeOwned>(&self, json: &str) -> Result<T, Error> {
        self.spend(json.as_bytes())?;
        Ok(serde_json::from_str(json)?)
    }

    fn take<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        self.used.set(self.used.get() + bytes);
        if self.used.get() > self.mib << 20 { Err(E::custom("too large")) } else { Ok(()) }
    }
}

#[derive(Clone, Copy)]
struct Scale<'a> {
    budget: &'a Budget,
    depth: usize,
}

impl Scale<'_> {
    fn inside<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            self.budget.is_too_deep.set(true);
            return Err(E::custom("too deep"));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Scale<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.budget.take(VALUE_BYTES)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Scale<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inside = self.inside()?;
        while items.next_element_seed(inside)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let inside = self.inside()?;
        let mut room = OBJECT_BYTES;
        while members.next_key::<IgnoredAny>()?.is_some() {
            self.budget.take(std::mem::take(&mut room))?;
            members.next_value_seed(inside)?;
        }
        Ok(())
    }
}
