//! Where labgate keeps its state.

use std::path::PathBuf;

use anyhow::Context;

use crate::artifacts::Folders;
use crate::compat;

/// The folders that labgate reads and writes. Nothing is created until it is needed.
#[derive(Debug, Clone)]
pub struct Home {
    pub root: PathBuf,
    pub witness: PathBuf,
    pub cache: PathBuf,
    pub artifacts: Folders,
}

impl Home {
    /// `LABGATE_HOME`, or the platform's data folder.
    pub fn from_env() -> anyhow::Result<Self> {
        let root = path_from_env("LABGATE_HOME")
            .or_else(|| Some(directories::ProjectDirs::from("", "", "labgate")?.data_dir().to_owned()))
            .context("this system has no data folder for the current user; set LABGATE_HOME")?;
        let witness = compat::WITNESS_DIR_VARIABLES.into_iter().find_map(path_from_env);
        let moved =
            compat::ARTIFACT_DIR_VARIABLES.into_iter().filter_map(|(kind, name)| Some((kind, path_from_env(name)?)));
        Ok(Self {
            witness: witness.unwrap_or_else(|| root.join("witness")),
            cache: path_from_env("LABGATE_CACHE_DIR").unwrap_or_else(|| root.join("cache")),
            artifacts: Folders { root: root.join("artifacts"), moved: moved.collect() },
            root,
        })
    }

    /// The home of `serve --demo`.
    pub fn demo(mut self) -> Self {
        self.move_to(self.root.join("demo"));
        self
    }

    /// This home and, if it has been used, that of `serve --demo`. The operator's controls work on both.
    pub fn with_demo(self) -> impl Iterator<Item = Self> {
        let demo = Some(self.clone().demo()).filter(|demo| demo.root.exists());
        [self].into_iter().chain(demo)
    }

    /// Keeps all but the compile cache in another folder, whatever the environment says.
    pub fn move_to(&mut self, root: PathBuf) {
        self.artifacts = Folders { root: root.join("artifacts"), moved: Default::default() };
        (self.witness, self.root) = (root.join("witness"), root);
    }
}

/// The absolute path in an environment variable, unless it is unset or empty.
pub fn path_from_env(name: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(name)?).ok()
}
