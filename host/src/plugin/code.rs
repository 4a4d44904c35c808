//! A plugin's compiled code. That of a bundled plugin is made when it is first needed, so that a server starts at once.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::engine::{Engine, Linked};

pub struct Code<T> {
    compiled: Arc<OnceLock<Result<T, String>>>,
    /// The cache, and the component to compile.
    source: Option<(PathBuf, &'static [u8])>,
}

impl<T: TryFrom<Linked, Error = anyhow::Error> + Send + Sync + 'static> Code<T> {
    pub fn compiled(code: T) -> Self {
        Self { compiled: Arc::new(Ok(code).into()), source: None }
    }

    pub fn deferred(cache: &Path, bytes: &'static [u8]) -> Self {
        Self { compiled: Arc::default(), source: Some((cache.into(), bytes)) }
    }

    /// The work goes on if this is dropped, and is done once for all who wait.
    pub async fn get(&self) -> Result<&T, String> {
        if let (None, Some((cache, bytes))) = (self.compiled.get(), &self.source) {
            let (compiled, cache, bytes) = (self.compiled.clone(), cache.clone(), *bytes);
            let compile = move || Engine::shared(&cache)?.link(bytes)?.0.try_into();
            let keep = move || _ = compiled.get_or_init(|| compile().map_err(|error| format!("{error:#}")));
            let _ = tokio::task::spawn_blocking(keep).await;
        }
        let compiled = self.compiled.get().ok_or("its compiler broke off")?;
        compiled.as_ref().map_err(|why| format!("it cannot be loaded: {why}"))
    }
}
