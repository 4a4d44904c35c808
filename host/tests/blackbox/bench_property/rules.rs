//! Random bounds and interlocks, each of which can act, and their configuration.

use std::fmt;

use super::circuit::Quantity::{Current, Power, Voltage};
use super::circuit::{BOARD, Channel, KIKUSUI, Quantity, RIGOL, SUPPLIES};
use crate::property::spelling::Dice;
use crate::support::Sim;

pub struct Rules {
    /// All that are configured. One needs only those before it, so they can go on in this order.
    pub channels: Vec<Channel>,
    pub bounds: Vec<Bound>,
    pub interlocks: Vec<Interlock>,
    pub watches: Vec<Watch>,
}

/// A bound on a measured current.
pub struct Watch {
    pub channel: Channel,
    pub max: f64,
    pub for_s: f64,
}

pub struct Bound {
    pub channel: Channel,
    pub quantity: Quantity,
    pub max: f64,
}

pub struct Interlock {
    pub when: Condition,
    pub needs: Condition,
}

pub struct Condition {
    pub channel: Channel,
    pub test: Test,
}

#[derive(Clone, Copy)]
pub enum Test {
    On,
    Off,
    AtLeast(Quantity, f64),
    AtMost(Quantity, f64),
}

/// The most that a move asks for. It is within the ratings, and a load's is within what the supply can give.
pub fn full_scale(channel: Channel, quantity: Quantity) -> f64 {
    let volts = if channel.name == "CH3" { 5.0 } else { 30.0 };
    match quantity {
        Voltage => volts,
        Current => 3.0,
        Power if channel.is_load() => 30.0,
        Power => volts * 2.0,
    }
}

/// To the nearest thousandth, which the instruments hold exactly.
pub fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

/// Well inside the rating, so that there are values on both sides of it.
fn threshold(dice: &mut Dice, channel: Channel, quantity: Quantity) -> f64 {
    rounded(full_scale(channel, quantity) * dice.pick(&[0.2, 0.3, 0.4, 0.5, 0.6, 0.8]))
}

impl Rules {
    pub fn random(dice: &mut Dice, seed: u64) -> Self {
        let loads: [&[Channel]; 3] = [&[KIKUSUI], &[RIGOL], &[KIKUSUI, RIGOL]];
        let mut channels = Vec::new();
        for &channel in SUPPLIES.iter().chain(loads[(seed % 3) as usize]) {
            channels.insert(dice.below(channels.len() + 1), channel);
        }
        let mut bounds = Vec::new();
        for &channel in &channels {
            let quantities: &[Quantity] =
                if channel.is_load() { &[Current, Power] } else { &[Voltage, Current, Power] };
            for &quantity in quantities {
                if dice.one_in(quantities.len()) {
                    bounds.push(Bound { channel, quantity, max: threshold(dice, channel, quantity) });
                }
            }
        }
        let interlocks = (0..dice.pick(&[0, 1, 1, 2, 2, 3])).map(|_| Interlock::random(dice, &channels)).collect();
        let watched = [(BOARD, 0.2), (KIKUSUI, 1.5)].into_iter().filter(|(channel, _)| channels.contains(channel));
        let watches =
            watched.map(|(channel, max)| Watch { channel, max, for_s: dice.pick(&[0.0, 0.15, 0.5]) }).collect();
        Self { channels, bounds, interlocks, watches }
    }

    pub fn aliases(&self) -> Vec<&'static str> {
        let is_configured = |alias: &&str| self.channels.iter().any(|channel| channel.alias == *alias);
        ["psu", KIKUSUI.alias, RIGOL.alias].into_iter().filter(is_configured).collect()
    }

    pub fn max(&self, channel: Channel, quantity: Quantity) -> Option<f64> {
        self.bounds.iter().find(|bound| bound.channel == channel && bound.quantity == quantity).map(|bound| bound.max)
    }

    pub fn configuration(&self, sim: &Sim) -> String {
        let mut text = String::new();
        for alias in self.aliases() {
            let (driver, model) = match alias {
                "psu" => ("rigol-dp800", "DP832"),
                "load" => ("kikusui-plz5w", "PLZ405W"),
                _ => ("rigol-dl3000", "DL3021"),
            };
            let address = sim.address_of(alias);
            text += &format!("[instruments.{alias}]\ndriver = '{driver}'\nmodel = '{model}'\n");
            text += &format!("address = '{address}'\ntimeout_s = 1\n");
        }
        let mut bounds: String = self.bounds.iter().map(|bound| format!("  {bound},\n")).collect();
        for Watch { channel: Channel { alias, name }, max, for_s } in &self.watches {
            let place = format!("instrument = '{alias}', channel = '{name}', quantity = 'measured-current'");
            bounds += &format!("  {{ {place}, max = {max}, for = {for_s} }},\n");
        }
        text += &format!("[rules.limits]\nbounds = [\n{bounds}]\n");
        for Interlock { when, needs } in &self.interlocks {
            text += &format!("[[rules.interlock.interlocks]]\nwhen = {when}\nneeds = {needs}\n");
        }
        text
    }
}

impl Interlock {
    fn random(dice: &mut Dice, channels: &[Channel]) -> Self {
        let position = 1 + dice.below(channels.len() - 1);
        let dependant = channels[position];
        let needed = channels[dice.below(position)];
        let level = if dependant.is_load() { Current } else { dice.pick(&[Voltage, Voltage, Current]) };
        let when = if dice.one_in(3) { Test::AtLeast(level, threshold(dice, dependant, level)) } else { Test::On };
        let needs = match dice.below(8) {
            0 => Test::Off,
            1 if !needed.is_load() => Test::AtLeast(Voltage, rounded(threshold(dice, needed, Voltage) / 2.0)),
            2 if !needed.is_load() => Test::AtMost(Current, threshold(dice, needed, Current)),
            _ => Test::On,
        };
        Self { when: Condition { channel: dependant, test: when }, needs: Condition { channel: needed, test: needs } }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Channel { alias, name } = self.channel;
        let (quantity, values) = match self.test {
            Test::On => ("output", "is = true".to_owned()),
            Test::Off => ("output", "is = false".to_owned()),
            Test::AtLeast(quantity, min) => (quantity.name(), format!("min = {min}")),
            Test::AtMost(quantity, max) => (quantity.name(), format!("max = {max}")),
        };
        write!(out, "{{ instrument = '{alias}', channel = '{name}', quantity = '{quantity}', {values} }}")
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Condition { channel: self.channel, test: Test::AtMost(self.quantity, self.max) }.fmt(out)
    }
}
