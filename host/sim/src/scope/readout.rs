//! The `:WAVeform` subsystem.

use serde::Serialize;

use super::model::Family;
use super::record::{Converter, Record, Screen, Trace};
use super::settings::Settings;
use super::sweep::Sweep;
use super::words::{self, block, real, word};
use crate::scpi::{Error, Reply, Unit, reply};

const FORMATS: [&str; 3] = ["BYTE", "WORD", "ASC"];
/// The most points in one read, for each format.
const LIMITS: [usize; 3] = [250_000, 125_000, 15_625];
const MODES: [&str; 3] = ["NORM", "MAX", "RAW"];
/// The queries for the last six fields of the preamble.
const FIELDS: [&str; 6] = ["XINCrement", "XORigin", "XREFerence", "YINCrement", "YORigin", "YREFerence"];

#[derive(Serialize)]
pub struct Readout {
    #[serde(skip)]
    pub source: usize,
    /// The preamble gives the screen's number of points for the memory too, as on firmware 00.04.02 of a DS1054Z.
    #[serde(skip)]
    pub understates: bool,
    mode: String,
    format: String,
    start: usize,
    stop: usize,
}

enum Data<'a> {
    Memory(&'a Record, &'a Trace),
    Screen(Screen),
    Nothing,
}

impl Data<'_> {
    /// The numbers of the first and the last point, counted from 1.
    fn ends(&self, family: Family) -> [usize; 2] {
        match self {
            Self::Memory(record, _) => [1, record.points],
            Self::Screen(screen) => [screen.first + 1, screen.first + screen.volts.len()],
            Self::Nothing => [1, family.screen_points()],
        }
    }
}

impl Readout {
    /// A DHO starts with a range of two points, as one has been found to be left.
    pub fn new(family: Family) -> Self {
        let (format, stop) = if family == Family::Dho { ("WORD", 2) } else { ("BYTE", family.screen_points()) };
        Self { source: 0, understates: false, mode: "NORM".into(), format: format.into(), start: 1, stop }
    }

    pub fn execute(&mut self, unit: &Unit, settings: &Settings, sweep: &Sweep) -> Result<Reply, Error> {
        let is = |leaf: &str| unit.is(&format!("WAVeform:{leaf}"));
        let family = settings.family;
        if is("SOURce") {
            words::source(unit, &mut self.source, settings.channels.len())
        } else if is("FORMat") {
            word(unit, &mut self.format, &["BYTE", "WORD", "ASCii"])
        } else if is("MODE") {
            let before = self.mode.clone();
            let reply = word(unit, &mut self.mode, &["NORMal", "MAXimum", "RAW"])?;
            if self.mode != before && family == Family::Ds1000z {
                (self.start, self.stop) = (1, family.screen_points());
            }
            Ok(reply)
        } else if is("STARt") || is("STOP") {
            let [first, last] = self.data(settings, sweep).ends(family);
            let setting = if is("STARt") { &mut self.start } else { &mut self.stop };
            if unit.query {
                return unit.answer((*setting).clamp(first, last).to_string());
            }
            words::count(unit, setting, [1, i32::MAX as usize])?;
            *setting = (*setting).clamp(first, last);
            Ok(None)
        } else if is("PREamble") {
            unit.answer(self.preamble(settings, sweep).join(","))
        } else if is("DATA") {
            unit.answer("").and_then(|_| self.read(settings, sweep))
        } else {
            let field = FIELDS.into_iter().position(is).ok_or(Error::UNDEFINED_HEADER)?;
            unit.answer(&*self.preamble(settings, sweep)[4 + field])
        }
    }

    /// A running scope gives screen data in any mode, with no error.
    fn data<'a>(&self, settings: &Settings, sweep: &'a Sweep) -> Data<'a> {
        let record = &sweep.record;
        match record.trace(self.source) {
            Some(trace) if self.mode != "NORM" && sweep.is_stopped() => Data::Memory(record, trace),
            _ => record.screen(self.source, settings).map_or(Data::Nothing, Data::Screen),
        }
    }

    fn converter(&self, data: &Data, settings: &Settings) -> Converter {
        let channel = if let Data::Memory(_, trace) = data { &trace.channel } else { &settings.channels[self.source] };
        Converter::new(settings.family, channel, self.format != "BYTE")
    }

    fn preamble(&self, settings: &Settings, sweep: &Sweep) -> [String; 10] {
        let data = self.data(settings, sweep);
        let Converter { increment, origin, reference, .. } = self.converter(&data, settings);
        let (left, span) = settings.window();
        let (points, seconds, start) = match data {
            Data::Memory(record, _) if self.understates => {
                (settings.family.screen_points(), record.increment, record.start)
            }
            Data::Memory(record, _) => (record.points, record.increment, record.start),
            Data::Screen(screen) => (screen.volts.len(), screen.increment, left),
            Data::Nothing => (0, span / settings.family.screen_points() as f64, left),
        };
        [
            place(&FORMATS, &self.format).to_string(),
            place(&MODES, &self.mode).to_string(),
            points.to_string(),
            if settings.acquire.kind == "AVER" { settings.acquire.averages } else { 1 }.to_string(),
            real(seconds),
            real(start),
            "0".into(),
            real(increment),
            (origin as i64).to_string(),
            reference.to_string(),
        ]
    }

    /// A range that is backwards or too long gives an empty reply.
    fn read(&self, settings: &Settings, sweep: &Sweep) -> Result<Reply, Error> {
        let data = self.data(settings, sweep);
        let converter = self.converter(&data, settings);
        let [first, last] = data.ends(settings.family);
        let range = self.start.clamp(first, last) - first..self.stop.clamp(first, last) + 1 - first;
        let range = if range.len() > LIMITS[place(&FORMATS, &self.format)] { 0..0 } else { range };
        let codes: Vec<u16> = match &data {
            Data::Memory(record, trace) => range.map(|at| converter.code(record.volts(trace, at))).collect(),
            Data::Screen(screen) => range.map(|at| converter.code(screen.volts[at])).collect(),
            Data::Nothing => Vec::new(),
        };
        match &*self.format {
            "BYTE" => block(&codes.iter().map(|&code| code as u8).collect::<Vec<_>>()),
            "WORD" => block(codes.iter().map(|code| code.to_le_bytes()).collect::<Vec<_>>().as_flattened()),
            _ => {
                let text = codes.iter().map(|&code| real(converter.volts(code))).collect::<Vec<_>>().join(",");
                if settings.family == Family::Dho { reply(text) } else { block(text.as_bytes()) }
            }
        }
    }
}

fn place(names: &[&str], name: &str) -> usize {
    names.iter().position(|known| *known == name).unwrap_or(0)
}
