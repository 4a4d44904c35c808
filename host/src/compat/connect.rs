//! The `lads_*` tools that connect to a server and name it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::aliases::{self, Registered, Registry};
use crate::bench::{Call, Instrument, Reply, Session, Tool};
use crate::link::Address;
use crate::link::opcua::{Login, Pki};
use crate::plugin::manifest::ToolKind::Read;
use crate::schema::Nothing;
use labgate_model::Failure;

pub fn tools() -> Vec<Tool> {
    let connect_text = "Connect to an OPC UA LADS server and name it for this session. A configured instrument needs no \
                        connecting.";
    let register_text = "Name a LADS server for this and later sessions. A password is kept in memory only.";
    vec![
        Tool::host("lads_connect", Read, connect_text, connect).stateful(),
        Tool::host("lads_register_alias", Read, register_text, register).stateful(),
        Tool::host("lads_list_aliases", Read, "List the LADS servers that have an alias.", list),
        Tool::host("lads_connect_by_alias", Read, "Connect to a LADS server that has an alias.", connect_by_alias),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Server {
    /// The name that the other tools take.
    alias: String,
    /// Such as opc.tcp://localhost:4840.
    #[schemars(length(max = 500))]
    server_url: String,
    /// Leave out to log in anonymously.
    #[schemars(length(max = 200))]
    user: Option<String>,
    password: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Wait {
    /// How long to wait for the server.
    #[schemars(range(min = 0.05, max = 600))]
    wait_timeout_s: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
struct Connect {
    #[serde(flatten)]
    server: Server,
    #[serde(flatten)]
    wait: Wait,
    /// A user certificate to log in with, in labgate's pki folder.
    cert_path: Option<String>,
    /// Its private key, in the same folder.
    key_path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Register {
    #[serde(flatten)]
    server: Server,
    /// What the server is.
    #[schemars(length(max = 200))]
    description: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct ByAlias {
    /// As lads_list_aliases gives it.
    alias: String,
    #[serde(flatten)]
    wait: Wait,
}

impl Server {
    /// Binds the alias, and gives the log-in to use in place of the instrument's present one.
    async fn bind(&self, call: &Call) -> Result<(Arc<Instrument>, Option<Login>), Failure> {
        let user = self.user.clone().filter(|user| !user.is_empty());
        let password = self.password.clone().filter(|password| !password.is_empty());
        if user.is_none() && password.is_some() {
            return Err(Failure::new("`password` needs `user`"));
        }
        let instrument = aliases::bind(&call.bench, &self.alias, &self.server_url, user.clone()).await?;
        match (&instrument.config.user, &instrument.config.password_env, user) {
            (Some(own), _, Some(user)) if instrument.config.from_operator && *own != user => {
                Err(Failure::new(format!("the operator has set `{}` to log in as `{own}`", instrument.alias)))
            }
            (_, _, Some(_)) if instrument.config.user_certificate.is_some() => Err(operators_log_in(&instrument)),
            (_, Some(_), _) | (_, _, None) => Ok((instrument, None)),
            (_, None, Some(user)) => Ok((instrument, password.map(|password| Login::Password { user, password }))),
        }
    }
}

fn operators_log_in(instrument: &Instrument) -> Failure {
    Failure::new(format!("the operator has set how `{}` logs in; connect without a log-in", instrument.alias))
}

async fn connect(call: Arc<Call>, Connect { server, wait, cert_path, key_path }: Connect) -> Result<Reply, Failure> {
    let pki = Pki::in_home(&call.bench.home.root);
    let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    let certificate = match (given(&cert_path), given(&key_path), given(&server.user)) {
        (None, None, _) => None,
        (Some(certificate), Some(key), None) => {
            Some(pki.user(&pki.confine("cert_path", &certificate)?, &pki.confine("key_path", &key)?)?)
        }
        (_, _, None) => return Err(Failure::new("give both `cert_path` and `key_path`")),
        (_, _, Some(_)) => return Err(Failure::new("log in with `user` or with `cert_path`, not both")),
    };
    let before = call.bench.aliases.bound().remove(&server.alias);
    let connected = async {
        let (instrument, login) = server.bind(&call).await?;
        let config = &instrument.config;
        if certificate.is_some() && config.from_operator && (config.user.is_some() || config.user_certificate.is_some())
        {
            return Err(operators_log_in(&instrument));
        }
        open(&call, &server.alias, &instrument, certificate.or(login), wait).await
    };
    connected.await.inspect_err(|_| call.bench.aliases.set(&server.alias, before))
}

async fn connect_by_alias(call: Arc<Call>, ByAlias { alias, wait }: ByAlias) -> Result<Reply, Failure> {
    let instrument = call.bench.instrument(&alias).await?;
    if !matches!(instrument.address, Address::Opcua { .. }) {
        return Err(Failure::new(format!("`{alias}` is no OPC UA server")));
    }
    open(&call, &alias, &instrument, None, wait).await
}

/// Always makes a new session, so that success means that the server answers now.
async fn open(
    call: &Call,
    alias: &str,
    instrument: &Arc<Instrument>,
    login: Option<Login>,
    wait: Wait,
) -> Result<Reply, Failure> {
    let timeout = wait.wait_timeout_s.map_or(instrument.timeout(), Duration::from_secs_f64);
    let busy = || Failure::new("another call is using it; try again");
    let connected = async {
        let session = Session::lease(instrument, timeout, &call.interrupt).await?.ok_or_else(busy)?;
        session.disconnect().await;
        let before = login.map(|login| instrument.replace_login(Some(Arc::new(login))));
        call.unless_cancelled(session.connect(timeout))
            .await
            .inspect_err(|_| _ = before.map(|old| instrument.replace_login(old)))
    };
    connected.await.map_err(|failure| failure.about(alias))?;
    let identity = &instrument.profile().identity;
    Ok(named(alias, instrument)?.with("connected", true).with("identity", identity))
}

async fn register(call: Arc<Call>, Register { server, description }: Register) -> Result<Reply, Failure> {
    let before = call.bench.aliases.bound().remove(&server.alias);
    let registered = async {
        let (instrument, login) = server.bind(&call).await?;
        let (server_url, user) = (instrument.address.to_string(), server.user.clone().filter(|user| !user.is_empty()));
        Registry::of(&call.bench).insert(&server.alias, Registered { server_url, description, user })?;
        if login.is_some() {
            instrument.replace_login(login.map(Arc::new));
        }
        named(&server.alias, &instrument)
    };
    registered.await.inspect_err(|_| call.bench.aliases.set(&server.alias, before))
}

fn named(alias: &str, instrument: &Instrument) -> Result<Reply, Failure> {
    let reply = Reply::of(json!({"alias": alias, "server_url": instrument.address.to_string()}))?;
    Ok(if alias == instrument.alias { reply } else { reply.with("same_as", &instrument.alias) })
}

async fn list(call: Arc<Call>, _: Nothing) -> Result<Reply, Failure> {
    let mut all = BTreeMap::new();
    let mut add = |alias: &str, url: String, description: Option<&String>, source: &str| {
        let entry = json!({"alias": alias, "server_url": url, "description": description, "source": source});
        all.entry(alias.to_owned()).or_insert(entry);
    };
    for (alias, instrument) in &call.bench.instruments {
        if matches!(instrument.address, Address::Opcua { .. }) {
            add(alias, instrument.address.to_string(), instrument.config.description.as_ref(), "configured");
        }
    }
    let bound = call.bench.aliases.bound();
    for (alias, entry) in Registry::of(&call.bench).read()? {
        // lads_connect may have pointed the alias elsewhere for this session.
        let url = bound.get(&alias).map_or(entry.server_url, |instrument| instrument.address.to_string());
        add(&alias, url, entry.description.as_ref(), "registered");
    }
    for (alias, instrument) in bound {
        add(&alias, instrument.address.to_string(), None, "session");
    }
    Reply::of(json!({"aliases": all.into_values().collect::<Vec<_>>()}))
}
