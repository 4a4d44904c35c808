//! A stop that a client asks of the service. It comes on a connection of its own, and so behind no call.

use std::sync::Arc;
use std::time::Duration;

use super::clients::ClientVariables;
use super::peer::Peer;
use super::protocol::{Covered, Notice, Request, StopOrder};
use super::shared::Service;
use crate::config::Provenance;
use crate::instruments::Instrument;
use crate::records::RecordWriter;
use crate::safety::{Reach, Targets, Wiring, emergency_stop};

/// Well within the silence after which a client stops the instruments by itself.
const SIGN_OF_LIFE: Duration = Duration::from_millis(400);

pub async fn run(service: &Arc<Service>, peer: &mut Peer<Request, Notice>, order: StopOrder) {
    let targets = targets(service, &order).await;
    if targets.is_empty() && order.alias.is_some() {
        return peer.send(Notice::Stopped(None));
    }
    let places = targets.instruments.iter().flat_map(|it| [it.config.address.clone(), it.endpoint.to_string()]);
    let aliases = targets.instruments.iter().map(|it| &it.alias).chain(targets.unusable.iter().map(|it| &it.0));
    let covered = Covered { places: places.collect(), aliases: aliases.cloned().collect() };
    let outbox = peer.outbox.clone();
    let variables = ClientVariables::new(outbox.clone());
    let keyring = service.clients.keyring(Some(variables.clone()));
    let operator = service.reloader.view().bench.config.operator.clone();
    let writer = RecordWriter::new(&service.lab.records, &order.initiator, operator);
    let telling = async {
        loop {
            outbox.send(Notice::Stopping(covered.clone()));
            tokio::time::sleep(SIGN_OF_LIFE).await;
        }
    };
    let listening = async {
        while let Some(Request::Variable { name, value }) = peer.next().await {
            variables.learn(name, value);
        }
        std::future::pending().await
    };
    let stopped = tokio::select! {
        biased;
        stopped = emergency_stop(&service.lab.latch, &writer, &keyring, targets) => stopped,
        never = telling => never,
        never = listening => never,
    };
    outbox.send(Notice::Stopping(covered));
    outbox.send(Notice::Stopped(Some(stopped)));
}

async fn targets(service: &Service, order: &StopOrder) -> Targets {
    let bench = service.reloader.view().bench;
    let mut clients = service.clients.all();
    let alias = order.alias.as_deref();
    let reach = match alias {
        Some(_) => Reach::Named,
        None if order.is_latched => Reach::AllLatched,
        None => Reach::All,
    };
    let mut targets = Targets { reach, wiring: Wiring::of(&bench), ..Targets::default() };
    if let Some(alias) = alias {
        // Two agents may have given one alias to two servers. Each means its own, and the operator means both.
        let own = order.client.and_then(|id| service.clients.get(id));
        clients = own.map_or(clients, |own| vec![own]);
        let named = clients.iter().filter_map(|it| it.client.names.get(&it.view.current().bench, alias));
        let configured = bench.instruments.get(alias).filter(|it| it.config.provenance != Provenance::Environment);
        configured.cloned().into_iter().chain(named).for_each(|instrument| _ = targets.push(instrument));
    } else {
        let named = clients
            .iter()
            .flat_map(|it| [it.client.names.instruments(&it.view.current().bench), it.client.names.former()].concat());
        let is_current = |it: &Arc<Instrument>| it.config.provenance != Provenance::File;
        let all = bench.instruments.values().cloned().chain(named.filter(is_current));
        all.for_each(|instrument| _ = targets.push(instrument));
    }
    // These work whatever has become of their drivers' files.
    for instrument in service.lab.changed().into_iter().filter(|it| alias.is_none_or(|alias| alias == it.alias)) {
        if bench.pool.known.changed_file(&instrument.endpoint).exists() && targets.push(instrument.clone()) {
            targets.remembered.push(instrument.endpoint.clone());
        }
    }
    targets.add_unconfigured(&bench, alias).await;
    targets
}
