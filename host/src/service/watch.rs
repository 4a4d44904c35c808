//! Noticing that the configuration or the plugin folder has changed, for the price of a few `stat` calls.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use sha2::{Digest, Sha256};

use crate::config::Source;
use crate::plugin::{Catalog, files_in, read_file};

/// Longer than the coarsest timestamps, which are FAT's. A second write within one tick leaves a stamp as it was.
const TICK: Duration = Duration::from_millis(2100);

/// What the files hold. For one that cannot be read, it is the reason.
#[derive(PartialEq)]
pub struct Contents {
    configuration: String,
    included: BTreeMap<PathBuf, String>,
    has_folder: bool,
    plugins: BTreeMap<PathBuf, String>,
}

impl Contents {
    /// As they were when these were loaded.
    pub fn of(source: &Source, folder: &Path, catalog: &Catalog) -> Self {
        let included = source.included_texts().map(|(path, text)| (path.into(), text.into())).collect();
        Self {
            configuration: source.text().into(),
            included,
            has_folder: folder.is_dir(),
            plugins: catalog.files.clone(),
        }
    }

    pub fn read(configuration: &Path, folder: &Path) -> Self {
        let source = match configuration.try_exists() {
            Ok(false) => Ok(Source::default()),
            _ => Source::read(configuration),
        };
        let text = |source: anyhow::Result<Source>| source.map_or_else(|why| why.to_string(), |it| it.text().into());
        let named = source.iter().flat_map(Source::named_files);
        let included = named.map(|file| (file.clone(), text(Source::read(&file)))).collect();
        let hash =
            |file: &Path| read_file(file).map_or_else(|why| why.to_string(), |it| hex::encode(Sha256::digest(it)));
        let plugins = match files_in(folder) {
            Ok(files) => files.into_iter().map(|file| (file.clone(), hash(&file))).collect(),
            Err(why) => [(folder.into(), why.to_string())].into(),
        };
        Self { configuration: text(source), included, has_folder: folder.is_dir(), plugins }
    }
}

#[derive(PartialEq)]
struct Stamp {
    bytes: u64,
    modified: Option<SystemTime>,
    /// A copy can keep the time of its source, but not these.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        let metadata = path.metadata().ok()?;
        Some(Self {
            bytes: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

pub struct Watch {
    configuration: PathBuf,
    folder: PathBuf,
    /// The contents that were last put in force or found at fault.
    handled: Option<Contents>,
    stamps: Vec<(Option<Stamp>, PathBuf)>,
    stamped: Instant,
    /// True once `handled` has been read again a whole tick after `stamps` were first seen.
    trusted: bool,
}

impl Watch {
    pub fn new(configuration: PathBuf, folder: PathBuf, handled: Contents) -> Self {
        Self {
            configuration,
            folder,
            handled: Some(handled),
            stamps: Vec::new(),
            stamped: Instant::now(),
            trusted: false,
        }
    }

    /// False if the files are surely as they were last handled.
    pub fn may_have_news(&mut self) -> bool {
        let files = files_in(&self.folder)
            .unwrap_or_default()
            .into_iter()
            .chain(self.handled.iter().flat_map(|it| it.included.keys().cloned()));
        let paths = [self.configuration.clone(), self.folder.clone()].into_iter().chain(files);
        let stamps: Vec<_> = paths.map(|path| (Stamp::of(&path), path)).collect();
        if stamps != self.stamps {
            self.stamps = stamps;
            self.stamped = Instant::now();
            self.trusted = false;
        }
        !self.trusted
    }

    /// The contents, if they are not those last handled.
    pub async fn news(&mut self) -> Option<Contents> {
        if !self.may_have_news() {
            return None;
        }
        let is_past_tick = self.stamped.elapsed() > TICK;
        let news = Some(self.read().await).filter(|contents| Some(contents) != self.handled.as_ref());
        self.trusted = is_past_tick && news.is_none();
        news
    }

    pub async fn read(&self) -> Contents {
        let configuration = self.configuration.clone();
        let folder = self.folder.clone();
        let read = tokio::task::spawn_blocking(move || Contents::read(&configuration, &folder));
        read.await.unwrap_or_else(|_| Contents::read(&self.configuration, &self.folder))
    }

    pub fn mark_handled(&mut self, contents: Contents) {
        self.handled = Some(contents);
    }

    /// Makes news of whatever the files hold next.
    pub fn forget(&mut self) {
        self.handled = None;
    }
}
