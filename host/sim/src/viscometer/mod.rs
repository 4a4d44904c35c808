//! A rotational viscometer that speaks OPC UA LADS.
//!
//! Like real servers, it stores any setpoint, declares a `Start` that cannot be called, and leaves its controllers
//! running after `Stop`.

mod lads;
mod machine;
mod model;
mod order;
mod process;
mod records;
mod services;
mod tree;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::anyhow;
use async_trait::async_trait;
use opcua::server::authenticator::{AuthManager, DefaultAuthenticator, Password, UserToken};
use opcua::server::node_manager::ServerContext;
use opcua::server::{ANONYMOUS_USER_TOKEN_ID, ServerBuilder, ServerEndpoint, ServerUserToken};
use opcua::types::{Error, UserTokenPolicy};

use super::simulator::{Instrument, Simulator};
use super::site::Site;
use crate::lock;
use machine::Machine;
use services::Services;

const USER: &str = "operator";
const PASSWORD: &str = "sim-password";
const TICK: Duration = Duration::from_millis(100);

pub(super) fn start(Site { listener, serial, stop, .. }: Site) -> anyhow::Result<Simulator> {
    let address = listener.local_addr()?;
    let machine = Arc::new(Mutex::new(Machine::default()));
    let accounts = BTreeMap::from([(USER.to_owned(), ServerUserToken::user_pass(USER, PASSWORD))]);
    let log_in = LogIn { accounts: DefaultAuthenticator::new(accounts), machine: machine.clone() };
    // The library insists on making its certificate folders, though an endpoint without security never reads them.
    let pki = tempfile::tempdir()?;
    let served = machine.clone();
    let (server, handle) = ServerBuilder::new()
        .application_name("labgate simulated viscometer")
        .application_uri(model::APPLICATION_URI)
        .product_uri("urn:labgate")
        .host(address.ip().to_string())
        .port(address.port())
        .pki_dir(pki.path())
        .add_user_token(USER, ServerUserToken::user_pass(USER, PASSWORD))
        .add_endpoint("none", ServerEndpoint::new_none("/", &[ANONYMOUS_USER_TOKEN_ID.to_owned(), USER.to_owned()]))
        .discovery_urls(vec![format!("opc.tcp://{address}/")])
        .max_sessions(100)
        .with_authenticator(Arc::new(log_in))
        .with_node_manager(move |context: ServerContext| Services::new(context, served, serial))
        .token(stop.child_token())
        .build()
        .map_err(|error| anyhow!("cannot start the simulated viscometer: {error}"))?;
    let services = handle.node_managers().get_of_type::<Services>().expect("it was added above");
    tokio::spawn(server.run_with(listener));
    let ticking = services.clone();
    tokio::spawn(stop.run_until_cancelled_owned(async move {
        loop {
            tokio::time::sleep(TICK).await;
            ticking.operate(|_, _| ());
        }
    }));
    let instrument = Instrument {
        settings: None,
        alias: "viscometer".to_owned(),
        driver: "lads".to_owned(),
        model: model::MODEL.to_owned(),
        address: format!("opc.tcp://{address}"),
        description: "A simulated viscometer with a heated sample cup".to_owned(),
    };
    Ok(Simulator { instrument, controls: services })
}

/// The library's check of accounts, with a count of those who passed.
struct LogIn {
    accounts: DefaultAuthenticator,
    machine: Arc<Mutex<Machine>>,
}

#[async_trait]
impl AuthManager for LogIn {
    async fn authenticate_anonymous_token(&self, endpoint: &ServerEndpoint) -> Result<(), Error> {
        self.accounts.authenticate_anonymous_token(endpoint).await.inspect(|()| lock(&self.machine).journal.connected())
    }

    async fn authenticate_username_identity_token(
        &self,
        endpoint: &ServerEndpoint,
        user: &str,
        password: &Password,
    ) -> Result<UserToken, Error> {
        let token = self.accounts.authenticate_username_identity_token(endpoint, user, password).await;
        token.inspect(|_| lock(&self.machine).journal.connected())
    }

    fn user_token_policies(&self, endpoint: &ServerEndpoint) -> Vec<UserTokenPolicy> {
        self.accounts.user_token_policies(endpoint)
    }
}
