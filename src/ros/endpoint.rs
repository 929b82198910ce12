//! The address of a robot link: a rosbridge URL or a DDS domain.

use std::{fmt, str::FromStr};

use color_eyre::eyre::{Report, Result, bail, eyre};
use tokio_tungstenite::tungstenite::http::Uri;

const FORMS: &str = "write ws://HOST:PORT or wss://HOST:PORT for rosbridge, or dds";
/// In a higher domain, DDS's port numbers would not fit in 16 bits.
const MAX_DOMAIN: u16 = 232;

#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    Rosbridge(Uri),
    Dds { domain: u16, is_local_only: bool },
}

impl Endpoint {
    /// Reads the DDS settings from ROS 2's environment variables. A `domain` other than 0 overrides
    /// `ROS_DOMAIN_ID`, as it does in AgenticROS.
    pub fn dds(domain: u64, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable = |name| variable(name).map(|text| text.trim().to_owned());
        let variable = |name| variable(name).filter(|text| !text.is_empty());
        let domain = match variable("ROS_DOMAIN_ID") {
            Some(text) if domain == 0 => text,
            _ => domain.to_string(),
        };
        let domain = domain.parse().ok().filter(|domain| *domain <= MAX_DOMAIN).ok_or_else(|| {
            eyre!("the ROS domain is `{domain}`: set ROS_DOMAIN_ID to a number from 0 to {MAX_DOMAIN}")
        })?;
        let is_local_only = match variable("ROS_AUTOMATIC_DISCOVERY_RANGE").as_deref() {
            // ROS 2 Humble has only this variable, and later releases give it priority.
            _ if variable("ROS_LOCALHOST_ONLY").as_deref() == Some("1") => true,
            Some("LOCALHOST") => true,
            None | Some("SUBNET" | "SYSTEM_DEFAULT") => false,
            Some(other) => {
                bail!(
                    "ROS_AUTOMATIC_DISCOVERY_RANGE is `{other}`, and reins can find a robot only \
                     with LOCALHOST or SUBNET"
                );
            }
        };
        Ok(Self::Dds { domain, is_local_only })
    }

    pub fn rosbridge(text: &str) -> Result<Self> {
        let url: Uri = text.trim().parse().map_err(|_| eyre!(FORMS))?;
        let host = url.host().unwrap_or_default();
        let place = url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        if !matches!(url.scheme_str(), Some("ws" | "wss")) || host.is_empty() {
            bail!(FORMS);
        }
        if place != Some(host) && url.port_u16().is_none_or(|port| port == 0) {
            bail!("its port must be a number from 1 to 65535");
        }
        Ok(Self::Rosbridge(url))
    }

    pub fn transport(&self) -> &'static str {
        match self {
            Self::Rosbridge(_) => "rosbridge",
            Self::Dds { .. } => "dds",
        }
    }
}

impl FromStr for Endpoint {
    type Err = Report;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().eq_ignore_ascii_case("dds") {
            true => Self::dds(0, |name| std::env::var(name).ok()),
            false => Self::rosbridge(text),
        }
    }
}

/// Leaves out a URL's user, path and query, which may hold a secret.
impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rosbridge(url) => {
                let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
                let (scheme, host) = (url.scheme_str(), url.host());
                write!(out, "{}://{}{port}", scheme.unwrap_or_default(), host.unwrap_or_default())
            }
            Self::Dds { domain, .. } => write!(out, "DDS domain {domain}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dds(domain: u64, variables: &[(&str, &str)]) -> Result<Endpoint> {
        Endpoint::dds(domain, |name| {
            variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn dds_follows_the_variables_of_ros() {
        let local = [("ROS_DOMAIN_ID", " 7 "), ("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")];
        assert_eq!(dds(0, &[]).unwrap(), Endpoint::Dds { domain: 0, is_local_only: false });
        assert_eq!(dds(0, &local).unwrap(), Endpoint::Dds { domain: 7, is_local_only: true });
        assert_eq!(dds(3, &local).unwrap(), Endpoint::Dds { domain: 3, is_local_only: true });
        assert!(dds(0, &[("ROS_DOMAIN_ID", "233")]).unwrap_err().to_string().contains("0 to 232"));
        let error = dds(0, &[("ROS_AUTOMATIC_DISCOVERY_RANGE", "OFF")]).unwrap_err();
        assert!(error.to_string().contains("`OFF`"));
    }

    #[test]
    fn a_url_is_checked_and_shown_without_its_secrets() {
        let shown = |text: &str| Endpoint::rosbridge(text).map(|endpoint| endpoint.to_string());
        assert_eq!(shown("wss://ana:pw@amr:9090/x?token=t").unwrap(), "wss://amr:9090");
        assert_eq!(shown("ws://[::1]").unwrap(), "ws://[::1]");
        for wrong in ["amr:9090", "http://amr:9090", "ws://", "ws://amr:99999", "ws://amr:0", ""] {
            assert!(shown(wrong).is_err(), "{wrong}");
        }
    }
}
