//! `safe_on_disconnect`: making safe what an MCP client has changed, and the operator does not want left alone.

use std::time::Duration;

use tokio::time::timeout;

use super::clients::Attached;
use super::protocol::Way;
use super::shared::Service;
use crate::safety::{Shutdown, Wiring};

pub async fn make_safe(service: &Service, attached: &Attached) {
    let client = &attached.client;
    let bench = service.reloader.view().bench;
    let wanted = bench.instruments.values().filter(|it| it.config.safe_on_disconnect && attached.way == Way::Mcp);
    let mut wanted: Vec<_> = wanted.cloned().collect();
    // A change that is under way counts too, and a cancelled call ends within moments unless it has begun to send.
    if wanted.iter().any(|it| !client.changed.borrow().contains(&it.endpoint)) {
        let _ = timeout(Duration::from_secs(2), client.work.wait()).await;
    }
    wanted.retain(|instrument| client.changed.borrow().contains(&instrument.endpoint));
    let writer = client.writer(&bench, "labgate");
    let keyring = service.clients.keyring(None);
    Shutdown::new(&writer, &keyring, "client_disconnected", Wiring::of(&bench)).of_instruments(&wanted).await;
}
