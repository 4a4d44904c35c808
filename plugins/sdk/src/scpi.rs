//! Reading a SCPI instrument, and the commands that all of them have.

pub use crate::bindings::driver::labgate::plugin::scpi::{download, query, query_block, readout};
use crate::driver::{Failure, Link, Result};
use crate::manifest::CommandKind::{Query, Readout, Setting};
use crate::manifest::{Command, Row};
use crate::{ScpiArgument, ScpiCommand};

/// `*RST`, `*RCL`, `*TRG`, `*TST?` and macros are left out on purpose, which makes them opaque.
#[rustfmt::skip]
const COMMON: &[Row] = &[
    ("", Query,   "*IDN?", ""),
    ("", Query,   "*OPC?", ""),
    ("", Query,   "*OPT?", ""),
    ("", Query,   "*ESR?", ""),
    ("", Query,   "*STB?", ""),
    ("", Readout, "*WAI",  ""),
    ("", Readout, "*OPC",  ""),
    ("", Readout, "*CLS",  ""),
    ("", Setting, "*ESE",  "<integer>"),
    ("", Setting, "*SRE",  "<integer>"),
    ("", Query,   "SYSTem:ERRor[:NEXT]?", ""),
    ("", Query,   "SYSTem:VERSion?", ""),
];

/// A command table: `rows`, and the harmless commands of IEEE 488.2 with an empty id.
pub fn table(rows: &[Row]) -> Vec<Command> {
    rows.iter().chain(COMMON).map(Command::from).collect()
}

/// Asks, and reads the reply with `parse`. A reply that does not parse is a failure which quotes it.
pub fn query_as<T>(link: &Link, command: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
    let reply = query(link, command)?;
    parse(reply.trim()).ok_or_else(|| {
        let start: String = reply.chars().take(60).collect();
        Failure::new(format!("`{command}` was answered with {start:?}, which is not {expected}; try again"))
    })
}

/// A finite number. SCPI's 9.9E37 (infinity) and 9.91E37 (not a number) are none.
pub fn parse_number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.abs() < 9e37)
}

/// Asks for a finite number.
pub fn query_number(link: &Link, command: &str) -> Result<f64> {
    query_as(link, command, "a number", parse_number)
}

/// Asks for on or off.
pub fn query_boolean(link: &Link, command: &str) -> Result<bool> {
    query_as(link, command, "on or off", |reply| match reply.to_ascii_uppercase().as_str() {
        "1" | "+1" | "ON" | "YES" => Some(true),
        "0" | "+0" | "OFF" | "NO" => Some(false),
        _ => None,
    })
}

/// Asks for one of a few words.
pub fn query_word(link: &Link, command: &str, words: &[&'static str]) -> Result<&'static str> {
    query_as(link, command, &format!("one of {}", words.join(", ")), |reply| {
        words.iter().copied().find(|word| word.eq_ignore_ascii_case(reply))
    })
}

/// `SIN` for `SINusoid`.
pub fn short_form(mnemonic: &str) -> String {
    mnemonic.replace(|c: char| c.is_ascii_lowercase(), "")
}

/// Whether `text` is the long or the short form of a mnemonic such as `FREQuency`, in any letter case.
pub fn is_form_of(text: &str, mnemonic: &str) -> bool {
    text.eq_ignore_ascii_case(mnemonic) || text.eq_ignore_ascii_case(&short_form(mnemonic))
}

impl ScpiCommand {
    /// The parameter at `position`, unless it was left out.
    pub fn argument(&self, position: usize) -> Option<&ScpiArgument> {
        self.arguments.get(position)?.as_ref()
    }

    /// The parameter at `position`, if it is a number.
    pub fn number(&self, position: usize) -> Option<f64> {
        if let ScpiArgument::Number(number) = self.argument(position)? { Some(*number) } else { None }
    }

    /// The parameter at `position`, if it is a keyword.
    pub fn keyword(&self, position: usize) -> Option<&str> {
        if let ScpiArgument::Keyword(keyword) = self.argument(position)? { Some(keyword) } else { None }
    }

    /// False only if the parameter at `position` is plainly off.
    pub fn is_on(&self, position: usize) -> bool {
        self.argument(position) != Some(&ScpiArgument::Boolean(false))
    }
}

/// Fails unless a setpoint reads back as it was set, to within 1 % or the instrument's `resolution`.
pub fn confirm(what: &str, wanted: f64, held: f64, resolution: f64) -> Result<()> {
    confirm_within(what, wanted, held, resolution.max(wanted.abs() * 0.01))
}

/// The same where the instrument's steps are known, so that a small change that it has dropped is noticed.
pub fn confirm_within(what: &str, wanted: f64, held: f64, resolution: f64) -> Result<()> {
    if (wanted - held).abs() > resolution.max(wanted.abs() * 0.001) {
        return Err(Failure::new(format!("{what} was set to {wanted} but reads back as {held}")));
    }
    Ok(())
}
