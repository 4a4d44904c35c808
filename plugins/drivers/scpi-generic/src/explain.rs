//! From a row's `sets`, `also` and `rescales` to a step's effects.

use labgate_sdk::driver::{Explanation, Link, Result};
use labgate_sdk::manifest::CommandKind;
use labgate_sdk::scpi::{query, short_form};
use labgate_sdk::{Effect, ScpiArgument, ScpiCommand, Step, Value};

use crate::description::{Description, INFINITY, Quantity, Row, Type};
use crate::state::{Known, Sheet, State};
use crate::{product, unit};

/// The explanations, and what the plan leaves in each quantity that it sets.
pub fn explain(link: &Link, description: &Description, steps: &[Step]) -> Result<(Vec<Explanation>, Sheet)> {
    let state = State::new(link, description);
    let mut explainer = Explainer { link, description, state, untouched: !link.is_offline(), is_doubtful: false };
    let mut explanations: Vec<Explanation> = steps.iter().map(|step| explainer.step(step)).collect::<Result<_>>()?;
    // The host lets a plan that only switches off past a stop. An effect of another kind keeps this one from counting.
    if explainer.is_doubtful
        && explanations.iter().flat_map(|it| &it.effects).all(Effect::switches_off)
        && let Some(Explanation { effects, .. }) = explanations.iter_mut().find(|it| !it.effects.is_empty())
    {
        effects.push(Effect::set(&effects[0].channel, &effects[0].quantity, false, ""));
    }
    Ok((explanations, explainer.state.planned))
}

struct Explainer<'a> {
    link: &'a Link,
    description: &'a Description,
    state: State<'a>,
    /// The instrument can say what `MAXimum` is only in the state that it has now.
    untouched: bool,
    /// Whether a step may put something on, though its effects do not say so.
    is_doubtful: bool,
}

impl Explainer<'_> {
    fn step(&mut self, step: &Step) -> Result<Explanation> {
        let Some(command) = step.scpi() else { return Ok(self.opaque("it is not in the description")) };
        // The common commands of IEEE 488.2 have no row, and no effects.
        let row = command.id.parse().ok().and_then(|position: usize| self.description.commands.get(position));
        let Some(row) = row.filter(|row| row.change.is_some() || (row.setting.is_some() && !command.query)) else {
            return Ok(Explanation::of([]));
        };
        let explanation = match self.channel(row, &command) {
            _ if row.sets.is_none() => self.opaque("the description does not say what it sets"),
            _ if !row.has_effects() => Explanation::of([]),
            Some(channel) => self.change(row, command, channel)?,
            None => self.opaque("it does not name exactly one of the described channels"),
        };
        self.untouched = false;
        Ok(explanation)
    }

    fn opaque(&mut self, why: &str) -> Explanation {
        self.untouched = false;
        self.state.forget();
        Explanation::of([Effect::opaque("", why)])
    }

    fn channel(&self, row: &Row, command: &ScpiCommand) -> Option<usize> {
        let number = match row.channel_parameter() {
            None => command.suffixes.first().copied().flatten().unwrap_or(1) as usize,
            Some(position) => match command.argument(position)? {
                ScpiArgument::Keyword(name) => return self.description.channel(name),
                ScpiArgument::Number(number) if number.fract() == 0.0 => *number as usize,
                ScpiArgument::Channels(list) if list.len() == 1 => list[0] as usize,
                _ => return None,
            },
        };
        number.checked_sub(1).filter(|channel| *channel < self.description.channels.len())
    }

    fn change(&mut self, row: &Row, mut command: ScpiCommand, channel: usize) -> Result<Explanation> {
        let quantities = &self.description.quantities;
        let header = row.header().replace("<n>", &(channel + 1).to_string()).replace(['[', ']'], "");
        self.resolve_keyword(row, &header, &mut command)?;
        let Some(text) = spell(&header, &command.arguments) else { return Ok(self.opaque("it holds a block of data")) };
        let given = row.set_by_parameters().map(|(at, name)| (name, value_of(&quantities[name], command.argument(at))));
        let fixed =
            row.also.iter().filter_map(|(name, value)| Some((&name[..], Ok(quantities[name].value_of(value)?))));
        let mut changes: Vec<(&str, Known)> = given.chain(fixed).collect();
        for (name, known) in &mut changes {
            if let Some(why) = self.state.unmet_need(channel, name, &row.also)? {
                *known = Err(why);
            }
        }
        let mut effects = self.apply(row, channel, &changes)?;
        if let Some((name, why)) = changes.iter().find_map(|(name, known)| Some((name, known.as_ref().err()?))) {
            effects.extend(self.opaque(&format!("what it does to `{name}` cannot be known: {why}")).effects);
        }
        Ok(Explanation::of(effects).sent_as(text))
    }

    /// Enters the changes in the state, and gives their effects with those on what is derived from them.
    fn apply(&mut self, row: &Row, channel: usize, changes: &[(&str, Known)]) -> Result<Vec<Effect>> {
        let is_changed =
            |name: &String| changes.iter().any(|(changed, _)| changed == name) || row.rescales.contains(name);
        let mut derived = Vec::new();
        for (name, quantity) in self.description.quantities.iter().filter(|(_, quantity)| !quantity.measured) {
            let operands = product::names(&quantity.product);
            if !operands.is_empty() && operands.iter().chain(quantity.needs.keys()).any(is_changed) {
                let before = if row.rescales.is_empty() { None } else { Some(self.state.value(channel, name)?) };
                derived.push((name, before));
            }
        }
        let mut effects = Vec::new();
        for (name, known) in changes {
            self.state.planned.insert((channel, (*name).into()), known.clone());
            let effect = self.effect(channel, name, known.clone());
            self.is_doubtful |= effect.switches_off() && !self.description.vouches_for_off(row, channel, name);
            effects.push(effect);
        }
        for (name, before) in derived {
            let after = self.state.value(channel, name)?;
            // The instrument either keeps the numbers, or rescales them and keeps its output. The larger one counts.
            let known = match before {
                Some(before) => before.and_then(|before| Ok(larger(before, after?))),
                None => after,
            };
            effects.push(self.effect(channel, name, known));
        }
        for name in &row.rescales {
            let unknown: Known = Err(format!("an earlier step may have rescaled `{name}`"));
            self.state.planned.insert((channel, name.clone()), unknown.clone());
            effects.push(self.effect(channel, name, unknown));
        }
        Ok(effects)
    }

    fn effect(&self, channel: usize, name: &str, known: Known) -> Effect {
        let (channel, quantity) = (&self.description.channels[channel].name, &self.description.quantities[name]);
        match quantity.kind {
            Type::Switch => Effect::switch(channel, name, known != Ok(false.into())),
            _ => Effect::set(channel, name, known.ok(), &quantity.unit),
        }
    }

    /// Puts the instrument's own number in the place of a setting's `MINimum`, `MAXimum` or `DEFault`.
    fn resolve_keyword(&self, row: &Row, header: &str, command: &mut ScpiCommand) -> Result<()> {
        let Some((CommandKind::Setting, _, parameters)) = row.syntax() else { return Ok(()) };
        let takes_numbers = parameters.rsplit(',').next().is_some_and(|last| last.contains('<'));
        let last = command.arguments.len().saturating_sub(1);
        let set = row.set_by_parameters().find(|(position, _)| *position == last);
        let unit = set.map_or("", |(_, name)| &self.description.quantities[name].unit);
        if self.untouched
            && takes_numbers
            && matches!(command.keyword(last), Some("MINimum" | "MAXimum" | "DEFault"))
            && let Some(question) = spell(&format!("{header}?"), &command.arguments)
            && let Some(number) = unit::number_in(query(self.link, &question)?.trim(), unit)
            && number.abs() < 9e37
        {
            command.arguments[last] = Some(ScpiArgument::Number(number));
        }
        Ok(())
    }
}

