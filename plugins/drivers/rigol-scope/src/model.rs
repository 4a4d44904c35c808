//! The models, and the scope at the end of a link.

use labgate_sdk::driver::{Failure, Link, Result};
use labgate_sdk::manifest::{Channel, Model};
use labgate_sdk::scpi;

use crate::tools::Input;
use crate::{generator, measure};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Ds1000z,
    Dho,
}
use Dialect::{Dho, Ds1000z};

pub struct Spec {
    /// The model field of `*IDN?`.
    pub name: &'static str,
    pub dialect: Dialect,
    pub inputs: u32,
    /// The most that a unit of this name can have.
    pub generators: u32,
}

impl Spec {
    /// A DS1000Z with generators may leave the -S out of its name.
    fn may_lack_generators(&self) -> bool {
        self.dialect == Ds1000z && self.generators > 0 && !self.name.contains("-S")
    }
}

const fn spec(name: &'static str, dialect: Dialect, inputs: u32, generators: u32) -> Spec {
    Spec { name, dialect, inputs, generators }
}

#[rustfmt::skip]
pub const SPECS: &[Spec] = &[
    spec("DS1054Z",        Ds1000z, 4, 0),
    spec("DS1074Z",        Ds1000z, 4, 2),
    spec("DS1104Z",        Ds1000z, 4, 2),
    spec("DS1074Z Plus",   Ds1000z, 4, 2),
    spec("DS1104Z Plus",   Ds1000z, 4, 2),
    spec("MSO1074Z",       Ds1000z, 4, 2),
    spec("MSO1104Z",       Ds1000z, 4, 2),
    spec("DS1074Z-S",      Ds1000z, 4, 2),
    spec("DS1104Z-S",      Ds1000z, 4, 2),
    spec("DS1074Z-S Plus", Ds1000z, 4, 2),
    spec("DS1104Z-S Plus", Ds1000z, 4, 2),
    spec("MSO1074Z-S",     Ds1000z, 4, 2),
    spec("MSO1104Z-S",     Ds1000z, 4, 2),
    spec("DS1102Z-E",      Ds1000z, 2, 0),
    spec("DS1202Z-E",      Ds1000z, 2, 0),
    spec("DHO802",         Dho,     2, 0),
    spec("DHO812",         Dho,     2, 0),
    spec("DHO804",         Dho,     4, 0),
    spec("DHO814",         Dho,     4, 0),
    spec("DHO824",         Dho,     4, 0),
    spec("DHO914",         Dho,     4, 0),
    spec("DHO924",         Dho,     4, 0),
    spec("DHO914S",        Dho,     4, 1),
    spec("DHO924S",        Dho,     4, 1),
];

pub fn models() -> Vec<Model> {
    let input = |n| Channel { name: format!("CHAN{n}"), role: "scope".into(), quantities: measure::quantities() };
    let model = |spec: &Spec| Model {
        vendor: "RIGOL".into(),
        model: spec.name.into(),
        energy: spec.generators > 0,
        channels: (1..=spec.inputs).map(input).chain((1..=spec.generators).map(generator::channel)).collect(),
        // A burst of commands can hang a DS1000Z's network service until it is switched off.
        pacing_ms: if spec.dialect == Ds1000z { 5 } else { 0 },
        outputs_query: spec.may_lack_generators().then(|| ":SOURce1:OUTPut1?".into()),
        ..Model::default()
    };
    SPECS.iter().map(model).collect()
}

pub struct Scope<'a> {
    pub link: &'a Link,
    pub spec: &'static Spec,
}

impl<'a> Scope<'a> {
    pub fn on(link: &'a Link) -> Result<Self> {
        let model = link.instrument().identity().model;
        let spec = SPECS.iter().find(|spec| spec.name.eq_ignore_ascii_case(&model));
        Ok(Self { link, spec: spec.ok_or_else(|| Failure::new("the model is not known; configure `model`"))? })
    }

    pub fn is_dho(&self) -> bool {
        self.spec.dialect == Dho
    }

    /// How many this unit has.
    pub fn generators(&self) -> u32 {
        let channels = self.link.instrument().channels();
        channels.map_or(self.spec.generators, |all| all.iter().filter(|it| it.role == "generator").count() as u32)
    }

    pub fn screen_points(&self) -> u32 {
        self.either(1200, 1000)
    }

    /// The time across the screen, which has 100 points a division.
    pub fn screen_span_s(&self) -> Result<f64> {
        Ok(self.number(":TIMebase:SCALe?")? * f64::from(self.screen_points() / 100))
    }

    pub fn either<T>(&self, ds1000z: T, dho: T) -> T {
        if self.is_dho() { dho } else { ds1000z }
    }

    pub fn input(&self, input: Input) -> Result<u32> {
        self.input_numbered(input as u32 + 1)
    }

    pub fn input_numbered(&self, number: u32) -> Result<u32> {
        let Spec { name, inputs, .. } = self.spec;
        match (1..=*inputs).contains(&number) {
            true => Ok(number),
            false => Err(Failure::new(format!("a {name} has no CHAN{number}; it has CHAN1 to CHAN{inputs}"))),
        }
    }

    pub fn is_shown(&self, input: u32) -> Result<bool> {
        scpi::query_boolean(self.link, &format!(":CHANnel{input}:DISPlay?"))
    }

    pub fn shown_inputs(&self) -> Result<Vec<u32>> {
        (1..=self.spec.inputs).filter_map(|n| self.is_shown(n).map(|shown| shown.then_some(n)).transpose()).collect()
    }

    pub fn require_shown(&self, input: u32) -> Result<()> {
        if self.is_shown(input)? { Ok(()) } else { Err(Failure::new(hidden(input))) }
    }

    pub fn status(&self) -> Result<&'static str> {
        self.word(":TRIGger:STATus?", &["TD", "WAIT", "RUN", "AUTO", "STOP"])
    }

    /// Whether it is set to stop after one trigger.
    pub fn is_single(&self) -> Result<bool> {
        Ok(self.sweep()? == "SINGLE")
    }

    /// Whether a single shot has yet to end.
    pub fn is_armed(&self) -> Result<bool> {
        Ok(self.is_single()? && self.status()? != "STOP")
    }

    pub fn sweep(&self) -> Result<&'static str> {
        Ok(match self.word(":TRIGger:SWEep?", &["AUTO", "NORM", "SING"])? {
            "NORM" => "NORMAL",
            "SING" => "SINGLE",
            auto => auto,
        })
    }

    pub fn number(&self, command: &str) -> Result<f64> {
        scpi::query_number(self.link, command)
    }

    pub fn word(&self, command: &str, words: &[&'static str]) -> Result<&'static str> {
        scpi::query_word(self.link, command, words)
    }

    /// For a reply whose choices grow with firmware and options.
    pub fn keyword(&self, command: &str) -> Result<String> {
        scpi::query_as(self.link, command, "a keyword", |reply| {
            let is_keyword = reply.starts_with(|c: char| c.is_ascii_uppercase())
                && reply.len() <= 12
                && reply.chars().all(|c| c.is_ascii_alphanumeric());
            is_keyword.then(|| reply.to_ascii_uppercase())
        })
    }

    pub fn select(&self, command: &str) -> Result<()> {
        scpi::readout(self.link, command)
    }
}

pub fn hidden(input: u32) -> String {
    format!("CHAN{input} is switched off, so it acquires nothing; call set_channel with display true")
}

/// The 2 of `CHAN2`.
pub fn input_number(name: &str) -> Option<u32> {
    name.strip_prefix("CHAN")?.parse().ok()
}
