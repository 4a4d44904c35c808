//! The open links to one endpoint.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::link::{Credentials, OpenLink};

/// Servers allow few sessions.
const MAX_PARKED: usize = 4;

pub struct Connection {
    pub link: Box<dyn OpenLink>,
    pub id: u64,
    /// The [`unique`] number of the instrument whose configuration it was opened with.
    pub opened_for: u64,
    pub credentials: Credentials,
    /// Whether the driver has identified the instrument.
    pub identified: bool,
    /// The edition of the bench whose rules have been held against this device.
    pub validated: Option<u64>,
}

impl Connection {
    pub fn new(link: Box<dyn OpenLink>, opened_for: u64, credentials: Credentials) -> Self {
        Self { link, id: unique(), opened_for, credentials, identified: false, validated: None }
    }

    pub fn is_sound(&mut self) -> bool {
        self.identified && self.link.is_usable()
    }
}

pub fn unique() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    COUNT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Default)]
pub struct Connections {
    pub current: Option<Connection>,
    /// Those of other log-ins, where a protocol allows several. A server's locks and events belong to a session.
    parked: Vec<Connection>,
}

impl Connections {
    /// Makes a sound connection that `fits` the current one, or else leaves none current.
    pub async fn choose(&mut self, fits: impl Fn(&Connection) -> bool) {
        if let Some(mut other) = self.current.take_if(|current| !(fits(current) && current.is_sound())) {
            if other.link.is_exclusive() || !other.is_sound() {
                other.link.close().await;
            } else {
                self.parked.push(other);
            }
        }
        if self.current.is_none() {
            self.parked.retain_mut(Connection::is_sound);
            self.current = self.parked.extract_if(.., |parked| fits(parked)).next();
        }
        if self.parked.len() > MAX_PARKED {
            self.parked.remove(0).link.close().await;
        }
    }

    pub async fn close_if(&mut self, is_meant: impl Fn(&Connection) -> bool) {
        let mut meant: Vec<Connection> = self.parked.extract_if(.., |parked| is_meant(parked)).collect();
        meant.extend(self.current.take_if(|current| is_meant(current)));
        futures::future::join_all(meant.into_iter().map(|connection| connection.link.close())).await;
    }
}
