//! A driver's command table, and the commands that come out of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::header::{Header, Pattern};
use super::parameter::{Argument, Parameters};
use super::syntax::{self, Data, Unit};

/// Some instruments cut a longer message and run the part that they kept.
const MAX_COMMAND_BYTES: usize = 1000;
const MAX_TAKES_S: f64 = 600.0;
/// Even a stop waits for a rest to end.
const MAX_REST_S: f64 = 10.0;

/// A row as a driver's manifest gives it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Row {
    #[serde(default)]
    pub id: String,
    pub kind: Kind,
    pub header: String,
    #[serde(default)]
    pub parameters: String,
    /// Empty for all of the driver's models.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub takes_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rest_s: Option<f64>,
}

/// The time that a command needs beyond the ordinary.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Timing {
    /// Added to the timeout.
    pub takes: Duration,
    /// How long the instrument is left alone afterwards.
    pub rest: Duration,
}

impl Row {
    fn timing(&self) -> Result<Timing, String> {
        let bounded = |key: &str, seconds: Option<f64>, max: f64| match seconds.unwrap_or(0.0) {
            seconds if (0.0..=max).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
            _ => Err(format!("`{}`: `{key}` must be 0 to {max}", self.header)),
        };
        let takes = bounded("takes_s", self.takes_s, MAX_TAKES_S)?;
        Ok(Timing { takes, rest: bounded("rest_s", self.rest_s, MAX_REST_S)? })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Query,
    Readout,
    Change,
    /// A change, and the same header with `?` as a query.
    Setting,
}

#[derive(Debug, Clone)]
struct Entry {
    id: String,
    changes: bool,
    pattern: Pattern,
    parameters: Parameters,
    units: Vec<String>,
    timing: Timing,
}

/// The commands that one model declares.
#[derive(Debug, Default)]
pub struct Table(Vec<Entry>);

impl Table {
    pub fn new<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Result<Self, String> {
        let mut entries = Vec::new();
        for row in rows {
            let pattern: Pattern = row.header.parse()?;
            let parameters: Parameters =
                row.parameters.parse().map_err(|error| format!("`{}`: {error}", row.header))?;
            if row.kind != Kind::Change && pattern.query != (row.kind == Kind::Query) {
                return Err(format!(
                    "`{}`: a query's header ends in `?`; a readout's or setting's does not",
                    row.header
                ));
            }
            let changes = matches!(row.kind, Kind::Change | Kind::Setting);
            let entry =
                Entry { id: row.id.clone(), changes, pattern, parameters, units: Vec::new(), timing: row.timing()? };
            if row.kind == Kind::Setting {
                let mut query = Entry { changes: false, parameters: entry.parameters.of_query(), ..entry.clone() };
                query.pattern.query = true;
                query.units = entry.parameters.last_units();
                query.timing = Timing::default();
                entries.push(query);
            }
            entries.push(entry);
        }
        Ok(Self(entries))
    }

    /// Every command in the text, or the first mistake. A header that no row has gives an undeclared command.
    pub fn parse(&self, text: &str) -> Result<Vec<Command>, Error> {
        let command = |unit: Unit| {
            let line = unit.line;
            self.command(unit).map_err(|message| Error { line, message })
        };
        syntax::parse(text)?.into_iter().map(command).collect()
    }

    /// Exactly one declared command: all that a driver may name at a time.
    pub fn parse_declared(&self, text: &str) -> Result<Command, String> {
        match <[Command; 1]>::try_from(self.parse(text).map_err(|error| error.message)?) {
            Ok([command]) if command.declared.is_some() => Ok(command),
            Ok(_) => Err("it is not in the driver's command table".into()),
            Err(commands) => Err(format!("it holds {} commands in place of one", commands.len())),
        }
    }

    /// Exactly one declared query.
    pub fn parse_query(&self, text: &str) -> Result<Command, String> {
        let command = self.parse_declared(text)?;
        if command.replies() && command.as_read().is_some() { Ok(command) } else { Err("it is no query".into()) }
    }

