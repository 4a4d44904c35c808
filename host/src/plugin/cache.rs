//! The compile cache. It holds native code that is run unchecked, so nobody else may be able to write to it.

use std::path::Path;

use wasmtime::{Cache, CacheConfig};

pub fn open(parent: &Path) -> anyhow::Result<Cache> {
    // wasmtime deletes what it does not recognise, so it gets a folder of its own.
    let dir = parent.join("compiled");
    create_private(parent, &dir)?;
    let mut config = CacheConfig::new();
    config.with_directory(dir);
    Ok(Cache::new(config)?)
}

#[cfg(unix)]
fn create_private(parent: &Path, dir: &Path) -> anyhow::Result<()> {
    use std::fs::{DirBuilder, File, Permissions};
    use std::os::fd::OwnedFd;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};

    const STICKY: u32 = 0o1000;
    DirBuilder::new().mode(0o700).recursive(true).create(dir)?;
    // A new pipe belongs to this process's user, whom the standard library has no call to name.
    let user = File::from(OwnedFd::from(std::io::pipe()?.0)).metadata()?.uid();
    let (around, own) = (parent.metadata()?, dir.metadata()?);
    let can_be_swapped = ![0, user].contains(&around.uid()) || around.mode() & (STICKY | 0o002) == 0o002;
    // Closing it now would not remove what somebody has already put there.
    anyhow::ensure!(
        own.uid() == user && own.mode() & 0o022 == 0 && !can_be_swapped,
        "other users can write to it; delete it, or set LABGATE_CACHE_DIR to a folder of your own"
    );
    if own.mode() & 0o077 != 0 {
        std::fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// The folder inherits its access list, which in a user's profile is private.
#[cfg(not(unix))]
fn create_private(_: &Path, dir: &Path) -> anyhow::Result<()> {
    Ok(std::fs::create_dir_all(dir)?)
}
