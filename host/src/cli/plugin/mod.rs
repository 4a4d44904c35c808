//! `labgate plugin`: the author's loop, and the operator's view of the plugins.

mod show;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::{Args, Subcommand};
use serde_json::json;

use super::output;
use crate::author::{self, Cases, Kind, Language};
use crate::cli::global::{Exit, Global};
use crate::config::Config;
use crate::home::Home;
use crate::plugin::{Catalog, Listed, Plugin, Probed, Standing, bundled, read_file};
use labgate_model::text::{excerpt, hint};

#[derive(Args)]
#[command(after_help = examples!["labgate plugin new lead-guard", "labgate plugin list"])]
pub struct Plugins {
    /// With the plugin folder and the configuration of `labgate serve --demo`
    #[arg(long, global = true)]
    demo: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a working project into the new folder NAME
    #[command(after_help = examples![
        "labgate plugin new lead-guard",
        "labgate plugin new my-meter --kind driver --lang python",
    ])]
    New {
        name: String,
        #[arg(long, value_enum, default_value = "rule")]
        kind: Kind,
        #[arg(long, value_enum, default_value = "rust")]
        lang: Language,
    },
    /// Make a project's component, with cargo or componentize-py
    #[command(after_help = examples!["labgate plugin build", "labgate plugin build lead-guard"])]
    Build {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Run a plugin against a file of cases, with no instrument
    #[command(after_help = examples!["labgate plugin test", "labgate plugin test limits --cases my-limits.toml"])]
    Test {
        /// A .wasm file, or a bundled or installed plugin [default: build the project in this folder]
        #[arg(value_name = "FILE|NAME")]
        plugin: Option<PathBuf>,
        #[arg(long, value_name = "FILE", default_value = "cases.toml")]
        cases: PathBuf,
    },
    /// Check and compile a component, and put it into the plugin folder
    #[command(after_help = examples![
        "labgate plugin install lead-guard.wasm",
        "labgate plugin install --demo lead-guard.wasm",
    ])]
    Install { file: PathBuf },
    /// List the bundled and installed plugins
    #[command(after_help = examples!["labgate plugin list"])]
    List,
    /// Show a plugin's version, hash, imports, settings, tools and commands
    #[command(after_help = examples!["labgate plugin inspect limits", "labgate plugin inspect lead-guard.wasm --json"])]
    Inspect {
        #[arg(value_name = "FILE|NAME")]
        plugin: PathBuf,
    },
}

pub async fn run(global: &Global, Plugins { demo, command }: Plugins) -> Result<(), Exit> {
    let global = &global.on_demo_if(demo);
    match command {
        Command::New { name, kind, lang } => new(global, &name, kind, lang),
        Command::Build { folder } => {
            let file = author::build(&folder)?;
            report(global, json!({"file": file}), &[format!("Built {}", file.display())])
        }
        Command::Test { plugin, cases } => test(global, plugin, &cases).await,
        Command::Install { file } => install(global, &file).await,
        Command::List => Ok(show::list(&list(global).await?, global.json)?),
        Command::Inspect { plugin } => {
            let (probed, file) = find(global, &plugin).await?;
            Ok(show::inspection(&probed, file.as_deref(), global.json)?)
        }
    }
}

fn new(global: &Global, name: &str, kind: Kind, language: Language) -> Result<(), Exit> {
    author::check_name(name).map_err(Exit::Usage)?;
    let files = author::scaffold(name, kind, language)?;
    let next = format!("Next: cd {name}, then `labgate plugin test`. README.md has the rest.");
    report(global, json!({"folder": name, "files": files}), &[format!("Wrote {} files to {name}.", files.len()), next])
}

async fn test(global: &Global, plugin: Option<PathBuf>, cases: &Path) -> Result<(), Exit> {
    let cases = Cases::read(cases).map_err(Exit::Usage)?;
    let plugin = plugin.map_or_else(|| author::build(".".as_ref()), Ok)?;
    let plugin = find(global, &plugin).await?.0.plugin;
    let outcomes = author::run_cases(&global.home()?, &plugin, &cases, global.plugins.as_deref()).await;
    let outcomes = outcomes.map_err(Exit::Usage)?;
    show::outcomes(&plugin, &outcomes, global.json)?;
    if outcomes.iter().all(|outcome| outcome.ok) { Ok(()) } else { Err(Exit::Reported) }
}

