//! A saved capture to play: a Rigol CSV file, or a column of times followed by columns of volts.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

const MAX_MEGABYTES: u64 = 64;
const MAX_POINTS: usize = 1_200_000;
const OTHER_UNITS: [&str; 6] = ["ms", "us", "µs", "ns", "ps", "mv"];

pub struct Capture {
    pub start: f64,
    pub increment: f64,
    pub points: usize,
    pub channels: [Option<Arc<[f64]>>; 4],
}

/// What the header row says.
struct Columns {
    time: usize,
    /// The column of each channel.
    channels: [Option<usize>; 4],
    /// In a Rigol file, those of the start time and the time step, which stand in the next row.
    timing: Option<[usize; 2]>,
}

struct Row {
    line: u64,
    cells: csv::StringRecord,
}

impl Capture {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let mut text = String::new();
            let file = std::fs::File::open(path)?;
            let length = file.take((MAX_MEGABYTES << 20) + 1).read_to_string(&mut text)?;
            ensure!(length as u64 <= MAX_MEGABYTES << 20, "it is larger than {MAX_MEGABYTES} MiB");
            Self::parse(&text)
        };
        read().with_context(|| format!("cannot play {:.300}", path.to_string_lossy()))
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let last = text.trim_end().lines().next_back().unwrap_or_default();
        let separator = [b';', b'\t', b'|'].into_iter().find(|&byte| last.contains(char::from(byte))).unwrap_or(b',');
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(separator);
        let (mut above, mut columns) = (Vec::<Row>::new(), None);
        let (mut times, mut volts) = (Vec::new(), [const { Vec::new() }; 4]);
        for cells in builder.from_reader(text.as_bytes()).into_records() {
            let cells = cells?;
            let row = Row { line: cells.position().map_or(0, csv::Position::line), cells };
            if row.cells.iter().all(str::is_empty) {
                continue;
            } else if columns.is_none() && !row.holds_samples() {
                ensure!(above.len() < 100, "its first 100 rows hold no time and volts as plain numbers");
                above.push(row);
                continue;
            }
            let Columns { time, channels, .. } = match &columns {
                Some(columns) => columns,
                None => columns.insert(Columns::new(&above, &row)?),
            };
            ensure!(times.len() < MAX_POINTS, "it has more than {MAX_POINTS} samples");
            times.push((row.line, row.number(*time)?));
            for (volts, column) in volts.iter_mut().zip(*channels) {
                volts.extend(column.map(|column| row.number(column)).transpose()?);
            }
        }
        let (Some(columns), [(_, first), .., (_, last)]) = (columns, &times[..]) else {
            bail!("it needs at least two rows with a time in seconds followed by volts");
        };
        let step = (last - first) / (times.len() - 1) as f64;
        let is_even = |pair: &&[(u64, f64)]| step > 0.0 && (pair[1].1 - pair[0].1 - step).abs() < step / 3.0;
        if let Some(pair) = times.windows(2).find(|pair| !is_even(pair)) {
            bail!("line {}: the times must rise in even steps", pair[1].0);
        }
        let (start, increment) = match (columns.timing, above.last()) {
            (Some([start, increment]), Some(units)) => {
                let increment = units.number(increment)?;
                (units.number(start)? + first * increment, step * increment)
            }
            _ => (*first, step),
        };
        ensure!((1e-15..=1e6).contains(&increment), "the time step must lie between 1e-15 s and 1e6 s");
        let channels = volts.map(|volts| (!volts.is_empty()).then(|| volts.into()));
        Ok(Self { start, increment, points: times.len(), channels })
    }
}

impl Columns {
    fn new(above: &[Row], first: &Row) -> anyhow::Result<Self> {
        let named = |names: &[&str]| above.iter().rev().find_map(|row| row.named(names).next());
        let timing = named(&["start"]).zip(named(&["increment"])).map(Into::into);
        ensure!(timing.is_some() || named(&["sequence"]).is_none(), "its header lacks the Start and Increment columns");
        let header = above.last();
        if let Some(row) = header.filter(|_| timing.is_none()) {
            if row.filled().any(|column| row.number(column).is_ok()) {
                // It is the first row of samples, with a fault in it.
                first.filled().try_for_each(|column| row.number(column).map(drop))?;
            }
            ensure!(row.named(&OTHER_UNITS).next().is_none(), "line {}: convert it to seconds and volts", row.line);
        }
        let in_header = |names: &'static [&str]| header.into_iter().flat_map(move |row| row.named(names));
        let time = in_header(&["sequence", "time", "t", "x", "seconds"]).chain(first.filled()).next().unwrap_or(0);
        let mut channels = [1, 2, 3, 4].map(|number| {
            // A DHO joins the channel's unit to its name.
            let joined = ["", "v", "a", "w", "u"].map(|unit| format!("ch{number}{unit}"));
            let column = named(&joined.each_ref().map(String::as_str)).or_else(|| named(&[&format!("chan{number}")]));
            column.filter(|&column| column != time)
        });
        if channels == [None; 4] {
            ensure!(timing.is_none(), "its header names none of CH1 to CH4");
            let mut volts: Vec<usize> = in_header(&["volts", "volt", "voltage", "v"]).collect();
            if volts.is_empty() {
                volts.extend(first.filled().filter(|&column| column != time));
            }
            ensure!(volts.len() <= 4, "line {}: it has more columns than a time and four channels", first.line);
            channels = [0, 1, 2, 3].map(|index| volts.get(index).copied());
        }
        ensure!(!channels.contains(&Some(time)), "it has no column of times");
        Ok(Self { time, channels, timing })
    }
}

impl Row {
    fn filled(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|&column| !self.cells[column].is_empty())
    }

    /// The columns whose cell has one of these words in it.
    fn named(&self, names: &[&str]) -> impl Iterator<Item = usize> {
        self.filled().filter(|&column| {
            self.cells[column].to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| names.contains(&word))
        })
    }

    /// The units row of a Rigol file has numbers in it too.
    fn holds_samples(&self) -> bool {
        self.filled().filter(|&column| self.number(column).is_ok()).count() >= 2
            && self.named(&["sequence", "volt"]).next().is_none()
    }

    /// No instrument groups thousands, so a comma within a cell is a decimal mark.
    fn number(&self, column: usize) -> anyhow::Result<f64> {
        let cell = self.cells.get(column).unwrap_or_default();
        let number = cell.replace(',', ".").parse().ok().filter(|number: &f64| number.abs() < 1e12);
        number.with_context(|| {
            let shown: String = cell.escape_debug().take(40).collect();
            format!("line {}, column {}: `{shown}` is not a number below 1e12", self.line, column + 1)
        })
    }
}
