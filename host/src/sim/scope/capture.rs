//! A saved capture to play: a Rigol CSV file, or a column of times followed by columns of volts.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use crate::text::excerpt;

const MAX_MEGABYTES: u64 = 64;
const MAX_POINTS: usize = 1_200_000;

pub struct Capture {
    pub start: f64,
    pub increment: f64,
    pub points: usize,
    pub channels: [Option<Arc<[f64]>>; 4],
}

/// What the header row says.
struct Columns {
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
        read().with_context(|| format!("cannot play {}", excerpt(&path.to_string_lossy(), 300)))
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
            } else if columns.is_none() && (row.number(0).is_err() || row.cells.get(1).is_none_or(str::is_empty)) {
                ensure!(above.len() < 100, "its first 100 rows hold no time followed by volts");
                above.push(row);
                continue;
            }
            let Columns { channels, .. } = match &columns {
                Some(columns) => columns,
                None => columns.insert(Columns::new(&above, &row)?),
            };
            ensure!(times.len() < MAX_POINTS, "it has more than {MAX_POINTS} samples");
            times.push((row.line, row.number(0)?));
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
            bail!("line {}: the first column must rise in even steps", pair[1].0);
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
        let named = |row: &Row, name: &str| row.cells.iter().position(|cell| cell.eq_ignore_ascii_case(name));
        let timing = above.iter().find_map(|row| Some([named(row, "Start")?, named(row, "Increment")?]));
        let mut channels = [1, 2, 3, 4].map(|number| {
            let names = [format!("CH{number}"), format!("CHAN{number}")];
            above
                .iter()
                .rev()
                .find_map(|row| names.iter().find_map(|name| named(row, name)))
                .filter(|&column| column > 0)
        });
        if channels == [None; 4] {
            ensure!(timing.is_none(), "its header names none of CH1 to CH4");
            let width = first.cells.iter().take_while(|cell| !cell.is_empty()).count();
            ensure!(width <= 5, "line {}: it has more columns than a time and four channels", first.line);
            channels = [1, 2, 3, 4].map(|column| (column < width).then_some(column));
        }
        let counts_rows = above.iter().any(|row| named(row, "Sequence").is_some());
        ensure!(timing.is_some() || !counts_rows, "its header lacks the Start and Increment columns");
        Ok(Self { channels, timing })
    }
}

impl Row {
    /// No instrument groups thousands, so a comma within a cell is a decimal mark.
    fn number(&self, column: usize) -> anyhow::Result<f64> {
        let cell = self.cells.get(column).unwrap_or_default();
        let number = cell.replace(',', ".").parse().ok().filter(|number: &f64| number.abs() < 1e12);
        number.with_context(|| {
            format!("line {}, column {}: `{}` is not a number below 1e12", self.line, column + 1, excerpt(cell, 40))
        })
    }
}
