//! `labgate witness export` and `report`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::anyhow;
use clap::{Args, ValueEnum};

use super::list::query;
use crate::cli::global::Exit;
use crate::cli::output;
use crate::evidence::{self, Damaged, Filter};
use crate::home::Home;
use labgate_ledger::Ledger;

#[derive(Args)]
pub struct Export {
    /// [default: jsonl with --json or for a file that ends in .jsonl, or else csv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    Jsonl,
}

#[derive(Args)]
pub struct Selection {
    /// The file to write [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
}

pub fn export(ledger: &Ledger, Export { format, selection }: Export, as_json: bool) -> Result<(), Exit> {
    let Selection { output, filter } = selection;
    let ending = output.as_ref().and_then(|file| Format::from_str(file.extension()?.to_str()?, true).ok());
    let format = format.or(as_json.then_some(Format::Jsonl)).or(ending).unwrap_or(Format::Csv);
    let query = query(filter)?.with_runs(ledger)?;
    let mut damaged = Damaged::default();
    let finds = ledger.search_forwards(&query)?;
    write(ledger, output, |out| match format {
        Format::Csv => evidence::export::csv(finds, &mut damaged, out),
        Format::Jsonl => evidence::export::jsonl(finds, &mut damaged, out),
    })?;
    Ok(damaged.into_result()?)
}

pub fn report(
    home: &Home,
    ledger: &Ledger,
    Selection { output, filter }: Selection,
    is_demo: bool,
) -> Result<(), Exit> {
    let (page, soundness) = evidence::report::render(home, ledger, &query(filter)?.with_runs(ledger)?, is_demo)?;
    write(ledger, output, |out| writeln!(out, "{page}").and_then(|()| out.flush()))?;
    Ok(soundness?)
}

fn write(
    ledger: &Ledger,
    file: Option<PathBuf>,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Exit> {
    let Some(file) = file else {
        let written = match io::stdout().is_terminal() {
            true => content(&mut Terminal(Vec::new())),
            false => content(&mut BufWriter::new(io::stdout().lock())),
        };
        // A reader that has gone, as `head` does, is no error.
        return Ok(
            written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?
        );
    };
    let real = file.canonicalize().or_else(|_| std::path::absolute(&file))?;
    let folder = real.parent().and_then(|folder| folder.canonicalize().ok());
    if folder.is_some() && folder == ledger.dir().canonicalize().ok() {
        return Err(Exit::Usage(anyhow!("{} is in the ledger's own folder; write it somewhere else", file.display())));
    }
    let written = File::create(&file).and_then(|file| content(&mut BufWriter::new(file)));
    Ok(written.map_err(|error| anyhow!("cannot write {}: {error}", file.display()))?)
}

/// Prints line by line, so that a record's own bytes cannot drive a terminal.
struct Terminal(Vec<u8>);

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for byte in bytes {
            match byte {
                b'\n' => output::line(&String::from_utf8_lossy(&std::mem::take(&mut self.0))),
                _ => self.0.push(*byte),
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
