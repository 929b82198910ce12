//! Does the I/O of an [`Uplink`]: dials the broker for as long as the runner lives, and stores the
//! ids of the site's halts.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::sync::watch;

use super::{AclFault, Uplink, UplinkOutput};
use crate::{
    clock::{self, Now},
    control::{ControlInput, source::SourceEvent},
    home::SafeName,
    host::shared_hub::SharedHub,
    protocol::{Body, Level, Notice, limits},
    site::{self, Broker, BrokerError, BrokerSettings},
    text,
};

const HALTS_FILE: &str = "site-halts.json";
const NAMESAKE: &str = "has the same account and name on the site as another, so consoles cannot tell \
                        them apart: give each machine its own account";

pub struct UplinkDriver {
    settings: BrokerSettings,
    uplink: Uplink,
    shared_hub: Arc<SharedHub>,
    carried_out: watch::Sender<Vec<String>>,
    halts_file: PathBuf,
    /// What was last said of the connection, which is not said twice in a row.
    said: String,
}

impl UplinkDriver {
    pub fn new(
        settings: BrokerSettings,
        name: &SafeName,
        folder: &Path,
        shared_hub: Arc<SharedHub>,
    ) -> Self {
        let halts_file = folder.join(HALTS_FILE);
        // Without the file, a halt that the broker still holds is carried out again, which is safe.
        let stored =
            std::fs::read(&halts_file).ok().and_then(|it| serde_json::from_slice(&it).ok());
        let (site, account) = (settings.url.site.as_str(), settings.url.user.as_str());
        let uplink = Uplink::new(site, account, name.as_str(), stored.unwrap_or_default());
        let (carried_out, said) = Default::default();
        Self { settings, uplink, shared_hub, carried_out, halts_file, said }
    }

    /// Returns once the runner has exited, and has told the site so.
    pub async fn run(self) {
        let storing = store(self.carried_out.subscribe(), self.halts_file.clone());
        tokio::join!(self.keep_connected(), storing);
    }

    async fn keep_connected(mut self) {
        let (mut backoff, shared_hub) = (site::backoff(), self.shared_hub.clone());
        let mut delay = None;
        loop {
            let will = self.uplink.dialling();
            let dialling = async {
                tokio::time::sleep(delay.unwrap_or_default()).await;
                Broker::connect(&self.settings, Some(will)).await
            };
            let dialled = tokio::select! {
                dialled = dialling => dialled,
                () = shared_hub.exited() => return,
            };
            let served = match dialled {
                Ok(broker) => {
                    let began_ms = Now::read().mono_ms;
                    let served = self.serve(broker).await;
                    // A broker that drops each connection at once must not be dialled at full speed.
                    if Now::read().mono_ms >= began_ms + limits::STALE_AFTER_MS {
                        backoff = site::backoff();
                    }
                    served
                }
                Err(error) => Err(error),
            };
            let Err(error) = served else { return };
            shared_hub.update_quietly(|hub| self.uplink.closed(hub));
            let state = format!("is not on the site {}: {error}", self.settings.url.site);
            shared_hub.handle(ControlInput::Site(Some(state.clone())));
            self.say(Level::Warning, state);
            delay = backoff.next();
        }
    }

    async fn serve(&mut self, mut broker: Broker) -> Result<(), BrokerError> {
        let shared_hub = self.shared_hub.clone();
        let mut changed = shared_hub.changed.subscribe();
        self.uplink.opened(Now::read());
        while !shared_hub.has_exited() {
            changed.mark_unchanged();
            let outputs = shared_hub.update_quietly(|hub| self.uplink.poll(hub, Now::read()));
            self.carry_out(outputs, &broker);
            tokio::select! {
                biased;
                message = broker.next() => {
                    let message = message?;
                    shared_hub.update(|hub, now| self.uplink.receive(&message, hub, now));
                    // Yield, or a burst of messages would keep the source's task from running.
                    tokio::task::yield_now().await;
                }
                () = clock::sleep_until(self.uplink.deadline_ms()) => {}
                _ = changed.changed() => {}
            }
        }
        let outputs = shared_hub.update_quietly(|hub| self.uplink.leave(hub, Now::read()));
        self.carry_out(outputs, &broker);
        broker.close().await;
        Ok(())
    }

    fn carry_out(&mut self, outputs: Vec<UplinkOutput>, broker: &Broker) {
        for output in outputs {
            match output {
                UplinkOutput::Send(packet) => broker.send(packet),
                UplinkOutput::Remember(ids) => drop(self.carried_out.send_replace(ids)),
                UplinkOutput::Namesake => self.say(Level::Alert, NAMESAKE.into()),
                UplinkOutput::Joined(fault) => self.say_joined(fault),
            }
        }
    }

    fn say_joined(&mut self, fault: Option<AclFault>) {
        let (site, user) = (&self.settings.url.site, &self.settings.url.user);
        let (level, text) = match fault {
            None => (Level::Info, format!("has joined the site {site}")),
            Some(AclFault::Open) => (
                Level::Warning,
                format!(
                    "has joined the site {site}, whose broker lets any user command as any operator: \
                 give the broker an ACL"
                ),
            ),
            Some(AclFault::Closed) => (
                Level::Warning,
                format!(
                    "cannot be seen on the site {site}: the broker's ACL must let {user} read and write \
                 reins/v1/{site}/runner/{user}/#"
                ),
            ),
        };
        self.shared_hub
            .handle(ControlInput::Site((fault == Some(AclFault::Closed)).then(|| text.clone())));
        self.say(level, text);
    }

    /// Tells the journal, the log and standard error, since the site may not be able to hear it.
    fn say(&mut self, level: Level, state: String) {
        if self.said == state {
            return;
        }
        let name = self.shared_hub.read(|hub| hub.control().identity().name.clone());
        tracing::info!("this runner {state}");
        let _ = writeln!(io::stderr(), "reins: {name} {}", text::clean(&state));
        let notice = Body::Notice(Notice::new(level, format!("this runner {state}")));
        self.shared_hub.handle(ControlInput::Source(SourceEvent::Event(notice)));
        self.said = state;
    }
}

async fn store(mut carried_out: watch::Receiver<Vec<String>>, path: PathBuf) {
    while carried_out.changed().await.is_ok() {
        let bytes = serde_json::to_vec(&*carried_out.borrow_and_update()).unwrap_or_default();
        if let Err(error) = tokio::fs::write(&path, bytes).await {
            tracing::warn!(%error, "the site's halts cannot be stored");
        }
    }
}
