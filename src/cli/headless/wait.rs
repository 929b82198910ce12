//! `--wait`: follows a mission or an objective to its end, across reconnections.

use super::{Failure, client::Client, describe, output};
use crate::{
    clock::{self, Now},
    fleet::MissionRun,
    link::{LinkRequest, RunnerName, Update},
    protocol::{Action, Body, Event, MissionStatus, Phase, rpc::HistoryQuery},
};

/// How long to wait for a runner that has exited to restart and report the outcome of the work.
const RESTART_MS: u64 = 10_000;

/// When a mission does not succeed, how long to wait for its stop before reporting `may be moving`.
const STOP_SEQUENCE_MS: u64 = 3_000;

pub struct WorkWaiter {
    pub runner: RunnerName,
    pub id: String,
    pub is_objective: bool,
    pub json: bool,
}

impl WorkWaiter {
    pub async fn wait(&self, client: &mut Client) -> Result<(), Failure> {
        self.follow(client).await?;
        if self.is_objective {
            self.report_objective(client)
        } else {
            self.report_mission(client).await
        }
    }

    /// A paused objective has not ended, so the wait goes on, as it does for a paused mission.
    pub fn has_ended(&self, client: &Client) -> bool {
        let objective = || client.fleet.objective(&self.id, Now::read());
        client.mission(&self.runner, &self.id).is_some_and(|(_, mission)| mission.is_over())
            || objective().is_some_and(|view| {
                matches!(view.record().phase, Phase::Complete | Phase::Blocked)
                    && !view.has_round_in_flight()
            })
    }

    pub fn cancel(&self) -> Action {
        match self.is_objective {
            true => Action::CancelObjective { objective_id: self.id.clone() },
            false => Action::CancelMission { mission_id: self.id.clone() },
        }
    }

    async fn report_mission(&self, client: &mut Client) -> Result<(), Failure> {
        let Self { runner: name, id, .. } = self;
        let is_settled = |client: &Client| {
            client.mission(name, id).is_none_or(|(runner, mission)| {
                mission.ending() == Some(MissionStatus::Ok) || !runner.may_be_moving(mission)
            })
        };
        client.wait_for(STOP_SEQUENCE_MS, is_settled).await;
        let Some((runner, mission)) = client.mission(name, id) else { return Ok(()) };
        if let Some(result) = mission.result().filter(|_| self.json) {
            output::json(&result)?;
        }
        output::close_json();
        if mission.steps().any(|step| step.is_truncated()) {
            output::note("the runner truncated a step's record");
        }
        let state = runner.status_words(mission, Now::read());
        let failure = mission.failure().map(|failure| format!(": {failure}")).unwrap_or_default();
        if mission.ending() != Some(MissionStatus::Ok) {
            return Err(Failure::Refused(output::one_line(&format!("{id} {state}{failure}"))));
        }
        if runner.may_be_moving(mission) {
            output::note(&format!("{id} {state}: a goal or a velocity is still active"));
        }
        Ok(())
    }

    fn report_objective(&self, client: &Client) -> Result<(), Failure> {
        let Some(view) = client.fleet.objective(&self.id, Now::read()) else { return Ok(()) };
        if self.json {
            output::json(&describe::objective_summary(&view))?;
        }
        match view.record().phase {
            Phase::Complete => Ok(()),
            _ => Err(Failure::Refused(format!("{} {}", self.id, describe::objective_state(&view)))),
        }
    }

    async fn follow(&self, client: &mut Client) -> Result<(), Failure> {
        let Self { runner, id, .. } = self;
        let (mut give_up_at, mut last_line) = (None, String::new());
        while !self.has_ended(client) || client.is_querying(runner) {
            let (name, update) = tokio::select! {
                received = client.receive() => received,
                () = clock::sleep_until(give_up_at) => {
                    let message = format!("{runner} is gone, and the outcome of {id} is unknown");
                    return Err(Failure::Unreachable(message));
                }
            };
            if name != *runner {
                client.fold(&name, update);
                continue;
            }
            let events = match &update {
                Update::Live(events) | Update::Synced { reset: false, events, .. } => {
                    events.clone()
                }
                // The runner sent its state afresh. That omits work that ended during the outage,
                // so search its history too.
                Update::Synced { .. } => {
                    let query = HistoryQuery { id: Some(id.clone()), ..HistoryQuery::default() };
                    client.request(runner, LinkRequest::Find(query));
                    Vec::new()
                }
                Update::Down(outage) => {
                    output::note(&format!("{runner}: {}; still waiting", outage.message));
                    Vec::new()
                }
                _ => Vec::new(),
            };
            let searched = matches!(update, Update::Found { more: false, .. });
            client.fold(runner, update);
            let is_known = client.mission(runner, id).is_some()
                || client.fleet.objective_ids().contains(&**id);
            if searched && !is_known {
                let message = format!("{runner} no longer knows {id}, so its outcome is unknown");
                return Err(Failure::Refused(message));
            }
            let deadline = give_up_at.unwrap_or(Now::read().mono_ms + RESTART_MS);
            give_up_at = client.is_closed(runner).then_some(deadline);
            self.print_progress(client, &events, &mut last_line)?;
        }
        Ok(())
    }

    fn print_progress(
        &self,
        client: &Client,
        events: &[Event],
        last_line: &mut String,
    ) -> Result<(), Failure> {
        let Some(runner) = client.fleet.runner(&self.runner).filter(|_| !self.json) else {
            return Ok(());
        };
        let is_ours = |body: &Body| match (body, mission_of(body)) {
            (Body::ObjectiveUpdated(updated), _) => updated.objective.id == self.id,
            // A notice can be about the objective, for example to say why its `until` is false.
            (Body::Notice(notice), None) => notice.message.contains(&self.id),
            (_, Some(id)) => {
                let start = runner.record.mission(id).and_then(MissionRun::start);
                id == self.id || start.is_some_and(|s| s.objective_id.as_ref() == Some(&self.id))
            }
            _ => false,
        };
        for event in events.iter().filter(|event| is_ours(&event.body)) {
            let line = describe::event(runner, &event.body);
            // Skip repeated lines: an objective's update may change only unprinted fields.
            if line != *last_line {
                output::line(&line)?;
                *last_line = line;
            }
        }
        Ok(())
    }
}

fn mission_of(body: &Body) -> Option<&str> {
    match body {
        Body::ApprovalUpdated(approval) => approval.mission_id.as_deref(),
        _ => body.mission_id(),
    }
}
