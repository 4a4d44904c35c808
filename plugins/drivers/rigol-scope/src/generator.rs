//! The signal generator of an -S model, which sources energy.

use labgate_sdk::driver::{Draft, Expectation, Explanation, Failure, Result, SafeSteps};
use labgate_sdk::manifest::{Channel, Quantity};
use labgate_sdk::scpi::{query_boolean, short_form};
use labgate_sdk::{Effect, Observation, ScpiCommand, Value, rounded};

use crate::model::Scope;

pub fn channel(number: u32) -> Channel {
    let quantities = [
        ("output", ""),
        ("function", ""),
        ("frequency", "Hz"),
        ("amplitude", "V"),
        ("offset", "V"),
        ("peak-voltage", "V"),
    ];
    let quantities = quantities.map(|(name, unit)| Quantity::setting(name, unit)).into();
    Channel { name: name(number), role: "generator".into(), quantities }
}

fn name(number: u32) -> String {
    format!("GEN{number}")
}

pub fn number_of(channel: &str) -> Option<u32> {
    channel.strip_prefix("GEN")?.parse().ok()
}

fn header(scope: &Scope, number: u32, quantity: &str) -> String {
    let node: &str = match quantity {
        "output" if !scope.is_dho() => &format!("OUTPut{number}"),
        "output" => "OUTPut:STATe",
        "impedance" => &format!("OUTPut{number}:IMPedance"),
        "modulation" => "MOD:STATe",
        "function" => "FUNCtion",
        "frequency" => "FREQuency",
        "amplitude" => "VOLTage:AMPLitude",
        _ => "VOLTage:OFFSet",
    };
    if scope.is_dho() { format!(":SOURce:{node}") } else { format!(":SOURce{number}:{node}") }
}

/// What decides the highest voltage at an output.
#[derive(Clone, Copy)]
struct Level {
    /// Peak to peak.
    amplitude: f64,
    offset: f64,
    /// Set for a load of 50 ohm, the generator gives an open circuit twice the volts.
    gain: f64,
}

impl Level {
    /// None under modulation, which can go beyond the amplitude.
    fn read(scope: &Scope, number: u32) -> Result<Option<Self>> {
        let query = |quantity| header(scope, number, quantity) + "?";
        if query_boolean(scope.link, &query("modulation"))? {
            return Ok(None);
        }
        let is_matched = !scope.is_dho() && scope.word(&query("impedance"), &["OMEG", "FIFT"])? == "FIFT";
        let (amplitude, offset) = (scope.number(&query("amplitude"))?, scope.number(&query("offset"))?);
        Ok(Some(Self { amplitude, offset, gain: if is_matched { 2.0 } else { 1.0 } }))
    }

    /// Into an open circuit, which no passive load exceeds.
    fn peak(self) -> f64 {
        rounded((self.offset.abs() + self.amplitude.abs() / 2.0) * self.gain)
    }
}

/// Follows the generators' levels through a plan.
pub struct Generators<'a> {
    scope: &'a Scope<'a>,
    /// None until read; then none if it cannot be known.
    levels: [Option<Option<Level>>; 2],
}

impl<'a> Generators<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        Self { scope, levels: [scope.link.is_offline().then_some(None); 2] }
    }

    /// After a step that may have changed anything.
    pub fn forget(&mut self) {
        self.levels = [Some(None); 2];
    }

    pub fn explain(&mut self, quantity: &str, command: &ScpiCommand) -> Result<Explanation> {
        let mut numbers = command.suffixes.iter().flatten().copied();
        let number = numbers.next().unwrap_or(1);
        let count = self.scope.generators();
        if count == 0 {
            return Err(Failure::new(format!("this {} has no generator", self.scope.spec.name)));
        } else if !(1..=count).contains(&number) || numbers.any(|other| other != number) {
            return Err(Failure::new(format!("name one generator, from 1 to {count}")));
        }
        let channel = &name(number);
        let (effects, argument) = match (quantity, command.keyword(0), command.number(0)) {
            ("output", ..) => {
                (vec![Effect::switch(channel, quantity, command.is_on(0))], u8::from(command.is_on(0)).to_string())
            }
            ("function", Some(shape), _) => {
                (vec![Effect::set(channel, quantity, &short_form(shape)[..], "")], shape.into())
            }
            ("frequency", _, Some(hertz)) => (vec![Effect::set(channel, quantity, hertz, "Hz")], hertz.to_string()),
            ("amplitude" | "offset", _, Some(volts)) => (self.set_level(number, quantity, volts)?, volts.to_string()),
            _ => {
                self.forget();
                let why = "the load setting and modulation change the output's level in ways that are not known";
                return Ok(Explanation::of([Effect::opaque(channel, why)]));
            }
        };
        Ok(Explanation::of(effects).sent_as(format!("{} {argument}", header(self.scope, number, quantity))))
    }

    fn set_level(&mut self, number: u32, quantity: &str, volts: f64) -> Result<Vec<Effect>> {
        let known = &mut self.levels[number as usize - 1];
        let before = known.map_or_else(|| Level::read(self.scope, number), Ok)?;
        let after = before.map(|level| match quantity {
            "amplitude" => Level { amplitude: volts, ..level },
            _ => Level { offset: volts, ..level },
        });
        *known = Some(after);
        let set = |quantity, volts: Option<f64>| Effect::set(&name(number), quantity, volts, "V");
        let mut effects = vec![set(quantity, Some(volts)), set("peak-voltage", after.map(Level::peak))];
        if after.is_none() {
            effects.push(Effect::opaque(&name(number), "the peak voltage depends on settings that cannot be known"));
        }
        Ok(effects)
    }
}

pub fn observe(scope: &Scope, number: u32, quantity: &str) -> Result<Observation> {
    let query = header(scope, number, quantity) + "?";
    let (value, unit): (Value, _) = match quantity {
        "output" => (query_boolean(scope.link, &query)?.into(), ""),
        "function" => (Value::Text(scope.keyword(&query)?), ""),
        "frequency" => (scope.number(&query)?.into(), "Hz"),
        "amplitude" | "offset" => (scope.number(&query)?.into(), "V"),
        "peak-voltage" => (Level::read(scope, number)?.map(Level::peak).into(), "V"),
        _ => return Err(Failure::no_quantity(&name(number), quantity)),
    };
    Ok(Observation::good(&name(number), quantity, value, unit))
}

/// Empty for a scope with no generator, and for an input.
pub fn safe_state(scope: &Scope, channel: Option<&str>) -> SafeSteps {
    let numbers = || (1..=scope.generators()).filter(|&n| channel.is_none_or(|channel| channel == name(n)));
    let off = |number| Expectation::off(&name(number));
    let steps = Draft::of(numbers().map(|number| header(scope, number, "output") + " 0"));
    SafeSteps { steps, confirm: numbers().map(off).collect() }
}
