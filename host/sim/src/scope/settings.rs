//! The knobs: channels, timebase, trigger and acquisition.

use serde::Serialize;

use super::model::{Family, Variant, step_above, steps};
use super::words::{self, number, real, word};
use crate::scpi::{Error, Reply, Unit, spells};

const PROBES: [f64; 16] = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1., 2., 5., 10., 20., 50., 100., 200., 500., 1000.];
const TRIGGER_MODES: [&str; 8] = ["EDGE", "PULSe", "SLOPe", "VIDeo", "PATTern", "RS232", "IIC", "SPI"];

#[derive(Clone, Serialize)]
pub struct Channel {
    pub display: bool,
    pub scale: f64,
    pub offset: f64,
    pub coupling: String,
    pub probe: f64,
    pub bandwidth_limit: String,
    pub invert: bool,
    pub vernier: bool,
    pub units: String,
}

#[derive(Serialize)]
pub struct Timebase {
    pub scale: f64,
    pub offset: f64,
    pub mode: String,
}

#[derive(Serialize)]
pub struct Trigger {
    pub mode: String,
    pub sweep: String,
    pub coupling: String,
    /// `CHAN<n>`, or the mains or the external input.
    pub source: String,
    pub slope: String,
    pub level: f64,
}

#[derive(Serialize)]
pub struct Acquire {
    #[serde(rename = "type")]
    pub kind: String,
    pub averages: usize,
    /// A place among the depths on offer, which shrink as channels come on. None is AUTO.
    #[serde(skip)]
    pub depth: Option<usize>,
}

#[derive(Serialize)]
pub struct Settings {
    #[serde(skip)]
    pub family: Family,
    pub channels: Vec<Channel>,
    pub timebase: Timebase,
    pub trigger: Trigger,
    pub acquire: Acquire,
}

impl Trigger {
    pub fn channel(&self) -> Option<usize> {
        words::channel(&self.source, 4).ok()
    }
}

impl Settings {
    pub fn new(variant: &Variant) -> Self {
        let channel = |index| Channel {
            display: index < 2,
            scale: if index == 0 { 5.0 } else { 1.0 },
            offset: 0.0,
            coupling: "DC".into(),
            probe: 10.0,
            bandwidth_limit: "OFF".into(),
            invert: false,
            vernier: false,
            units: "VOLT".into(),
        };
        Self {
            family: variant.family,
            channels: (0..variant.channels).map(channel).collect(),
            timebase: Timebase { scale: 5e-4, offset: 0.0, mode: "MAIN".into() },
            trigger: Trigger {
                mode: "EDGE".into(),
                sweep: "AUTO".into(),
                coupling: "DC".into(),
                source: "CHAN2".into(),
                slope: "POS".into(),
                level: 1.5,
            },
            acquire: Acquire { kind: "NORM".into(), averages: 2, depth: None },
        }
    }

    /// The time at the left edge of the screen, and the time across it.
    pub fn window(&self) -> (f64, f64) {
        let span = self.timebase.scale * self.family.divisions();
        (self.timebase.offset - span / 2.0, span)
    }

    /// Into how many parts the memory and the sample rate are cut. A hidden trigger source takes a part too.
    fn share(&self) -> usize {
        let is_active = |index: &usize| self.channels[*index].display || self.trigger.channel() == Some(*index);
        (0..self.channels.len()).filter(is_active).count().next_power_of_two()
    }

    pub fn depth(&self) -> Option<usize> {
        let depths = self.family.depths(self.share());
        self.acquire.depth.map(|place| depths[place.min(depths.len() - 1)])
    }

    /// The sample rate, and the points in memory.
    pub fn sampling(&self) -> (f64, usize) {
        let (_, span) = self.window();
        let room = self.depth().or(self.family.depths(self.share()).pop()).unwrap_or(1);
        let wanted = room as f64 / span * (1.0 + 1e-9);
        let top = self.family.top_rate(self.share());
        let slower = steps().flat_map(|step| [step, step * 1.25]).filter(|rate| *rate <= wanted);
        let rate = if top <= wanted { top } else { slower.last().unwrap_or(wanted) };
        (rate, self.depth().unwrap_or(((span * rate).round() as usize).max(2)))
    }

