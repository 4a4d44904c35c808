//! Telling whether two addresses lead to one server, however they are spelt.

use std::net::{IpAddr, UdpSocket};
use std::time::Duration;

use crate::link::Address;

/// `wanted` is an agent's address. Its name is looked up only if the operator has allowed it.
pub async fn is_same(known: &Address, wanted: &Address, wanted_is_allowed: bool) -> bool {
    let (Some((_, known_port)), Some((host, port))) = (known.socket(), wanted.socket()) else { return false };
    if known.endpoint() == wanted.endpoint() {
        return true;
    } else if known_port != port {
        return false;
    }
    let wanted = if wanted_is_allowed { look_up(wanted).await } else { host.ip().into_iter().collect() };
    let known = look_up(known).await;
    // A server that listens on all interfaces answers at every address of its machine.
    let is_local = |ips: &[IpAddr]| ips.iter().any(|ip| ip.is_loopback() || UdpSocket::bind((*ip, 0)).is_ok());
    wanted.iter().any(|ip| known.contains(ip)) || (is_local(&wanted) && is_local(&known))
}

async fn look_up(address: &Address) -> Vec<IpAddr> {
    let Some((host, port)) = address.socket() else { return Vec::new() };
    if let Some(ip) = host.ip() {
        return vec![ip];
    }
    let found = tokio::time::timeout(Duration::from_secs(5), tokio::net::lookup_host((host.to_string(), port))).await;
    found.into_iter().flatten().flatten().map(|socket| socket.ip().to_canonical()).collect()
}