fn larger(a: Value, b: Value) -> Value {
    if a.number().map(f64::abs) > b.number().map(f64::abs) { a } else { b }
}

fn value_of(quantity: &Quantity, argument: Option<&ScpiArgument>) -> Known {
    use ScpiArgument::{Boolean, Keyword, Number, Text};
    match (quantity.kind, argument.ok_or("the parameter is left out")?) {
        (Type::Number, Number(number)) => Ok((*number).into()),
        (Type::Number, Keyword(word)) if quantity.infinity && short_form(word) == "INF" => Ok(INFINITY.into()),
        (Type::Switch | Type::Boolean, Boolean(on)) => Ok((*on).into()),
        (Type::Switch | Type::Boolean, Keyword(word)) if word == "ON" || word == "OFF" => Ok((word == "ON").into()),
        (Type::Text, Keyword(word)) if !["MIN", "MAX", "DEF"].contains(&&short_form(word)[..]) => {
            Ok(quantity.word(&short_form(word)))
        }
        (Type::Text, Text(text)) => Ok(quantity.word(text)),
        (_, Keyword(word)) => Err(format!("{word} cannot be resolved here; give the value itself")),
        _ => Err("the parameter is not of the quantity's type".into()),
    }
}

/// None for a command that holds a block.
fn spell(header: &str, arguments: &[Option<ScpiArgument>]) -> Option<String> {
    let spelt = arguments.iter().flatten().map(|argument| match argument {
        ScpiArgument::Number(number) => Some(format!("{number:e}")),
        ScpiArgument::Boolean(on) => Some(if *on { "ON" } else { "OFF" }.into()),
        ScpiArgument::Keyword(keyword) => Some(keyword.clone()),
        ScpiArgument::Text(text) => Some(format!("\"{}\"", text.replace('"', "\"\""))),
        ScpiArgument::Channels(list) => {
            Some(format!("(@{})", list.iter().map(u32::to_string).collect::<Vec<_>>().join(",")))
        }
        ScpiArgument::Block(_) => None,
    });
    Some(format!("{header} {}", spelt.collect::<Option<Vec<_>>>()?.join(",")))
}
