//! From text to an address.

use url::Url;

use super::form::{Address, FORMS, Host, NO_GPIB, NO_HISLIP};
use super::local::{SerialLine, UsbDevice};
use super::visa;

impl Address {
    /// An error never quotes the text, which may hold a password.
    pub fn parse(text: &str, default_port: Option<u16>) -> Result<Self, String> {
        let text = text.trim();
        let Some((scheme, rest)) = text.split_once("://") else { return visa::parse(text) };
        match &scheme.to_ascii_lowercase()[..] {
            "serial" => SerialLine::parse(rest).map(Self::Serial),
            "usbtmc" => UsbDevice::parse(rest).map(Self::Usbtmc),
            "hislip" => Err(NO_HISLIP.into()),
            "gpib" => Err(NO_GPIB.into()),
            _ => Self::url(text, default_port),
        }
    }

    fn url(text: &str, default_port: Option<u16>) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|error| format!("the address is not a URL ({error}); {FORMS}"))?;
        // A password with `/` or `#` in it is parsed as part of the path.
        if text.contains('@') {
            return Err("an address must not hold a user name or a password; give them separately".into());
        }
        let host = Host::parse(url.host_str().unwrap_or_default())?;
        let port = url.port().or(default_port).ok_or_else(|| format!("the address has no port; {FORMS}"));
        match url.scheme() {
            "tcp" => Ok(Self::Tcp { host, port: port? }),
            "vxi11" => Self::vxi11(host, url.port(), url.path().trim_matches('/')),
            "opc.tcp" => Ok(Self::Opcua { host, port: port?, path: url.path().into() }),
            scheme => Err(format!("labgate has no transport `{scheme}`; {FORMS}")),
        }
    }
}
