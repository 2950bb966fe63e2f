//! `HOST:PORT`, where the host is a name, an IPv4 address, or an IPv6 address in brackets.

use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU16;
use std::str::FromStr;
use std::{fmt, io};

const MAX_HOST_BYTES: usize = 253;

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn ports_up(&self, offset: u16) -> Option<Self> {
        Some(Self { host: self.host.clone(), port: self.port.checked_add(offset)? })
    }

    pub fn is_wildcard(&self) -> bool {
        self.host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())
    }

    /// Prefers IPv4, which every client tries.
    pub fn resolve(&self) -> io::Result<SocketAddr> {
        let found = self.to_string().to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        found.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = |why| format!("{text:?} is not HOST:PORT: {why}");
        let (host, port) = text.trim().rsplit_once(':').ok_or_else(|| invalid("it has no port"))?;
        let port: NonZeroU16 =
            port.parse().map_err(|_| invalid("the port is not from 1 to 65535"))?;
        let is_name = (1..=MAX_HOST_BYTES).contains(&host.len())
            && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        if !is_name && bracketed.is_none_or(|ip| ip.parse::<Ipv6Addr>().is_err()) {
            return Err(invalid(
                "the host is not a name, an IPv4 address or a bracketed IPv6 address",
            ));
        }
        Ok(Self { host: host.to_ascii_lowercase(), port: port.get() })
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
