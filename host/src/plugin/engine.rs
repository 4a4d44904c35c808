//! Compiling and linking components.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Cache, CacheConfig, Config};

use super::bindings::{driver, rule};
use super::sandbox::Sandbox;

pub enum Linked {
    Rule(InstancePre<Sandbox>),
    Driver(InstancePre<Sandbox>),
}

pub struct Engine {
    engine: wasmtime::Engine,
    rules: Linker<Sandbox>,
    drivers: Linker<Sandbox>,
}

impl Engine {
    pub fn new(cache: &Path) -> anyhow::Result<Self> {
        let mut config = Config::new();
        config.consume_fuel(true).cranelift_nan_canonicalization(true).wasm_relaxed_simd(false);
        match private_cache(cache) {
            Ok(cache) => _ = config.cache(Some(cache)),
            // Reads and stops must work on a disk that is full or read-only.
            Err(error) => {
                tracing::warn!("plugins are compiled at every start, as {} is unusable: {error}", cache.display())
            }
        }
        let engine = wasmtime::Engine::new(&config)?;
        let mut rules = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut rules)?;
        let mut drivers = rules.clone();
        rule::Rule::add_to_linker::<_, HasSelf<_>>(&mut rules, |sandbox| sandbox)?;
        driver::Driver::add_to_linker::<_, HasSelf<_>>(&mut drivers, |sandbox| sandbox)?;
        Ok(Self { engine, rules, drivers })
    }

    /// Takes WebAssembly alone. Precompiled code would run outside the sandbox.
    pub fn link(&self, bytes: &[u8]) -> anyhow::Result<Linked> {
        match bytes {
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
                bail!("it is a core WebAssembly module, not a component; build it with `cargo component build`")
            }
            [0, b'a', b's', b'm', ..] => {}
            _ => bail!("it is not a WebAssembly component"),
        }
        let component = Component::from_binary(&self.engine, bytes)
            .map_err(|error| anyhow!("it is damaged or incomplete: {}", error.root_cause()))?;
        let component_type = component.component_type();
        let exports =
            |interface: &str| component_type.exports(&self.engine).any(|(name, _)| name.starts_with(interface));
        let link = |linker: &Linker<Sandbox>| {
            anyhow::Ok(linker.instantiate_pre(&component)?).context("it needs something that labgate does not offer")
        };
        match (exports("labgate:plugin/rule-guest@"), exports("labgate:plugin/driver-guest@")) {
            (true, false) => Ok(Linked::Rule(link(&self.rules)?)),
            (false, true) => Ok(Linked::Driver(link(&self.drivers)?)),
            _ => bail!("it must be built for exactly one of the worlds `rule` and `driver` of labgate:plugin@1"),
        }
    }
}

/// The cache holds native code, so nobody else may write to it.
fn private_cache(dir: &Path) -> anyhow::Result<Cache> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    // wasmtime deletes what it does not recognise, so it gets a folder of its own.
    let dir = dir.join("compiled");
    builder.recursive(true).create(&dir)?;
    let mut config = CacheConfig::new();
    config.with_directory(dir);
    Ok(Cache::new(config)?)
}
