//! Which service a command is for.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::config::{Setup, environment};
use crate::home::{self, Home};
use crate::service::protocol::Files;

#[derive(Clone)]
pub struct Site {
    /// The operator's, inside which the demo has a home of its own.
    pub base: Home,
    pub is_demo: bool,
    /// `--config`
    pub config: Option<PathBuf>,
    /// `--plugins`
    pub plugins: Option<PathBuf>,
}

impl Site {
    pub fn home(&self) -> Home {
        if self.is_demo { self.base.demo() } else { self.base.clone() }
    }

    /// Without the demo's simulators.
    pub fn setup(&self) -> Setup {
        let scope = environment::scope_host().filter(|_| !self.is_demo);
        Setup { home: self.home(), config: self.config.clone(), plugins: self.plugins.clone(), scope, simulators: None }
    }

    pub fn files(&self) -> Files {
        let whole = |path: &Option<PathBuf>| path.as_deref().map(|path| whole(path).into());
        let ledger = home::named_ledger().filter(|_| !self.is_demo);
        Files { config: whole(&self.config), plugins: whole(&self.plugins), ledger: whole(&ledger) }
    }

    /// With the files that a service has in force in place of those that it does not name.
    pub fn joining(self, files: Files) -> Self {
        let config = self.config.or(files.config.map(Into::into));
        Self { config, plugins: self.plugins.or(files.plugins.map(Into::into)), ..self }
    }

    pub(super) fn moved_artifacts(&self) -> BTreeMap<String, OsString> {
        self.home().artifacts.moved.into_iter().map(|(kind, folder)| (kind, folder.into())).collect()
    }
}

fn whole(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}
