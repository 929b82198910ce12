//! Finds the mission or objective that an id, or the first characters of one, refers to.

use super::{Failure, client::Client, output};
use crate::{
    clock::Now,
    fleet::{MissionRun, RunnerView},
    link::RunnerName,
};

const MAX_LISTED_MATCHES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct NamedTarget {
    pub id: String,
    /// The runner of a mission. `None` for an objective, which several runners can share.
    pub mission_on: Option<RunnerName>,
    /// Whether the work is unfinished.
    pub is_open: bool,
    title: String,
}

impl NamedTarget {
    pub fn mission<'a>(&self, client: &'a Client) -> Option<(&'a RunnerView, &'a MissionRun)> {
        client.mission(self.mission_on.as_ref()?, &self.id)
    }
}

/// The loaded missions and objectives whose ids start with `prefix`. An exact match hides the rest.
pub fn matches(client: &Client, prefix: &str) -> Vec<NamedTarget> {
    let missions = client.synced().flat_map(|runner| {
        let missions = runner.record.missions().filter(|mission| mission.id.starts_with(prefix));
        missions.map(|mission| NamedTarget {
            id: mission.id.to_string(),
            mission_on: Some(runner.name.clone()),
            is_open: mission.is_live(),
            title: mission.title().into(),
        })
    });
    let ids = client.fleet.objective_ids().into_iter().filter(|id| id.starts_with(prefix));
    let objectives =
        ids.filter_map(|id| client.fleet.objective(id, Now::read())).map(|view| NamedTarget {
            id: view.record().id.clone(),
            mission_on: None,
            is_open: view.is_open(),
            title: view.record().objective.clone(),
        });
    let mut found: Vec<_> = missions.chain(objectives).collect();
    // Remove duplicates, which appear if one runner is connected both by name and by URL.
    found.sort_by(|a, b| (&a.id, !a.is_open).cmp(&(&b.id, !b.is_open)));
    found.dedup_by(|a, b| a.id == b.id);
    if found.first().is_some_and(|first| first.id == prefix) {
        found.truncate(1);
    }
    found
}

/// The matches that are unfinished, and that a command could therefore still act on.
pub fn open_matches(client: &Client, prefix: &str) -> Vec<NamedTarget> {
    matches(client, prefix).into_iter().filter(|target| target.is_open).collect()
}

/// Returns the single match, or a failure that says that there are none or several.
pub fn only(
    client: &Client,
    prefix: &str,
    mut found: Vec<NamedTarget>,
) -> Result<NamedTarget, Failure> {
    if found.len() > 1 {
        let listed = found.iter().take(MAX_LISTED_MATCHES).map(|target| {
            output::one_line(&format!("  {}  {}", target.id, output::brief(&target.title)))
        });
        let (count, listed) = (found.len(), listed.collect::<Vec<_>>().join("\n"));
        let message = format!("{count} ids start with `{prefix}`; give more of one:\n{listed}");
        return Err(Failure::Usage(message));
    }
    found.pop().ok_or_else(|| {
        client.not_found(&match client.fleet.robot_ids().contains(prefix) {
            true => format!("`{prefix}` is a robot: `halt` and `release` take those"),
            false => format!("no mission or objective starts with `{prefix}`; see `reins ls`"),
        })
    })
}

/// Finds the single match, searching the runners' history as well as their current state.
pub async fn find(client: &mut Client, prefix: &str) -> Result<NamedTarget, Failure> {
    client.search(prefix).await;
    only(client, prefix, matches(client, prefix))
}

/// Like [`find`], but unfinished work is taken at once, and hides any match that has ended.
pub async fn find_preferring_open(
    client: &mut Client,
    prefix: &str,
) -> Result<NamedTarget, Failure> {
    match open_matches(client, prefix) {
        open if open.is_empty() => find(client, prefix).await,
        open => only(client, prefix, open),
    }
}
