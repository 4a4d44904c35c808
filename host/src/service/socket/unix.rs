//! A Unix socket in a folder that only its owner can enter.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::process::geteuid;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};

const NAME: &str = "service.sock";
/// macOS takes 103 bytes for a socket's path, and Linux 107.
const MAX_PATH_BYTES: usize = 100;
/// Not `TMPDIR`: MCP clients pass on few variables, and all clients must come to the same place.
const TMP: &str = "/tmp";

pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
    _lock: File,
}

impl Socket {
    /// None if another service has the home.
    pub fn claim(home: &Path) -> anyhow::Result<Option<Self>> {
        let _ = fs::create_dir_all(home);
        let [own, spare] = folders(home);
        // A lock on the folder itself needs no write. NFS gives none, and then a file must do.
        let lock = lock(File::open(home)).or_else(|_| lock_file_in(&own)).or_else(|_| lock_file_in(&spare));
        let Some(lock) = lock.with_context(|| format!("cannot lock {}", home.display()))? else { return Ok(None) };
        let bound = bind(&own).or_else(|first| bind(&spare).map_err(|second| format!("{first}; {second}")));
        let (listener, path) = bound.map_err(|why| anyhow::anyhow!("cannot make the service's socket: {why}"))?;
        Ok(Some(Self { listener, inode: path.metadata()?.ino(), path, _lock: lock }))
    }

    /// Passes over other users, whom a file system with no modes would let in.
    pub async fn accept(&mut self) -> io::Result<UnixStream> {
        loop {
            let (stream, _) = self.listener.accept().await?;
            if stream.peer_cred().is_ok_and(|peer| [geteuid().as_raw(), 0].contains(&peer.uid())) {
                return Ok(stream);
            }
        }
    }

    /// False once clients can no longer find it, as when the home has been moved or deleted.
    pub fn is_in_place(&self) -> bool {
        self.path.metadata().is_ok_and(|metadata| metadata.ino() == self.inode)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.is_in_place() {
            let _ = fs::remove_file(&self.path);
            let _ = self.path.parent().map(fs::remove_dir);
        }
    }
}

/// Gives the service's process id too. A socket that another user has put in its way is not used.
pub async fn connect(home: &Path) -> io::Result<(UnixStream, Option<u32>)> {
    let attempt = async |folder: &Path| {
        folder.join(NAME).symlink_metadata()?;
        let (path, _link) = short_path(folder)?;
        let stream = UnixStream::connect(path).await?;
        let peer = stream.peer_cred()?;
        let is_owner = || home.metadata().is_ok_and(|home| home.uid() == peer.uid());
        match peer.uid() == geteuid().as_raw() || (geteuid().is_root() && is_owner()) {
            true => Ok((stream, peer.pid().and_then(|pid| pid.try_into().ok()))),
            false => Err(io::Error::from(io::ErrorKind::PermissionDenied)),
        }
    };
    let [own, spare] = folders(home);
    match attempt(&own).await {
        Err(error) => attempt(&spare).await.map_err(|_| error),
        connected => connected,
    }
}

/// The second is for a home that is read-only or full, or that cannot hold a socket.
fn folders(home: &Path) -> [PathBuf; 2] {
    let real = home.canonicalize().unwrap_or_else(|_| home.into());
    let name = format!("labgate-{}-{}", geteuid().as_raw(), crate::short_hash(&real.to_string_lossy()));
    [home.join("run"), Path::new(TMP).join(name)]
}

fn make_private(folder: &Path) -> io::Result<()> {
    let made = DirBuilder::new().mode(0o700).create(folder);
    let metadata = folder.symlink_metadata().or_else(|error| made.and(Err(error)))?;
    if !metadata.is_dir() || metadata.uid() != geteuid().as_raw() {
        return Err(io::Error::other("it is not a folder of this user's"));
    }
    if metadata.mode() & 0o077 == 0 { Ok(()) } else { fs::set_permissions(folder, Permissions::from_mode(0o700)) }
}

fn lock(file: io::Result<File>) -> io::Result<Option<File>> {
    let file = file?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn lock_file_in(folder: &Path) -> io::Result<Option<File>> {
    make_private(folder)?;
    lock(File::options().create(true).append(true).open(folder.join("service.lock")))
}

fn bind(folder: &Path) -> Result<(UnixListener, PathBuf), String> {
    let bound = make_private(folder).and_then(|()| {
        let _ = fs::remove_file(folder.join(NAME));
        let (path, _link) = short_path(folder)?;
        UnixListener::bind(path)
    });
    Ok((bound.map_err(|error| format!("{}: {error}", folder.display()))?, folder.join(NAME)))
}

/// The socket's path or, if that is too long, one through a link that lasts as long as the folder is kept.
fn short_path(folder: &Path) -> io::Result<(PathBuf, Option<TempDir>)> {
    let path = folder.join(NAME);
    if path.as_os_str().len() <= MAX_PATH_BYTES {
        return Ok((path, None));
    }
    let holder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(TMP)?;
    let link = holder.path().join("run");
    std::os::unix::fs::symlink(folder, &link)?;
    Ok((link.join(NAME), Some(holder)))
}
