//! The history of a function's value, as a summary, a plot and a CSV file.

use jiff::Timestamp;
use labgate_sdk::artifacts::{self, Axis, Panel, Series};
use labgate_sdk::driver::{Failure, Result};
use labgate_sdk::opcua::{self, DataValue};
use labgate_sdk::{Quality, Scalar};
use serde_json::{Value, json};

use crate::clock::{Clocks, seconds, span};
use crate::model::Server;
use crate::run_files::file_name;
use crate::run_values::in_full;
use crate::tools::ReadHistory;
use crate::ua::{Values, true_quality};

const KIND: &str = "history";
/// The ends of a span that is left open. The first is before 1970, where the clock of a reset device starts.
const EARLIEST: &str = "1900-01-01T00:00:00Z";
const LATEST: &str = "2200-01-01T00:00:00Z";

pub fn read(server: &Server, wanted: &ReadHistory) -> Result<Value> {
    let (link, function) = (server.link, server.function(&wanted.at)?);
    let name = &function.names.browse;
    let node = function.value.node.as_ref().ok_or_else(|| {
        Failure::new(format!(
            "{} has no value, and so no history. Name a sensor or a controller",
            function.names.channel
        ))
    })?;
    let (start, end) = asked_span(server, wanted)?;
    let history = opcua::history(link, node, start.as_deref().unwrap_or(EARLIEST), end.as_deref().unwrap_or(LATEST))?;
    let unit = function.value.unit_in(&Values::read(link, [&function.value.unit])?);

    let values = &history.values;
    let mut timed: Vec<_> = values.iter().filter_map(|it| Some((seconds(it.time.as_ref()?)?, it))).collect();
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let count = |wanted| values.iter().filter(|value| true_quality(value) == wanted).count();
    let mut result = json!({
        "function": name,
        "unit": unit,
        "asked": { "start": start, "end": end },
        "span": null,
        "count": values.len(),
        "qualities": { "good": count(Quality::Good), "uncertain": count(Quality::Uncertain), "bad": count(Quality::Bad) },
        "summary": summary(&timed),
        "complete": history.complete,
    });
    if !values.is_empty() {
        let table = table(values, &unit).map_err(|error| Failure::new(format!("cannot write the CSV: {error}")))?;
        result["csv"] = json!(artifacts::save(link, KIND, &file_name(name, "history", "csv"), &table)?);
    }
    let (Some(&(from, first)), Some(&(to, last))) = (timed.first(), timed.last()) else {
        result["note"] = json!("The server has no timed value in this span. Its clock may differ from yours.");
        return Ok(result);
    };
    let longest_gap = timed.windows(2).map(|pair| span(pair[0].0, pair[1].0)).fold(0.0, f64::max);
    result["span"] =
        json!({ "start": first.time, "end": last.time, "seconds": span(from, to), "longest_gap_s": longest_gap });
    if !history.complete {
        result["note"] = json!("There is more than one call can read. Call again with `start` at the end of `span`.");
    } else if start.as_deref().and_then(seconds).is_some_and(|start| from - start > (2.0 * longest_gap).max(1.0)) {
        result["note"] = json!("The server's values begin later than asked. The summary covers only `span`.");
    }

    let panels = [(Quality::Good, &name[..]), (Quality::Uncertain, "Uncertain values")].map(|(quality, label)| {
        Some(Panel { x: Axis::new("Time", "s"), y: Axis::new(label, &unit), series: vec![series(&timed, quality)?] })
    });
    let panels: Vec<_> = panels.into_iter().flatten().collect();
    if !panels.is_empty() {
        let title = format!("{name:.60} from {}", first.time.as_deref().unwrap_or_default());
        result["plot"] = json!(artifacts::show_plot(link, KIND, &file_name(name, "history", "png"), &title, &panels)?);
    }
    Ok(result)
}

fn asked_span(server: &Server, wanted: &ReadHistory) -> Result<(Option<String>, Option<String>)> {
    let parse = |text: &String| {
        text.trim().parse::<Timestamp>().map(|time| time.to_string()).map_err(|_| {
            Failure::new(format!("`{text:.60}` is not a time with a zone. Write it as 2026-08-26T10:00:00Z"))
        })
    };
    match (wanted.last_s, &wanted.start, &wanted.end) {
        (None, start, end) => Ok((start.as_ref().map(parse).transpose()?, end.as_ref().map(parse).transpose()?)),
        (Some(last), None, None) => {
            let start = Timestamp::from_millisecond(((Clocks::read(server.link)?.server - last) * 1000.0) as i64);
            Ok((Some(start.map_err(|_| Failure::new("`last_s` is too large"))?.to_string()), None))
        }
        _ => Err(Failure::new("give either `last_s`, or `start` and `end`")),
    }
}

fn number(value: &DataValue, wanted: Quality) -> Option<f64> {
    match value.value.elements[..] {
        _ if true_quality(value) != wanted => None,
        [Scalar::Real(number)] => Some(number),
        [Scalar::Signed(number)] => Some(number as f64),
        [Scalar::Unsigned(number)] => Some(number as f64),
        [Scalar::Boolean(state)] => Some(u8::from(state).into()),
        _ => None,
    }
}

/// Of the good values only: an idle sensor reports an uncertain 0.
fn summary(timed: &[(f64, &DataValue)]) -> Option<Value> {
    let numbers: Vec<_> = timed.iter().filter_map(|(_, value)| number(value, Quality::Good)).collect();
    Some(json!({
        "first": numbers.first()?,
        "last": numbers.last()?,
        "min": numbers.iter().copied().reduce(f64::min),
        "max": numbers.iter().copied().reduce(f64::max),
        "mean": numbers.iter().sum::<f64>() / numbers.len() as f64,
    }))
}

/// The values of one quality, with gaps for the others. It has no name, as a legend would cover the newest values.
fn series(timed: &[(f64, &DataValue)], wanted: Quality) -> Option<Series> {
    let from = timed.first()?.0;
    let points: Vec<_> =
        timed.iter().map(|(at, value)| (at - from, number(value, wanted).unwrap_or(f64::NAN))).collect();
    points.iter().any(|(_, y)| y.is_finite()).then(|| Series { name: String::new(), points })
}

fn table(values: &[DataValue], unit: &str) -> csv::Result<Vec<u8>> {
    let (mut table, unit) = (csv::Writer::from_writer(Vec::new()), as_text(&format!("{unit:.40}")));
    table.write_record(["time", "value", "unit", "status"])?;
    for value in values {
        let cell = match in_full(&value.value) {
            Value::Null => String::new(),
            Value::Number(number) => number.to_string(),
            Value::String(text) => as_text(&text),
            other => as_text(&other.to_string()),
        };
        table.write_record([value.time.as_deref().unwrap_or_default(), &cell, &unit, &value.status_name])?;
    }
    table.into_inner().map_err(|error| error.into_error().into())
}

/// Puts `'` before whatever a spreadsheet could take for a formula, also where it splits at `;` or a tab.
fn as_text(text: &str) -> String {
    let guarded = text.split_inclusive([';', '\t', '\r', '\n']).map(|part| {
        let is_formula =
            part.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(['=', '+', '-', '@']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    });
    guarded.collect()
}
