//! The log. A service that was started on demand has no terminal, so its clients print what it has to say.

use std::io::{self, Write};
use std::sync::{LazyLock, Mutex};

use tokio::sync::broadcast;

/// With a receiver that has all that was said before the first client came.
type Channel = (broadcast::Sender<String>, Mutex<Option<broadcast::Receiver<String>>>);

static LINES: LazyLock<Channel> = LazyLock::new(|| {
    let (sender, first) = broadcast::channel(32);
    (sender, Mutex::new(Some(first)))
});

pub fn subscribe() -> broadcast::Receiver<String> {
    crate::lock(&LINES.1).take().unwrap_or_else(|| LINES.0.subscribe())
}

/// Takes one whole line at each write.
pub struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = io::stderr().write_all(line);
        let _ = LINES.0.send(String::from_utf8_lossy(line).into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
