//! The flags that every runner takes.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
};

use color_eyre::eyre::{OptionExt, Result};

use super::{Failure, note};
use crate::{
    control::source::Profile,
    home::{Home, Name},
    host::{self, Host, Port},
    log, ros, tls,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The runner's name. If it is in use this runner becomes NAME-2, and shares its halts and budget
    #[arg(long)]
    name: Option<Name>,
    /// Where to listen, as HOST:PORT [default: loopback, a free port]
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    listen: Option<SocketAddr>,
    /// Serve wss:// with this PEM certificate, followed by its chain if it has one
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow --listen beyond loopback without TLS
    #[arg(long)]
    insecure: bool,
    /// Drop the oldest finished work when the journal is larger than this
    #[arg(long, value_name = "MIB", default_value_t = host::DEFAULT_JOURNAL_MIB)]
    #[arg(value_parser = super::count)]
    journal_limit: u64,
}

fn socket_address(text: &str) -> Result<SocketAddr> {
    let first =
        text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_eyre("write HOST:PORT, such as 127.0.0.1:7400")
}

impl Arguments {
    pub async fn open(self, default_name: &str, profile: Profile) -> Result<(Host, Port), Failure> {
        self.open_with_link(default_name, profile, None).await
    }

    pub async fn open_with_link(
        self,
        default_name: &str,
        profile: Profile,
        ros: Option<ros::RobotLinkSettings>,
    ) -> Result<(Host, Port), Failure> {
        let name = self.name.map_or_else(|| default_name.parse(), Ok).map_err(Failure::usage)?;
        let home = Home::locate()?;
        let mut options = host::HostOptions::new(home.clone(), name.clone());
        options.listen = self.listen.unwrap_or(options.listen);
        let tls = self.tls_cert.zip(self.tls_key).map(|(cert, key)| tls::acceptor(&cert, &key));
        options.tls = tls.transpose().map_err(Failure::usage)?;
        (options.insecure, options.journal_mib, options.ros) =
            (self.insecure, self.journal_limit, ros);
        let opened = Host::open(options, profile).await;
        // A runner that fails to start says why in the log of the name that it asked for.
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
                "{error}; a runner must be able to store its halts: mend that disk, or set REINS_HOME"
            )),
            _ => error.into(),
        })
    }
}
