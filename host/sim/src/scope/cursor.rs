//! The `:CURSor` subsystem. A DS1000Z places cursors in pixels, a DHO in seconds.

use serde::Serialize;

use super::model::Family;
use super::record::Record;
use super::settings::Settings;
use super::words::{self, reading, word};
use crate::scpi::{Error, Reply, Unit};

const READINGS: [&str; 7] = ["AXValue", "BXValue", "XDELta", "IXDELta", "AYValue", "BYValue", "YDELta"];

#[derive(Serialize)]
pub struct Cursors {
    mode: String,
    /// A and B, in divisions from the centre.
    manual: [f64; 2],
    track: [f64; 2],
    #[serde(skip)]
    tracked: [usize; 2],
    #[serde(skip)]
    source: usize,
    #[serde(skip)]
    kind: String,
}

impl Cursors {
    pub fn new(family: Family) -> Self {
        let kind = if family == Family::Dho { "TIME" } else { "X" }.into();
        Self { mode: "OFF".into(), manual: [-4.0, 4.0], track: [-4.0, 4.0], tracked: [0; 2], source: 0, kind }
    }

    /// The places on the screen, if they are shown.
    pub fn shown(&self) -> Option<[f64; 2]> {
        (self.mode == "MAN").then_some(self.manual).or((self.mode == "TRAC").then_some(self.track))
    }

    pub fn execute(&mut self, unit: &Unit, settings: &Settings, record: &Record) -> Result<Reply, Error> {
        let (is_dho, channels) = (settings.family == Family::Dho, settings.channels.len());
        let tracks = |leaf: &str| unit.is(&format!("CURSor:TRACk:{leaf}"));
        let is = |leaf: &str| tracks(leaf) || unit.is(&format!("CURSor:MANual:{leaf}"));
        let seconds = |divisions: f64| settings.timebase.offset + divisions * settings.timebase.scale;
        if unit.is("CURSor:MODE") {
            word(unit, &mut self.mode, &["OFF", "MANual", "TRACk"])
        } else if unit.is("CURSor:MANual:TYPE") {
            word(unit, &mut self.kind, if is_dho { &["TIME", "AMPLitude"] } else { &["X", "Y"] })
        } else if unit.is("CURSor:MANual:SOURce") {
            words::source(unit, &mut self.source, channels)
        } else if let Some(index) = words::indexed(unit, "CURSor:TRACk:SOURce#", 2) {
            words::source(unit, &mut self.tracked[index], channels)
        } else if let Some((index, leaf)) =
            (0..).zip(if is_dho { ["CAX", "CBX"] } else { ["AX", "BX"] }).find(|(_, leaf)| is(leaf))
        {
            let place = if tracks(leaf) { &mut self.track[index] } else { &mut self.manual[index] };
            let (mut time, mut pixel) = (seconds(*place), (300.0 + *place * 50.0).round() as usize);
            if is_dho {
                let reply = words::number(unit, &mut time, [seconds(-5.0), seconds(5.0)], "S")?;
                *place = (time - settings.timebase.offset) / settings.timebase.scale;
                Ok(reply)
            } else {
                words::count(unit, &mut pixel, [5, 594]).inspect(|_| *place = (pixel as f64 - 300.0) / 50.0)
            }
        } else {
            let (index, leaf) = (0..).zip(READINGS).find(|(_, leaf)| is(leaf)).ok_or(Error::UNDEFINED_HEADER)?;
            unit.answer("")?;
            let [a, b] = if tracks(leaf) { self.track } else { self.manual }.map(seconds);
            let volts = |time, source| record.screen(source, settings).filter(|_| tracks(leaf))?.volts_at(time);
            let (a_volts, b_volts) = (volts(a, self.tracked[0]), volts(b, self.tracked[1]));
            let rise = b_volts.zip(a_volts).map(|(b, a)| b - a);
            reading([Some(a), Some(b), Some(b - a), Some(1.0 / (b - a)), a_volts, b_volts, rise][index])
        }
    }
}