    pub fn execute(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let Self { timebase, trigger, acquire, .. } = self;
        match () {
            () if unit.is("TIMebase[:MAIN]:SCALe") => {
                let reply = number(unit, &mut timebase.scale, [5e-9, 50.0], "S")?;
                if !unit.query {
                    timebase.scale = step_above(timebase.scale / 1.5);
                }
                Ok(reply)
            }
            () if unit.is("TIMebase[:MAIN]:OFFSet") => {
                let reach = (timebase.scale * 10.0).max(1.0);
                number(unit, &mut timebase.offset, [-reach, reach], "S")
            }
            () if unit.is("TIMebase:MODE") => word(unit, &mut timebase.mode, &["MAIN", "XY", "ROLL"]),
            () if unit.is("TRIGger:MODE") => word(unit, &mut trigger.mode, &TRIGGER_MODES),
            () if unit.is("TRIGger:SWEep") => word(unit, &mut trigger.sweep, &["AUTO", "NORMal", "SINGle"]),
            () if unit.is("TRIGger:COUPling") => {
                word(unit, &mut trigger.coupling, &["AC", "DC", "LFReject", "HFReject"])
            }
            () if unit.is("TRIGger:EDGe:SLOPe") => word(unit, &mut trigger.slope, &["POSitive", "NEGative", "RFALl"]),
            () if unit.is("TRIGger:EDGe:SOURce") => {
                let other = if self.family == Family::Dho && self.channels.len() == 2 { "EXT" } else { "AC" };
                let sources = [other, "CHANnel1", "CHANnel2", "CHANnel3", "CHANnel4"];
                word(unit, &mut trigger.source, &sources[..=self.channels.len()])
            }
            () if unit.is("TRIGger:EDGe:LEVel") => {
                let reply = number(unit, &mut trigger.level, [-1e5, 1e5], "V")?;
                if let Some(Channel { scale, offset, .. }) = trigger.channel().map(|index| &self.channels[index])
                    && !unit.query
                {
                    trigger.level = trigger.level.clamp(-5.0 * scale - offset, 5.0 * scale - offset);
                }
                Ok(reply)
            }
            () if unit.is("ACQuire:TYPE") => {
                let fine = if self.family == Family::Dho { "ULTRa" } else { "HRESolution" };
                word(unit, &mut acquire.kind, &["NORMal", "AVERages", "PEAK", fine])
            }
            () if unit.is("ACQuire:AVERages") => {
                let most = if self.family == Family::Dho { 65_536 } else { 1024 };
                let reply = words::count(unit, &mut acquire.averages, [2, most])?;
                acquire.averages = 1 << acquire.averages.ilog2();
                Ok(reply)
            }
            () => self.channel(unit),
        }
    }

    pub fn set_depth(&mut self, word: &str) -> Result<Reply, Error> {
        let asked = word.to_ascii_uppercase();
        let asked = if self.family == Family::Dho { asked.replace('K', "E3").replace('M', "E6") } else { asked };
        let place = self.family.depths(self.share()).iter().position(|&depth| asked.parse() == Ok(depth as f64));
        self.acquire.depth = if spells(word, "AUTO") { None } else { Some(place.ok_or(Error::OUT_OF_RANGE)?) };
        Ok(None)
    }

    fn channel(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let count = self.channels.len();
        let leaves = ["DISPlay", "SCALe", "OFFSet", "COUPling", "PROBe", "BWLimit", "INVert", "VERNier", "UNITs"];
        let fit = |leaf| Some((leaf, words::indexed(unit, &format!("CHANnel#:{leaf}"), count)?));
        let (leaf, index) = leaves.into_iter().find_map(fit).ok_or(Error::UNDEFINED_HEADER)?;
        let (is_dho, channel) = (self.family == Family::Dho, &mut self.channels[index]);
        let Channel { scale, probe, .. } = *channel;
        match leaf {
            "SCALe" | "OFFSet" if is_dho && !channel.display && !unit.query => Ok(None),
            "SCALe" => number(unit, &mut channel.scale, [probe * if is_dho { 5e-4 } else { 1e-3 }, probe * 10.0], "V"),
            "OFFSet" => {
                let reach = probe * if scale / probe < 0.5 { 2.0 } else { 100.0 };
                number(unit, &mut channel.offset, [-reach, reach], "V")
            }
            "PROBe" if unit.query => unit.answer(if is_dho { probe.to_string() } else { real(probe) }),
            "PROBe" => {
                let text = unit.parameter()?;
                let is_asked =
                    |ratio: &f64| if is_dho { ratio.to_string() == text } else { text.parse() == Ok(*ratio) };
                channel.probe = PROBES.into_iter().find(is_asked).ok_or(Error::OUT_OF_RANGE)?;
                channel.scale = scale * channel.probe / probe;
                channel.offset = channel.offset * channel.probe / probe;
                Ok(None)
            }
            "DISPlay" => unit.switch(&mut channel.display),
            "INVert" => unit.switch(&mut channel.invert),
            "VERNier" => unit.switch(&mut channel.vernier),
            "COUPling" => word(unit, &mut channel.coupling, &["AC", "DC", "GND"]),
            "BWLimit" => word(unit, &mut channel.bandwidth_limit, &["20M", "OFF"]),
            _ => word(unit, &mut channel.units, &["VOLTage", "WATT", "AMPere", "UNKNown"]),
        }
    }
}
