//! `labgate stop`: every instrument to its safe state, however the command is put.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use futures::future::{OptionFuture, join_all};
use serde_json::json;

use super::{Exit, Global, output};
use crate::bench::{self, Salvage, Stopped};
use crate::demo::Simulators;
use crate::gate::Latch;
use crate::home::Home;
use labgate_model::Object;
use labgate_model::text::excerpt;

#[derive(Args, Default)]
#[command(after_help = examples!["labgate stop", "labgate stop psu"])]
pub struct Stop {
    /// Stop only the instrument with this alias
    pub instrument: Option<String>,
    #[arg(skip)]
    ignored: Vec<String>,
}

impl Stop {
    /// For `labgate call emergency_stop`.
    pub fn of_arguments(json: &str) -> Self {
        let Ok(arguments) = serde_json::from_str::<Object>(json) else {
            return Self { instrument: None, ignored: vec!["the arguments, which are not a JSON object".into()] };
        };
        let mut ignored = bench::ignored_arguments(&arguments);
        let given = arguments.get("instrument").filter(|name| !name.is_null() && *name != "");
        ignored.extend(given.filter(|name| !name.is_string()).map(|_| bench::ignored_name(None)));
        Self { instrument: given.and_then(|name| name.as_str()).map(Into::into), ignored }
    }

    /// A stop of everything, if a command line that cannot be parsed was meant as a stop.
    pub fn of_mistyped(mut words: impl Iterator<Item = OsString>) -> Option<(Global, Self)> {
        let mut global = Global { config: None, plugins: None, json: false, demo: None };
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

pub async fn run(global: &Global, Stop { instrument, mut ignored }: Stop) -> Result<(), Exit> {
    let home = global.home()?;
    let latch_all = || home.clone().with_demo().for_each(|home| _ = Latch::new(&home.root).set(None));
    if instrument.is_none() {
        // Before anything is loaded. If it fails, the stop itself tries again and says so.
        latch_all();
    }
    let own = match &global.demo {
        Some(simulators) => simulators.salvage(&home).await,
        None => Salvage::of_home(&home, global.config.as_deref(), global.plugins.as_deref()).await,
    };
    let demo_home = home.demo();
    let served = Simulators::served(&demo_home).and_then(Result::ok);
    let demo = OptionFuture::from(served.as_ref().map(|simulators| simulators.salvage(&demo_home))).await;
    let stop = async |home, bench, alias| stop(global, home, bench, alias).await;
    let mut stopped = match (instrument.as_deref(), &demo) {
        (Some(alias), _) if own.has(alias) => stop(&home, &own, Some(alias)).await,
        (Some(alias), Some(demo)) if demo.has(alias) => stop(&demo_home, demo, Some(alias)).await,
        (unknown, _) => {
            ignored.extend(unknown.map(|name| bench::ignored_name(Some(name))));
            latch_all();
            let of_demo = OptionFuture::from(demo.as_ref().map(|demo| stop(&demo_home, demo, None)));
            let (own, demo) = tokio::join!(stop(&home, &own, None), of_demo);
            demo.into_iter().fold(own, Stopped::and)
        }
    };
    stopped.ignored = ignored;
    if global.json {
        output::json(&stopped)?
    } else {
        show(&stopped)
    }
    if stopped.ok && stopped.latch_error.is_none() { Ok(()) } else { Err(Exit::Reported) }
}

async fn stop(global: &Global, home: &Home, bench: &Salvage, alias: Option<&str>) -> Stopped {
    let targets = bench.targets(alias).await;
    let instruments = targets.wiring.instruments.clone();
    let stopped = bench::emergency_stop(&Latch::new(&home.root), &global.scribe(home), targets).await;
    join_all(instruments.iter().map(|instrument| instrument.disconnect())).await;
    stopped
}

fn show(stopped: &Stopped) {
    let rows = stopped.instruments.iter().map(|bench::StopEntry { instrument, report }| {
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
