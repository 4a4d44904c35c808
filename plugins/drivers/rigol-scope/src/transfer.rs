//! Getting one channel's samples out of the scope, all of them or none.

use labgate_sdk::driver::{Failure, Result};
use labgate_sdk::scpi::{parse_number, query_as, query_block};

use crate::analysis::Record;
use crate::model::Scope;
use crate::state;
use crate::tools::Data;

/// The most that a DS1000Z gives for one query.
const CHUNK_BYTES: u32 = 250_000;
/// The deepest memory of any model.
const MAX_POINTS: f64 = 50e6;

/// The scaling fields of the preamble.
#[derive(PartialEq)]
pub struct Scaling {
    pub x_increment: f64,
    pub x_origin: f64,
    pub x_reference: f64,
    pub y_increment: f64,
    pub y_origin: f64,
    pub y_reference: f64,
}

pub struct Transfer<'a> {
    scope: &'a Scope<'a>,
    input: u32,
    data: Data,
    /// Two bytes a point, which a 12-bit scope needs.
    wide: bool,
    /// Counted from 1.
    first: u32,
    pub points: u32,
    pub scaling: Scaling,
}

impl<'a> Transfer<'a> {
    pub fn begin(scope: &'a Scope<'a>, input: u32, data: Data, wide: bool) -> Result<Self> {
        let screen_points = scope.screen_points();
        if data == Data::Memory && scope.status()? != "STOP" {
            return Err(Failure::new("only a stopped scope gives its memory; call stop or capture first"));
        }
        scope.select(&format!(":WAVeform:SOURce CHANnel{input}"))?;
        scope.select(if data == Data::Memory { ":WAVeform:MODE RAW" } else { ":WAVeform:MODE NORMal" })?;
        scope.select(if wide { ":WAVeform:FORMat WORD" } else { ":WAVeform:FORMat BYTE" })?;
        // A readout that fails does so silently, and would leave another channel's data under this one's name.
        scope.word(":WAVeform:SOURce?", &[["CHAN1", "CHAN2", "CHAN3", "CHAN4"][input as usize - 1]])?;
        if data == Data::Screen && scope.is_dho() {
            // A DHO keeps the range of the last reader, which has been seen to be two points.
            scope.select(":WAVeform:STARt 1")?;
            scope.select(&format!(":WAVeform:STOP {screen_points}"))?;
        }
        let (mut points, scaling) = preamble(scope, data, wide)?;
        let mut first = 1;
        if data == Data::Memory && points > 0 {
            points = memory_points(scope, points, &scaling)?;
        } else if data == Data::Screen && !scope.is_dho() && (1..screen_points).contains(&points) {
            // The trace fills part of the screen. If that is the right part, the scope refuses to start at 1.
            scope.select(&format!(":WAVeform:STARt {screen_points}"))?;
            scope.select(":WAVeform:STARt 1")?;
            if scope.number(":WAVeform:STARt?")? != 1.0 {
                first = screen_points - points + 1;
            }
        }
        Ok(Self { scope, input, data, wide, first, points, scaling })
    }

    /// Has `fetch` send the data query for each chunk and say how many bytes came. `progress` gets the points so far.
    pub fn run(&self, mut fetch: impl FnMut(&str) -> Result<u64>, progress: impl Fn(u32)) -> Result<()> {
        let width = 1 + u32::from(self.wide);
        let mut done = 0;
        while done < self.points {
            let count = self.select_range(self.first + done, (self.points - done).min(CHUNK_BYTES / width))?;
            let bytes = fetch(":WAVeform:DATA?")?;
            if bytes != u64::from(count * width) {
                return Err(self.incomplete(&format!("{bytes} bytes came in place of {}", count * width)));
            }
            done += count;
            progress(done);
        }
        if self.data == Data::Memory && self.scope.status()? != "STOP" {
            return Err(self.incomplete("the scope was started meanwhile"));
        } else if preamble(self.scope, self.data, self.wide)?.1 != self.scaling {
            return Err(self.incomplete("the scope's scaling changed meanwhile"));
        }
        Ok(())
    }

    /// The scope may clamp the range. Gives the number of points that it has agreed to.
    fn select_range(&self, start: u32, count: u32) -> Result<u32> {
        let (scope, stop) = (self.scope, start + count - 1);
        let mut held = (0, 0);
        // The old end can hold the new start back, which a second round mends.
        for _ in 0..2 {
            scope.select(&format!(":WAVeform:STARt {start}"))?;
            scope.select(&format!(":WAVeform:STOP {stop}"))?;
            held = (scope.number(":WAVeform:STARt?")? as u32, scope.number(":WAVeform:STOP?")? as u32);
            if held.0 == start && (start..=stop).contains(&held.1) {
                return Ok(held.1 - start + 1);
            }
        }
        Err(self.incomplete(&format!("the scope offers points {} to {} for {start} to {stop}", held.0, held.1)))
    }

