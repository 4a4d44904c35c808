//! Compiling and linking components, and saying in plain words why one cannot be.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, anyhow, bail, ensure};
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Config, Strategy};

use super::bindings::{driver, rule, watches};
use super::cache::Cache;
use super::sandbox::Sandbox;
use labgate_model::text::excerpt;

pub const MAX_PLUGIN_BYTES: u64 = 64 << 20;
const PACKAGE: &str = "labgate:plugin";

pub enum Linked {
    Rule(InstancePre<Sandbox>),
    Driver(InstancePre<Sandbox>),
}

pub struct Engine {
    engine: wasmtime::Engine,
    cache: Option<Cache>,
    rules: Linker<Sandbox>,
    drivers: Linker<Sandbox>,
}

impl Engine {
    /// The process has one engine, so that nothing compiled by one can reach the store of another.
    pub fn shared(cache: &Path) -> anyhow::Result<&'static Self> {
        static ENGINE: OnceLock<anyhow::Result<Engine>> = OnceLock::new();
        ENGINE.get_or_init(|| Self::new(cache)).as_ref().map_err(|error| anyhow!("cannot run plugins: {error:#}"))
    }

    fn new(cache: &Path) -> anyhow::Result<Self> {
        let mut config = Config::new();
        config.strategy(Strategy::Cranelift).consume_fuel(true).cranelift_nan_canonicalization(true);
        config.wasm_relaxed_simd(false).wasm_memory64(false);
        // Reads and stops must work on a disk that is full or read-only.
        let unusable = |error: &_| {
            tracing::warn!("plugins are compiled at every start, as {} is unusable: {error}", cache.display())
        };
        let cache = Cache::open(cache).inspect_err(unusable).ok();
        let engine = wasmtime::Engine::new(&config)?;
        let mut rules = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut rules)?;
        let mut drivers = rules.clone();
        rule::Rule::add_to_linker::<_, HasSelf<_>>(&mut rules, |sandbox| sandbox)?;
        watches::add_to_linker::<_, HasSelf<_>>(&mut rules, |sandbox| sandbox)?;
        driver::Driver::add_to_linker::<_, HasSelf<_>>(&mut drivers, |sandbox| sandbox)?;
        Ok(Self { engine, cache, rules, drivers })
    }

    /// Gives the names of its imports too.
    pub fn link(&self, bytes: &[u8]) -> anyhow::Result<(Linked, Vec<String>)> {
        check_form(bytes)?;
        let component = match &self.cache {
            Some(cache) => cache.component(&self.engine, bytes),
            None => Component::from_binary(&self.engine, bytes),
        };
        let component = component.map_err(|error| {
            anyhow!("it is damaged or incomplete: {}", excerpt(&error.root_cause().to_string(), 300))
        })?;
        let component_type = component.component_type();
        let imports: Vec<String> = component_type.imports(&self.engine).map(|(name, _)| name.into()).collect();
        let exports: Vec<&str> = component_type.exports(&self.engine).map(|(name, _)| name).collect();
        let built_for =
            |interface: &str| exports.iter().find_map(|name| name.strip_prefix(&format!("{PACKAGE}/{interface}@")[..]));
        let (version, linker, linked): (_, _, fn(_) -> _) = match (built_for("rule-guest"), built_for("driver-guest")) {
            (Some(version), None) => (version, &self.rules, Linked::Rule),
            (None, Some(version)) => (version, &self.drivers, Linked::Driver),
            _ => bail!("it must be built for exactly one of the worlds `rule` and `driver` of {PACKAGE}@1"),
        };
        let (theirs, ours) = (numbers(version), numbers(wit_version()));
        let mismatch = || {
            let (age, remedy) = if theirs > ours { ("a newer", "update labgate or ") } else { ("an older", "") };
            let (theirs, ours) = (excerpt(version, 40), wit_version());
            format!(
                "it was built for {age} WIT, {PACKAGE}@{theirs}, and this labgate has {PACKAGE}@{ours}; \
                 {remedy}rebuild the plugin for that"
            )
        };
        ensure!(theirs.first() == ours.first(), mismatch());
        match linker.instantiate_pre(&component).map_err(|error| missing_import(&error)) {
            Ok(component) => Ok((linked(component), imports)),
            Err(missing) if theirs > ours => Err(missing).context(mismatch()),
            Err(missing) => Err(missing),
        }
    }
}

pub fn check_size(bytes: u64) -> anyhow::Result<()> {
    ensure!(bytes <= MAX_PLUGIN_BYTES, "it is larger than the limit of {} MiB", MAX_PLUGIN_BYTES >> 20);
    Ok(())
}

fn check_form(bytes: &[u8]) -> anyhow::Result<()> {
    check_size(bytes.len() as u64)?;
    match bytes {
        [] => bail!("it is empty, not a WebAssembly component"),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            bail!("it is a core WebAssembly module, not a component; build it with `cargo component build`")
        }
        [0, b'a', b's', b'm', ..] => Ok(()),
        // wasmtime writes ELF on every system.
        [0x7f, b'E', b'L', b'F', ..] => {
            bail!("it is precompiled code, which would run outside the sandbox; use the .wasm file that it came from")
        }
        _ => bail!("it is not a WebAssembly component"),
    }
}

/// wasmtime quotes the interface and then the function, each in one link of its chain of causes.
fn missing_import(error: &wasmtime::Error) -> anyhow::Error {
    let quoted = |cause: String| Some(format!("`{}`", excerpt(cause.split('`').nth(1)?, 100)));
    let mut names: Vec<String> = error.chain().filter_map(|cause| quoted(cause.to_string())).take(2).collect();
    names.reverse();
    anyhow!("it imports {}, which labgate does not offer to this kind of plugin", names.join(" from "))
}

fn wit_version() -> &'static str {
    let declared = include_str!("../../../wit/worlds.wit").lines().find_map(|line| line.strip_prefix("package "));
    declared.and_then(|name| name.split(['@', ';']).nth(1)).expect("the WIT package has a version")
}

fn numbers(version: &str) -> Vec<u64> {
    version.split(['.', '-', '+']).map_while(|number| number.parse().ok()).collect()
}
