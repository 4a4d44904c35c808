//! Making a project's component, with plain cargo or componentize-py.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

use crate::config::Source;
use crate::plugin::read_file;

/// Its linker makes a component.
const COMPONENT_TARGET: &str = "wasm32-wasip2";
const MODULE_TARGET: &str = "wasm32-unknown-unknown";
const GET_RUST: &str = "install Rust from https://rustup.rs";

/// Builds the project into a file in its folder that has the folder's name.
pub fn build(project: &Path) -> anyhow::Result<PathBuf> {
    let folder = project.canonicalize().with_context(|| format!("cannot open {}", project.display()))?;
    let component = if project.join("Cargo.toml").is_file() {
        rust(project)?
    } else if project.join("pyproject.toml").is_file() {
        python(project)?
    } else {
        bail!("{} has no Cargo.toml or pyproject.toml; `labgate plugin new NAME` starts a project", folder.display())
    };
    let file = project.join(folder.file_name().unwrap_or("plugin".as_ref())).with_added_extension("wasm");
    super::install::put(&file, &component)?;
    Ok(file)
}

/// A line of cargo's JSON output.
#[derive(Deserialize)]
struct Artifact {
    filenames: Vec<PathBuf>,
}

fn rust(project: &Path) -> anyhow::Result<Vec<u8>> {
    let target = installed_target(project)?;
    let mut cargo = tool("CARGO", "cargo", project);
    cargo.args(["build", "--release", "--lib", "--message-format=json-render-diagnostics", "--target", target]);
    let messages = run(&mut cargo, GET_RUST)?;
    let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    // The project's own comes after those of its dependencies.
    let file = artifacts.flat_map(|it| it.filenames).rfind(|file| file.extension().is_some_and(|it| it == "wasm"));
    let file = file.context("cargo made no .wasm file; put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")?;
    let bytes = read_file(&file).with_context(|| format!("cannot read {}", file.display()))?;
    if target == COMPONENT_TARGET {
        return Ok(bytes);
    }
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(&bytes);
    encoder.and_then(|mut it| it.encode()).with_context(|| format!("cannot make a component of {}", file.display()))
}

fn installed_target(project: &Path) -> anyhow::Result<&'static str> {
    for target in [COMPONENT_TARGET, MODULE_TARGET] {
        let libraries =
            run(tool("RUSTC", "rustc", project).args(["--print=target-libdir", "--target", target]), GET_RUST)?;
        if Path::new(libraries.trim()).is_dir() {
            return Ok(target);
        }
    }
    bail!("this Rust has no WebAssembly target; run: rustup target add {COMPONENT_TARGET}")
}

fn python(project: &Path) -> anyhow::Result<Vec<u8>> {
    let settings = Source::read(&project.join("pyproject.toml"))?.json()?;
    let setting = |key: &str| {
        let value = settings["tool"]["labgate"][key].as_str();
        value.with_context(|| format!("pyproject.toml needs `{key} = \"...\"` under [tool.labgate]"))
    };
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("component.wasm");
    let mut command = Command::new("componentize-py");
    command.current_dir(project).args(["--wit-path=wit", &format!("--world={}", setting("world")?), "componentize"]);
    run(command.arg("--output").arg(&file).args(["--", setting("module")?]), "run: pip install componentize-py")?;
    read_file(&file).context("cannot take the component that componentize-py made")
}

/// The program that cargo's own variable names, or else the usual one. A project's folder may choose its toolchain.
fn tool(variable: &str, usual: &str, project: &Path) -> Command {
    let mut command = Command::new(std::env::var_os(variable).unwrap_or(usual.into()));
    command.current_dir(project);
    command
}

/// Its stdout. Its messages go straight to the author.
fn run(command: &mut Command, how_to_get_it: &str) -> anyhow::Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| anyhow::anyhow!("cannot start {name}: {error}; {how_to_get_it}"))?;
    ensure!(output.status.success(), "{name} failed ({})", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
