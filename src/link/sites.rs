//! Keeps a client's sites: one task for each, and the names of the runners that it has listed.

use std::collections::{BTreeMap, BTreeSet};

use tokio::{sync::mpsc, task::JoinSet};
use tracing::Instrument;

use super::{
    LinkRequest, RunnerName, Update, outbox,
    site::{
        SiteClient, SiteSession,
        driver::{self, Batch},
    },
};
use crate::site::{BrokerSettings, SiteUrl};

pub struct Sites {
    sites: BTreeMap<RunnerName, SiteHandle>,
    sender: mpsc::Sender<Batch>,
    pub batches: mpsc::Receiver<Batch>,
}

struct SiteHandle {
    url: SiteUrl,
    /// The runners that the owner knows of. The site's own name is here until it has listed one.
    shown: BTreeSet<RunnerName>,
    /// The runners that the operator has disconnected.
    removed: BTreeSet<RunnerName>,
    requests: mpsc::Sender<(RunnerName, LinkRequest)>,
    _driver: JoinSet<()>,
}

impl Default for Sites {
    fn default() -> Self {
        let (sender, batches) = mpsc::channel(1);
        Self { sites: BTreeMap::new(), sender, batches }
    }
}

impl Sites {
    pub fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }

    pub fn has_site(&self, name: &str) -> bool {
        self.sites.contains_key(name)
    }

    pub fn name_of(&self, url: &SiteUrl) -> Option<&RunnerName> {
        self.sites.iter().find(|(_, site)| site.url == *url).map(|(name, _)| name)
    }

    pub fn names(&self) -> impl Iterator<Item = &RunnerName> {
        self.sites.values().flat_map(|site| &site.shown)
    }

    pub fn is_runner(&self, name: &RunnerName) -> bool {
        !self.has_site(name) && self.sites.values().any(|site| site.shown.contains(name))
    }

    pub fn add(&mut self, settings: BrokerSettings, client: SiteClient) {
        let (name, url) = (client.site.clone(), settings.url.clone());
        let (requests, receiver) = mpsc::channel(outbox::MAX_COMMANDS);
        let session = SiteSession::new(url.clone(), client);
        let running = driver::run(session, settings, receiver, self.sender.clone());
        let _driver =
            JoinSet::from_iter([running.instrument(tracing::info_span!("site", site = %name))]);
        self.sites.insert(
            name.clone(),
            SiteHandle { url, shown: [name].into(), removed: BTreeSet::new(), requests, _driver },
        );
    }

    /// Returns false for an update about a runner or a site that has been removed.
    pub fn follow(&mut self, site: &RunnerName, name: &RunnerName, update: &Update) -> bool {
        let Some(SiteHandle { shown, .. }) = self.sites.get_mut(site) else { return false };
        match update {
            Update::Added { .. } => shown.insert(name.clone()),
            Update::Removed => shown.remove(name),
            Update::SiteHalts(_) | Update::SiteReleased { .. } => true,
            _ => shown.contains(name),
        }
    }

    pub fn site_of(&self, name: &RunnerName) -> Option<&RunnerName> {
        let mut sites = self.sites.iter();
        sites.find(|(site, it)| *site == name || it.shown.contains(name)).map(|(site, _)| site)
    }

    /// Returns the request if the site's queue is full.
    pub fn send(&self, name: RunnerName, request: LinkRequest) -> Option<LinkRequest> {
        let site = self.sites.get(self.site_of(&name)?)?;
        Some(site.requests.try_send((name, request)).err()?.into_inner().1)
    }

    /// Shows the runners that were removed from this site again. Returns the updates that say so.
    pub fn restore(&mut self, site: &RunnerName) -> Vec<(RunnerName, Update)> {
        let Some(SiteHandle { url, shown, removed, requests, .. }) = self.sites.get_mut(site)
        else {
            return Vec::new();
        };
        let restore = |name: RunnerName| {
            let address = format!("{url}{}", name.strip_prefix(&**site).unwrap_or_default());
            shown.insert(name.clone());
            drop(requests.try_send((name.clone(), LinkRequest::Reload)));
            (name, Update::Added { address })
        };
        std::mem::take(removed).into_iter().map(restore).collect()
    }

    /// Hides a runner, and leaves its site if it was the last. Returns the updates that say so.
    pub fn remove(&mut self, name: &RunnerName) -> Vec<(RunnerName, Update)> {
        self.send(name.clone(), LinkRequest::Unsubscribe);
        let was_shown = self
            .sites
            .values_mut()
            .any(|site| site.shown.remove(name) && site.removed.insert(name.clone()));
        let left = self.sites.extract_if(.., |_, site| site.shown.is_empty());
        let left = left.map(|(site, _)| (site, Update::SiteHalts(Vec::new())));
        left.chain(was_shown.then(|| (name.clone(), Update::Removed))).collect()
    }
}
