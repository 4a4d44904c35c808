//! Where an instrument is: a URL or a VISA resource string, in any letter case.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use url::Url;

const FORMS: &str = "write tcp://HOST:PORT, TCPIP::HOST::PORT::SOCKET or opc.tcp://HOST:PORT";

#[derive(Debug, Clone, PartialEq)]
pub enum Address {
    Tcp { host: Host, port: u16 },
    Opcua { host: Host, port: u16, path: String },
}

/// A host name in lower case, or an IP address in its usual spelling.
#[derive(Debug, Clone, PartialEq)]
pub struct Host(url::Host);

impl Host {
    fn parse(text: &str) -> Result<Self, String> {
        url::Host::parse(text).map(Self).map_err(|_| format!("the host is not a name or an IP address; {FORMS}"))
    }

    /// The address, if no name server is needed to know it.
    pub fn ip(&self) -> Option<IpAddr> {
        match &self.0 {
            url::Host::Domain(name) => {
                (name.trim_end_matches('.') == "localhost").then_some(Ipv4Addr::LOCALHOST.into())
            }
            url::Host::Ipv4(ip) => Some((*ip).into()),
            url::Host::Ipv6(ip) => Some(ip.to_canonical()),
        }
    }

    /// One spelling for the names of one host.
    fn key(&self) -> String {
        match self.ip() {
            Some(ip) if ip.is_unspecified() || (ip.is_ipv6() && ip.is_loopback()) => Ipv4Addr::LOCALHOST.to_string(),
            Some(ip) => ip.to_string(),
            None => self.to_string().trim_end_matches('.').to_owned(),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Address {
    /// An error never quotes the text, which may hold a password.
    pub fn parse(text: &str, default_port: Option<u16>) -> Result<Self, String> {
        let text = text.trim();
        if text.contains("://") { Self::url(text, default_port) } else { Self::visa(text) }
    }

    fn url(text: &str, default_port: Option<u16>) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|error| format!("the address is not a URL ({error}); {FORMS}"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("an address must not hold a user name or a password; give them separately".into());
        }
        let host = Host::parse(url.host_str().unwrap_or_default())?;
        let port = url.port().or(default_port).ok_or_else(|| format!("the address has no port; {FORMS}"))?;
        match url.scheme() {
            "tcp" => Ok(Self::Tcp { host, port }),
            "opc.tcp" => Ok(Self::Opcua { host, port, path: url.path().into() }),
            scheme => Err(format!("labgate has no transport `{scheme}`; {FORMS}")),
        }
    }

    fn visa(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let socket = lower.strip_prefix("tcpip").and_then(|rest| rest.strip_suffix("::socket"));
        let parts = socket.and_then(|rest| rest.split_once("::")?.1.rsplit_once("::"));
        let (host, port) = parts.ok_or_else(|| format!("the address is in no form that labgate knows; {FORMS}"))?;
        Ok(Self::Tcp { host: Host::parse(host)?, port: port.parse().map_err(|_| "the port is not a number")? })
    }

    /// The host and port, for an address on the network.
    pub fn socket(&self) -> Option<(&Host, u16)> {
        match self {
            Self::Tcp { host, port } | Self::Opcua { host, port, .. } => Some((host, *port)),
        }
    }

    /// The same for all spellings of one endpoint that can be told to be one without a name server.
    pub fn key(&self) -> String {
        match self.socket() {
            Some((host, port)) => format!("{}:{port}", host.key()),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } => write!(f, "tcp://{host}:{port}"),
            Self::Opcua { host, port, path } => write!(f, "opc.tcp://{host}:{port}{path}"),
        }
    }
}
