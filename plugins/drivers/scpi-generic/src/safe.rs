//! What the safe state leaves behind, and so which steps are known to do nothing but switch off.

use std::collections::BTreeMap;

use labgate_sdk::Value;

use crate::description::{Description, Quantity, Row, Type};
use crate::syntax::{Command, boolean};

/// Values by channel and quantity.
pub type Expected = BTreeMap<(usize, String), Value>;

impl Description {
    /// What must read back after the safe state: `expect`, and all that its commands set.
    pub fn expected(&self) -> Expected {
        let mut expected = self.sent_by_safe_state();
        for (name, value) in self.safe_state.iter().flat_map(|safe| &safe.expect) {
            let value: Value = self.quantities[name].value_of(value).into();
            expected.extend((0..self.channels.len()).map(|channel| ((channel, name.clone()), value.clone())));
        }
        expected
    }

    pub fn sent_by_safe_state(&self) -> Expected {
        let mut sent = Expected::new();
        for command in self.safe_commands() {
            let Some((row, arguments)) = self.row_of(&command) else { continue };
            if row.sets.is_none() && row.is_change() {
                sent.retain(|(_, name), _| self.quantities[name].kind == Type::Switch);
            }
            let channel = match row.channel_parameter().map(|at| arguments.get(at).copied().flatten()) {
                Some(name) => name.and_then(|name| self.channel(name).or_else(|| position_in(name))),
                None if row.header().contains("<n>") => command.header.suffix().unwrap_or(1).checked_sub(1),
                None => Some(0),
            };
            let Some(channel) = channel.filter(|channel| *channel < self.channels.len()) else { continue };
            let argument = |at: usize| arguments.get(at).copied().flatten();
            let given = row.set_by_parameters().map(|(at, name)| (name, literal(&self.quantities[name], argument(at))));
            let fixed = row.also.iter().map(|(name, value)| (&name[..], self.quantities[name].value_of(value)));
            for (name, value) in given.chain(fixed).chain(row.rescales.iter().map(|name| (&name[..], None))) {
                match value.filter(|value| reads_back_exactly(&self.quantities[name], value)) {
                    Some(value) => sent.insert((channel, name.into()), value),
                    None => sent.remove(&(channel, name.into())),
                };
            }
        }
        sent
    }

    fn safe_commands(&self) -> impl Iterator<Item = Command> {
        let each = |template: &String| -> Vec<Command> {
            (0..self.channels.len()).map(|channel| Command::new(&self.for_channel(template, channel))).collect()
        };
        self.safe_state.iter().flat_map(|safe| &safe.send).flat_map(each)
    }

    /// Whether more than the row's own word says that it makes the channel safer by setting a switch to false. The
    /// switch may be a protection, or the command one that inhibits the output, so that OFF lets it go on.
    pub fn vouches_for_off(&self, row: &Row, channel: usize, name: &str) -> bool {
        let is_safe_off = match self.expected().get(&(channel, name.into())) {
            Some(safe) => *safe == Value::Boolean(false),
            None => ["output", "short"].contains(&name),
        };
        let query = self.quantities[name].query.as_ref().map(|query| Command::new(&self.for_channel(query, channel)));
        let pattern = row.pattern().without(&["STATe", "OFF"]);
        let is_its_own = query.is_some_and(|query| query.header.without(&["STATe"]).overlaps(&pattern));
        is_safe_off && (is_its_own || self.is_in_safe_state(row))
    }

    fn is_in_safe_state(&self, row: &Row) -> bool {
        self.safe_commands().any(|command| self.row_of(&command).is_some_and(|(used, _)| std::ptr::eq(used, row)))
    }
}

/// From 0, for `2` or `(@2)`.
fn position_in(argument: &str) -> Option<usize> {
    argument.trim_matches(['(', '@', ')']).parse::<usize>().ok()?.checked_sub(1)
}

fn literal(quantity: &Quantity, argument: Option<&str>) -> Option<Value> {
    let argument = argument?;
    match quantity.kind {
        Type::Switch | Type::Boolean => boolean(argument).map(Value::Boolean),
        Type::Number => argument.trim_end_matches(char::is_alphabetic).trim().parse().ok().map(Value::Number),
        // Only `keywords` tells how the instrument will spell it.
        Type::Text => {
            Some(quantity.word(argument)).filter(|word| quantity.keywords.iter().any(|it| quantity.word(it) == *word))
        }
    }
}

/// The host allows no tolerance, and an instrument may round any number but zero.
fn reads_back_exactly(quantity: &Quantity, value: &Value) -> bool {
    quantity.needs.is_empty() && value.number().is_none_or(|number| number == 0.0 && quantity.resolution == 0.0)
}
