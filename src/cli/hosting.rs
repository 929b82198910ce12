//! The flags that `attach` and `serve` share, and the opening of a runner's endpoint from them.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
};

use color_eyre::eyre::{OptionExt, Result, bail};

use super::{Failure, note};
use crate::{
    control::source::Profile,
    home::{Home, PASSWORD_VARIABLE, SafeName, TokenSource},
    host::{self, Host, PolicyFile, Port},
    log,
    protocol::Method,
    ros,
    site::{BrokerSettings, SiteUrl},
    tls,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct HostingFlags {
    /// Name the runner. If the name is in use, this runner becomes NAME-2 and shares the other's halts and budget
    #[arg(long)]
    name: Option<SafeName>,
    /// Listen for clients at this HOST:PORT [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    listen: Option<SocketAddr>,
    /// Serve wss:// with this PEM certificate, followed by its chain if it has one
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM file that holds the certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Also dial out to a site's MQTT broker, at mqtts://USER@HOST[:PORT]/SITE, so that consoles need not reach this machine
    #[arg(long, value_name = "URL")]
    broker: Option<SiteUrl>,
    /// Read the broker's password from this file [default: the variable REINS_BROKER_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "broker")]
    broker_password_file: Option<PathBuf>,
    /// Trust this PEM certificate for the broker, instead of the system's certificates
    #[arg(long, value_name = "FILE", requires = "broker")]
    broker_ca: Option<PathBuf>,
    /// Allow --listen and --broker to use an address other than loopback without TLS
    #[arg(long)]
    insecure: bool,
    /// Delete the oldest finished work from the journal when it grows past this many MiB
    #[arg(long, value_name = "MIB", default_value_t = host::DEFAULT_JOURNAL_MIB)]
    #[arg(value_parser = super::count)]
    journal_limit: u64,
    /// Make every acting dispatch of the agent wait for an operator's approval. On a runner that has no agent, every mission's acting steps wait
    #[arg(long)]
    ask: bool,
    /// Enforce the limits in this TOML file, and read it again whenever it changes. `reins policy` prints one to start from
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

pub fn socket_address(text: &str) -> Result<SocketAddr> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_eyre("write HOST:PORT, such as 127.0.0.1:7400")
}

impl HostingFlags {
    pub fn name(&self) -> Option<String> {
        self.name.as_ref().map(SafeName::to_string)
    }

    fn broker_settings(&self) -> Result<Option<BrokerSettings>> {
        let Some(url) = self.broker.clone() else { return Ok(None) };
        if url.runner.is_some() {
            bail!("--broker: the address ends with the site's name, and --name names this runner");
        }
        if !url.is_tls && !url.is_loopback() && !self.insecure {
            bail!(
                "--broker: the password would travel to {} in the clear: use mqtts://, or add --insecure",
                url.host
            );
        }
        if !url.is_tls && self.broker_ca.is_some() {
            bail!("--broker-ca: only an mqtts:// broker has a certificate");
        }
        let variable = TokenSource::Variable(PASSWORD_VARIABLE.into());
        let password = self.broker_password_file.clone().map_or(variable, TokenSource::File);
        password.read_password()?;
        self.broker_ca.as_deref().map(tls::certificates).transpose()?;
        Ok(Some(BrokerSettings {
            url,
            password,
            ca: self.broker_ca.clone(),
            ca_flag: "--broker-ca",
        }))
    }

    /// Opens the runner's endpoint and diagnostic log, and its robot link if `ros` is given.
    pub async fn open(
        self,
        default_name: &str,
        profile: Profile,
        ros: Option<ros::RobotLinkSettings>,
    ) -> Result<(Host, Port), Failure> {
        let broker = self.broker_settings().map_err(Failure::usage)?;
        let name = self.name.map_or_else(|| default_name.parse(), Ok).map_err(Failure::usage)?;
        if self.ask && !profile.methods.contains(&Method::Approve) {
            return Err(Failure::Usage("--ask: this runner dispatches nothing to approve".into()));
        }
        if self.policy.is_some() && profile.mirrors {
            return Err(Failure::Usage("--policy: a followed log cannot be limited".into()));
        }
        let home = Home::locate()?;
        let mut options = host::HostOptions::new(home.clone(), name.clone());
        let policy = self.policy.as_deref().map(PolicyFile::open);
        (options.policy, options.ask) = (policy.transpose().map_err(Failure::usage)?, self.ask);
        options.broker = broker;
        options.listen = self.listen.unwrap_or(options.listen);
        let tls = self.tls_cert.zip(self.tls_key).map(|(cert, key)| tls::acceptor(&cert, &key));
        options.tls = tls.transpose().map_err(Failure::usage)?;
        (options.insecure, options.journal_mib, options.ros) =
            (self.insecure, self.journal_limit, ros);
        let opened = Host::open(options, profile).await;
        // If the runner failed to start, the error goes to the log of the name that it asked for.
        let path = home.log_file(opened.as_ref().map_or(&name, |(host, _)| host.name()));
        let logging = log::start_for_runner(&path);
        if let Ok((host, _)) = &opened {
            let (version, pid) = (env!("CARGO_PKG_VERSION"), std::process::id());
            tracing::info!(name = %host.name(), url = host.url(), version, pid, "runner listening");
            if let Err(error) = logging {
                note(&format!("going on without a log: cannot use {}: {error}", path.display()));
            }
        }
        opened.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput => Failure::Usage(error.to_string()),
            io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::StorageFull => Failure::Refused(format!(
                "{error}; a runner must be able to store its halts: fix that disk, or set REINS_HOME"
            )),
            _ => error.into(),
        })
    }
}