    fn incomplete(&self, why: &str) -> Failure {
        Failure::new(format!("the download of CHAN{} is incomplete and was discarded: {why}; try again", self.input))
    }

    /// A DS1000Z always fits its samples to the screen as pairs of extremes. Peak detection makes such pairs on any model.
    fn is_paired(&self) -> Result<bool> {
        let scope = self.scope;
        let is_thinned = self.data == Data::Screen && self.scaling.x_increment * scope.number(":ACQuire:SRATe?")? > 1.5;
        Ok((is_thinned && !scope.is_dho()) || scope.keyword(":ACQuire:TYPE?")? == "PEAK")
    }

    /// None if the scope holds no trace.
    pub fn read(&self) -> Result<Option<Record>> {
        if self.points == 0 {
            return Ok(None);
        }
        let link = self.scope.link;
        let mut codes = Vec::with_capacity(self.points as usize);
        let fetch = |query: &str| {
            let block = query_block(link, query)?;
            match self.wide {
                true => codes.extend(block.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair))),
                false => codes.extend(block.iter().map(|&code| u16::from(code))),
            }
            Ok(block.len() as u64)
        };
        self.run(fetch, |done| {
            if self.data == Data::Memory {
                link.progress(done.into(), Some(self.points.into()), "reading the scope's memory");
            }
        })?;
        let Scaling { x_increment, x_origin, x_reference, y_increment, y_origin, y_reference } = self.scaling;
        Ok(Some(Record {
            codes,
            full_scale: if self.wide { u16::MAX } else { u8::MAX.into() },
            zero_code: y_origin + y_reference,
            volts_per_code: y_increment,
            start_s: x_origin + (f64::from(self.first - 1) - x_reference) * x_increment,
            interval_s: x_increment,
            is_paired: self.is_paired()?,
        }))
    }
}

/// How many points the memory holds. The preamble may have `stated` the screen's number in its place.
fn memory_points(scope: &Scope, stated: u32, scaling: &Scaling) -> Result<u32> {
    let is_doubtful = stated == scope.screen_points();
    if !is_doubtful && !scope.is_dho() {
        return Ok(stated);
    }
    match state::memory_depth(scope)? {
        Some(depth) => Ok(depth),
        None if is_doubtful => automatic_depth(scope, scaling),
        None => Ok(stated),
    }
}

/// An automatic depth fills the screen as it was when the scope stopped.
fn automatic_depth(scope: &Scope, scaling: &Scaling) -> Result<u32> {
    let span_s = scope.screen_span_s()?;
    let left_s = scope.number(":TIMebase:OFFSet?")? - span_s / 2.0;
    if (scaling.x_origin - left_s).abs() > span_s / 100.0 {
        // The trace has been zoomed or moved since, so only the end of the range that the scope allows can tell.
        scope.select(&format!(":WAVeform:STOP {}", scope.either(24e6, MAX_POINTS)))?;
        let last = scope.number(":WAVeform:STOP?")? as u32;
        if last > scope.screen_points() {
            return Ok(last);
        }
    }
    Ok((scope.number(":ACQuire:SRATe?")? * span_s).round().min(MAX_POINTS) as u32)
}

fn preamble(scope: &Scope, data: Data, wide: bool) -> Result<(u32, Scaling)> {
    let expected = (f64::from(u8::from(wide)), if data == Data::Memory { 2.0 } else { 0.0 });
    query_as(scope.link, ":WAVeform:PREamble?", "the preamble of the data that was asked for", |reply| {
        let fields: Vec<f64> = reply.split(',').map(parse_number).collect::<Option<_>>()?;
        let [format, kind, points, _, x_increment, x_origin, x_reference, y_increment, y_origin, y_reference] =
            fields.try_into().ok()?;
        let is_sound = (format, kind) == expected
            && (0.0..=MAX_POINTS).contains(&points)
            && (points == 0.0 || x_increment.min(y_increment) > 0.0);
        let scaling = Scaling { x_increment, x_origin, x_reference, y_increment, y_origin, y_reference };
        is_sound.then_some((points as u32, scaling))
    })
}

pub fn no_trace(input: u32) -> Failure {
    Failure::new(format!("the scope holds no trace of CHAN{input}; call run or capture first"))
}
