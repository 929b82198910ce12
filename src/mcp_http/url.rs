//! The URL of an MCP server, and the token that goes with it.

use std::{ffi::OsString, fmt, net::IpAddr};

use color_eyre::eyre::{Result, bail, eyre};
use hyper::{Uri, header::HeaderValue};

use crate::{home::MCP_TOKEN_VARIABLE, socket};

#[derive(Clone)]
pub struct ServerUrl {
    pub(super) uri: Uri,
    pub(super) authorization: Option<HeaderValue>,
}

/// `Some` if the command after `--` is an `http://` or `https://` URL.
pub fn server_url(command: &[OsString]) -> Option<Result<ServerUrl>> {
    let (first, rest) = command.split_first()?;
    let text = first.to_string_lossy();
    let (scheme, _) = text.trim().split_once("://")?;
    if !["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
        return None;
    }
    let token = std::env::var_os(MCP_TOKEN_VARIABLE).unwrap_or_default();
    Some(match rest {
        [] => ServerUrl::new(text.trim(), token.to_string_lossy().trim()),
        _ => Err(eyre!("a server's URL takes no arguments: give only the URL after `--`")),
    })
}

impl ServerUrl {
    pub(super) fn new(text: &str, token: &str) -> Result<Self> {
        let invalid = |cause: &dyn fmt::Display| {
            eyre!("the server's URL is not valid ({cause}): write it as http://HOST:PORT/mcp")
        };
        let uri: Uri = text.parse().map_err(|error| invalid(&error))?;
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        if authority.contains('@') {
            bail!("a URL carries no credentials: put the token in {MCP_TOKEN_VARIABLE}");
        }
        let host = uri.host().unwrap_or_default();
        if host.is_empty() || (authority != host && uri.port_u16().is_none()) {
            return Err(invalid(&"bad host or port"));
        }
        let mut url = Self { uri, authorization: None };
        if !token.is_empty() {
            if !socket::is_tls(&url.uri) && !is_loopback(url.host()) {
                bail!(
                    "{MCP_TOKEN_VARIABLE} would cross the network unencrypted: use https://, or a \
                     tunnel to a loopback port"
                );
            }
            let mut value = HeaderValue::try_from(format!("Bearer {token}"))
                .map_err(|_| eyre!("{MCP_TOKEN_VARIABLE} must be one line of printable text"))?;
            value.set_sensitive(true);
            url.authorization = Some(value);
        }
        Ok(url)
    }

    pub fn host(&self) -> &str {
        socket::bare_host(&self.uri)
    }

    pub(super) fn authority(&self) -> &str {
        self.uri.authority().map_or("", |authority| authority.as_str())
    }
}

/// Hosted servers put keys in the path as well as in the query, so neither is shown.
impl fmt::Display for ServerUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}", self.uri.scheme_str().unwrap_or_default(), self.authority())
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_url_is_taken_for_one_and_it_is_shown_without_secrets() {
        let read = |words: &[&str]| server_url(&Vec::from_iter(words.iter().map(OsString::from)));
        assert!(read(&["node", "http://localhost"]).is_none());
        assert!(read(&["http://localhost", "--verbose"]).unwrap().is_err());
        let url = read(&["HTTPS://[::1]:8443/s/secret/mcp?key=secret"]).unwrap().unwrap();
        assert_eq!((url.to_string().as_str(), url.host()), ("https://[::1]:8443", "::1"));
    }

    #[test]
    fn a_wrong_url_or_token_names_its_mistake_and_no_secret() {
        for (text, token, cause) in [
            ("http://", "", "not valid"),
            ("http://localhost:99999/secret", "", "bad host or port"),
            ("http://me:secret@localhost/mcp", "", "put the token in REINS_MCP_TOKEN"),
            ("http://robot.example/mcp", "secret", "unencrypted"),
            ("http://localhost/mcp", "secret\nsecret", "one line"),
        ] {
            let error = ServerUrl::new(text, token).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("secret"), "{error}");
        }
    }
}