async fn install(global: &Global, file: &Path) -> Result<(), Exit> {
    let (home, config, folder) = operators(global).await?;
    let installing = async {
        let bytes = read_file(file)?;
        let plugin = compile(&home, file, &bytes).await?.plugin;
        let _progress = output::progress("Checking it against the configuration".into());
        anyhow::Ok((author::install(&home, config, &folder, &plugin, &bytes).await?, plugin))
    };
    let (installed, plugin) = installing.await.with_context(|| format!("cannot install {}", file.display()))?;
    let (about, sha256) = (plugin.about(), &plugin.origin().sha256);
    let mut lines = vec![format!("Installed {} {} as {}", about.name, about.version, installed.file.display())];
    lines.push(format!("SHA-256: {sha256}"));
    lines.extend(installed.replaced.iter().map(|old| format!("It replaces version {}.", old.about().version)));
    lines.push(match plugin {
        Plugin::Rule(_) => "It applies from the next call, with no restart.".into(),
        Plugin::Driver(_) => format!("Give an instrument `driver = \"{}\"`. No restart is needed.", about.name),
    });
    if !global.is_demo && global.plugins.is_none() && crate::service::connect(&home.demo().root).await.is_ok() {
        lines.push("The running `labgate serve --demo` has its own plugins. To install it there, add --demo.".into());
    }
    let mut json = show::summary(&plugin, Some(&installed.file));
    json["replaced"] = json!(installed.replaced.map(|old| show::summary(&old, Some(&installed.file))));
    report(global, json, &lines)
}

async fn list(global: &Global) -> Result<Vec<Listed>, Exit> {
    let (home, config, folder) = operators(global).await?;
    if global.plugins.is_some() && !folder.is_dir() {
        return Err(Exit::Usage(anyhow!("the plugin folder {} does not exist", folder.display())));
    }
    let _progress = output::progress("Loading the plugins".into());
    Catalog::list(&home.cache, &folder, &config.plugins, |it| config.source.explain(it)).await.map_err(Exit::Usage)
}

/// The plugin in a file or with a name, and its file unless it is bundled. A replacement goes before a bundled plugin.
async fn find(global: &Global, wanted: &Path) -> Result<(Probed, Option<PathBuf>), Exit> {
    let home = global.home()?;
    let name = wanted.to_string_lossy();
    let file = if wanted.is_file() || name.contains(['.', '/', '\\']) {
        wanted.to_owned()
    } else if let Some(bytes) = bundled::find(&name)
        && !is_replaced(global, &name).await
    {
        return Ok((compile(&home, wanted, bytes).await?, None));
    } else {
        let listed = list(global).await?;
        let plugins = || listed.iter().filter(|it| it.standing != Standing::Replaced).map(|it| &it.plugin);
        let file = plugins().find(|it| it.about().name == name).and_then(|it| it.origin().file.clone());
        file.ok_or_else(|| {
            let hint = hint(&name, plugins().map(|it| &it.about().name));
            Exit::Usage(anyhow!("there is no file or plugin `{}`; {hint}", excerpt(&name, 60)))
        })?
    };
    let loaded = async { compile(&home, &file, &read_file(&file)?).await }.await;
    Ok((loaded.with_context(|| format!("cannot load {}", file.display()))?, Some(file)))
}

async fn is_replaced(global: &Global, name: &str) -> bool {
    operators(global).await.is_ok_and(|(_, config, _)| config.plugins.get(name).is_some_and(|choice| choice.replace))
}

/// The operator's home, configuration and plugin folder.
async fn operators(global: &Global) -> Result<(Home, Config, PathBuf), Exit> {
    let setup = global.setup().await?;
    Ok((setup.home.clone(), setup.load().map_err(Exit::Usage)?, setup.plugin_folder()))
}

async fn compile(home: &Home, name: &Path, bytes: &[u8]) -> anyhow::Result<Probed> {
    let _progress =
        output::progress(format!("Compiling {} ({})", name.display(), indicatif::HumanBytes(bytes.len() as u64)));
    Catalog::probe(&home.cache, bytes).await
}

fn report(global: &Global, json: serde_json::Value, lines: &[String]) -> Result<(), Exit> {
    if global.json {
        return Ok(output::json(&json)?);
    }
    lines.iter().for_each(|line| output::line(line));
    Ok(())
}