    fn command(&self, Unit { header, data, .. }: Unit) -> Result<Command, String> {
        let (spelt, values, declared) = match self.look_up(&header, &data)? {
            Some((entry, declared)) => {
                let values = entry.parameters.spell(&declared.arguments).map_err(|why| format!("`{header}` {why}"))?;
                (entry.pattern.spell(&declared.suffixes), values, Some(declared))
            }
            None => (header.to_string(), data.iter().map(Data::to_string).collect(), None),
        };
        let text = if values.is_empty() { spelt } else { format!("{spelt} {}", values.join(",")) };
        if text.len() > MAX_COMMAND_BYTES {
            return Err(format!("a command is longer than {MAX_COMMAND_BYTES} bytes, and an instrument may cut it"));
        }
        // Firmware that splits at `;` or a line feed before it looks for quotes would run the rest as a command.
        if declared.is_some() && text.contains(|c: char| c == ';' || c.is_ascii_control()) {
            return Err(format!("`{header}` holds `;` or a control character, which may start another command"));
        }
        if text.contains(['\n', '\r']) {
            return Err(format!("`{header}` holds a line break, which may start another command"));
        }
        Ok(Command { text, header, declared })
    }

    fn look_up(&self, header: &Header, data: &[Data]) -> Result<Option<(&Entry, Declared)>, String> {
        let mut misfit = None;
        for entry in &self.0 {
            let Some(suffixes) = entry.pattern.matches(header) else { continue };
            match entry.parameters.check(data) {
                Ok(arguments) => {
                    let id = entry.id.clone();
                    let changes = entry.changes;
                    let timing = entry.timing;
                    let pattern = entry.pattern.clone();
                    let declared =
                        Declared { id, changes, timing, pattern, units: entry.units.clone(), suffixes, arguments };
                    return Ok(Some((entry, declared)));
                }
                Err(why) => _ = misfit.get_or_insert_with(|| format!("`{}` {why}", entry.pattern.spell(&suffixes))),
            }
        }
        misfit.map_or(Ok(None), Err)
    }
}

/// One command in the form that is sent. Only a [`Table`] makes one.
#[derive(Debug, Clone)]
pub struct Command {
    text: String,
    header: Header,
    declared: Option<Declared>,
}

/// What a command's row says about it.
#[derive(Debug, Clone)]
pub struct Declared {
    pub id: String,
    changes: bool,
    timing: Timing,
    pattern: Pattern,
    /// For a setting's query, the units that the setting takes.
    pub units: Vec<String>,
    pub suffixes: Vec<Option<u32>>,
    pub arguments: Vec<Option<Argument>>,
}

/// A query or a readout: the only thing that a link sends without the gate and the ledger.
#[derive(Clone, Copy)]
pub struct Read<'a>(&'a Command);

impl std::ops::Deref for Read<'_> {
    type Target = Command;

    fn deref(&self) -> &Command {
        self.0
    }
}

impl Command {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the instrument answers it.
    pub fn replies(&self) -> bool {
        self.header.query
    }

    pub fn timing(&self) -> Timing {
        self.declared.as_ref().map(|declared| declared.timing).unwrap_or_default()
    }

    pub fn matches(&self, pattern: &Pattern) -> bool {
        pattern.matches(&self.header).is_some()
    }

    /// Whether these upper-case nodes spell the header of this declared command, with its suffixes.
    pub fn has_header(&self, nodes: Vec<String>) -> bool {
        let Some(declared) = &self.declared else { return false };
        let suffixes = declared.pattern.matches(&Header { nodes, query: self.header.query });
        suffixes
            .is_some_and(|given| given.iter().zip(&declared.suffixes).all(|(a, b)| a.unwrap_or(1) == b.unwrap_or(1)))
    }

    pub fn declared(&self) -> Option<&Declared> {
        self.declared.as_ref()
    }

    /// None for a change. An undeclared command is a change, even if it ends in `?`.
    pub fn as_read(&self) -> Option<Read<'_>> {
        self.declared.as_ref().filter(|declared| !declared.changes).map(|_| Read(self))
    }
}
