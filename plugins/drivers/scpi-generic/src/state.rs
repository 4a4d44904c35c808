//! What an instrument holds now, and what it will hold part of the way through a plan.

use std::collections::BTreeMap;

use labgate_sdk::driver::{Failure, Link, Result};
use labgate_sdk::scpi::{query_as, query_boolean};
use labgate_sdk::{Value, exact};

use crate::description::{Description, INFINITY, Quantity, Type, Values, excluded};
use crate::{product, unit};

/// A value, or why there is none.
pub type Known = Result<Value, String>;

/// Quantities by channel and name.
pub type Sheet = BTreeMap<(usize, String), Known>;

pub struct State<'a> {
    link: &'a Link,
    description: &'a Description,
    held: Sheet,
    /// What the steps so far have set.
    pub planned: Sheet,
    /// Why nothing that the instrument holds now can be relied on.
    blind: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
enum When {
    Now,
    Planned,
}

impl<'a> State<'a> {
    pub fn new(link: &'a Link, description: &'a Description) -> Self {
        let blind = link.is_offline().then_some("there is no instrument to ask");
        Self { link, description, held: Sheet::new(), planned: Sheet::new(), blind }
    }

    /// For after a step that may have changed anything.
    pub fn forget(&mut self) {
        self.planned.clear();
        self.blind = Some("an earlier step may have changed it");
    }

    /// A quantity after the steps so far.
    pub fn value(&mut self, channel: usize, name: &str) -> Result<Known> {
        self.value_at(When::Planned, channel, name)
    }

    /// Why a number for this quantity would not mean what the description says, after the steps so far and what its
    /// own step always sets.
    pub fn unmet_need(&mut self, channel: usize, name: &str, also: &Values) -> Result<Option<String>> {
        self.unmet_need_at(When::Planned, channel, &self.description.quantities[name], also)
    }

    fn value_at(&mut self, when: When, channel: usize, name: &str) -> Result<Known> {
        let key = (channel, name.to_owned());
        let quantity = self.description.quantities.get(name);
        let quantity = quantity.ok_or_else(|| Failure::new(format!("there is no quantity `{name}`")))?;
        let Some(query) = &quantity.query else { return self.derive(when, channel, quantity) };
        if let Some(planned) = self.planned.get(&key).filter(|_| when == When::Planned) {
            return Ok(planned.clone());
        }
        if let Some(why) = self.blind {
            return Ok(Err(format!("`{name}` is not known: {why}")));
        }
        if let Some(held) = self.held.get(&key) {
            return Ok(held.clone());
        }
        // A reply is in the unit that is in force now, whatever the plan will make of that.
        let held = match self.unmet_need_at(When::Now, channel, quantity, &Values::new())? {
            Some(why) => Err(why),
            None => ask(self.link, &self.description.for_channel(query, channel), quantity)?,
        };
        self.held.insert(key, held.clone());
        Ok(held)
    }

    fn unmet_need_at(
        &mut self,
        when: When,
        channel: usize,
        quantity: &Quantity,
        also: &Values,
    ) -> Result<Option<String>> {
        for (name, need) in &quantity.needs {
            let other = &self.description.quantities[name];
            let known = match also.get(name).and_then(|fixed| other.value_of(fixed)) {
                Some(fixed) => Ok(fixed),
                None => self.value_at(when, channel, name)?,
            };
            let value = match known {
                Ok(value) => value,
                Err(why) => return Ok(Some(why)),
            };
            let is = |given| other.value_of(given).as_ref() == Some(&value);
            match excluded(need) {
                Some(all) if all.iter().any(is) => {
                    return Ok(Some(format!("it does not hold while `{name}` is {}", to_json(&value))));
                }
                None if !is(need) => return Ok(Some(format!("`{name}` is {}, and must be {need}", to_json(&value)))),
                _ => {}
            }
        }
        Ok(None)
    }

    fn derive(&mut self, when: When, channel: usize, quantity: &Quantity) -> Result<Known> {
        if let Some(why) = self.unmet_need_at(when, channel, quantity, &Values::new())? {
            return Ok(Err(why));
        }
        let mut operands = BTreeMap::new();
        for name in product::names(&quantity.product) {
            let known = self.value_at(when, channel, &name)?;
            operands.insert(name, known.map(|value| value.number().unwrap_or(f64::NAN)));
        }
        Ok(product::evaluate(&quantity.product, |name| operands[name].clone()).and_then(|number| {
            Some(exact(number))
                .filter(|it| it.abs() < 9e37)
                .map(Value::Number)
                .ok_or("the product is not finite".into())
        }))
    }
}

fn ask(link: &Link, query: &str, quantity: &Quantity) -> Result<Known> {
    Ok(match quantity.kind {
        Type::Switch | Type::Boolean => Ok(query_boolean(link, query)?.into()),
        Type::Text => Ok(query_as(link, query, "a short text", |reply| {
            (reply.len() <= 200).then(|| quantity.word(reply.trim_matches('"')))
        })?),
        Type::Number => {
            let expected =
                if quantity.unit.is_empty() { "a number".into() } else { format!("a number in {}", quantity.unit) };
            let number = query_as(link, query, &expected, |reply| unit::number_in(reply, &quantity.unit))?;
            match number {
                _ if number.abs() < 9e37 => Ok(number.into()),
                _ if quantity.infinity && (number / INFINITY - 1.0).abs() < 1e-4 => Ok(INFINITY.into()),
                _ => Err("the instrument reports an overload, or has no value".into()),
            }
        }
    })
}

/// A value as an agent is shown it.
pub fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Unknown => serde_json::Value::Null,
        Value::Number(number) if *number == INFINITY => "infinity".into(),
        Value::Number(number) => (*number).into(),
        Value::Boolean(on) => (*on).into(),
        Value::Text(text) => text[..].into(),
    }
}
