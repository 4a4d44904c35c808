//! `labgate stop`: every instrument to its safe state, however the command is put.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use labgate_model::text::excerpt;
use serde_json::json;

use super::global::{Exit, Global, INITIATOR};
use super::output;
use crate::client::{Asker, Site, StopRequest, stop_all, stop_named};
use crate::safety::{Entry, Latch, Stopped};
use crate::service;

#[derive(Args, Default)]
#[command(after_help = examples!["labgate stop", "labgate stop psu"])]
pub struct Stop {
    /// Stop only the instrument with this alias
    pub instrument: Option<String>,
    #[arg(skip)]
    ignored: Vec<String>,
}

impl Stop {
    /// A stop of everything, if a command line that cannot be parsed was meant as a stop.
    pub fn of_mistyped(mut words: impl Iterator<Item = OsString>) -> Option<(Global, Self)> {
        let mut global = Global::default();
        let mut rest = Vec::new();
        while let Some(word) = words.next() {
            let word = word.to_string_lossy();
            let (flag, value) = word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value)));
            let mut path = || value.map(PathBuf::from).or_else(|| words.next().map(PathBuf::from));
            match flag {
                "--config" => global.config = path(),
                "--plugins" => global.plugins = path(),
                "--json" => global.json = true,
                _ => rest.push(word.into_owned()),
            }
        }
        let is_stop =
            |word: &str| ["stop", "emergency_stop", "emergency-stop"].iter().any(|it| it.eq_ignore_ascii_case(word));
        let mut plain = rest.iter().enumerate().filter(|(_, word)| !word.starts_with('-')).peekable();
        let call = plain.next_if(|(_, word)| *word == "call").map(|(index, _)| index);
        let (stop, _) = plain.next().filter(|(_, word)| is_stop(word))?;
        global.json |= call.is_some();
        let surplus = rest.iter().enumerate().filter(|(index, _)| *index != stop && Some(*index) != call);
        let ignored =
            surplus.map(|(_, word)| format!("the word `{}`; so the stop was for everything", excerpt(word, 40)));
        Some((global, Self { instrument: None, ignored: ignored.collect() }))
    }
}

pub async fn run(global: &Global, Stop { instrument, ignored }: Stop) -> Result<(), Exit> {
    carry_out(global, StopRequest { alias: instrument, ignored }).await
}

/// The operator's stop is for the simulated bench too, if that is running.
pub async fn carry_out(global: &Global, request: StopRequest) -> Result<(), Exit> {
    let own = global.site()?;
    let demo = Site { is_demo: true, ..own.clone() };
    let latches = [&own, &demo].map(|site| Latch::new(&site.home().root));
    let asker = |site, latch| Asker { site, latch, initiator: INITIATOR, client: None };
    let [of_own, of_demo] = [asker(&own, &latches[0]), asker(&demo, &latches[1])];
    let has_demo = !own.is_demo && service::connect(&demo.home().root).await.is_ok();
    let mut named = None;
    for asker in [Some(&of_own), has_demo.then_some(&of_demo)].into_iter().flatten() {
        if let Some(alias) = request.alias.as_ref().filter(|_| named.is_none()) {
            named = stop_named(asker, alias).await;
        }
    }
    let stopped = match named {
        Some(stopped) => Stopped { ignored: request.ignored, ..stopped },
        None if has_demo => {
            let (own, demo) = tokio::join!(stop_all(&of_own), stop_all(&of_demo));
            Stopped { ignored: request.ignored_for_all(), ..own.and(demo, true) }
        }
        None => Stopped { ignored: request.ignored_for_all(), ..stop_all(&of_own).await },
    };
    if global.json {
        output::json(&stopped)?
    } else {
        show(&stopped)
    }
    if stopped.ok && stopped.latch_error.is_none() { Ok(()) } else { Err(Exit::Reported) }
}

fn show(stopped: &Stopped) {
    let rows = stopped.instruments.iter().map(|Entry { instrument, report }| {
        let read_back = report.read_back.iter().map(|it| format!("{} {} {}", it.channel, it.quantity, it.value));
        let detail = report.error.clone().unwrap_or_else(|| read_back.collect::<Vec<_>>().join(", "));
        let name = report.channel.as_ref().map_or(instrument.clone(), |channel| format!("{instrument} {channel}"));
        [name, json!(report.status).as_str().unwrap_or_default().into(), detail]
    });
    if !stopped.instruments.is_empty() {
        output::table(["INSTRUMENT", "STATUS", "DETAIL"], rows);
    }
    stopped.ignored.iter().for_each(|what| output::line(&format!("Ignored {what}.")));
    stopped.witness_error.iter().for_each(|why| output::line(&format!("The stop is not in the ledger: {why}")));
    output::line(stopped.latch_error.as_deref().unwrap_or("Changes are refused until `labgate reset`."));
    stopped.error.iter().for_each(|error| output::complain(&anyhow::anyhow!("{error}")));
}
