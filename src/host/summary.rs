//! Picks from the snapshot the few events that tell a site's consoles how a runner stands. No I/O.

use std::collections::VecDeque;

use itertools::Itertools;

use super::snapshot::{ItemKey, Snapshot, in_order};
use crate::protocol::{BlockCode, Body, Json, Level, MissionStatus, ObjectiveUpdated, Phase};

/// About 150 robots fit. A console subscribes to a runner whose summary is cut short.
const MAX_BYTES: usize = 64 << 10;
const MAX_ALERTS: usize = 5;
const MAX_FAILURES: usize = 3;

/// The outlines of the newest failed missions, which the snapshot itself soon drops.
#[derive(Debug, Default)]
pub struct RecentFailures(VecDeque<RecentFailure>);

#[derive(Debug)]
struct RecentFailure {
    mission_id: String,
    robot: Option<String>,
    events: Vec<(u64, Json)>,
    /// The robot's newest success since, without which it would look as if it were still failing.
    success: Vec<(u64, Json)>,
}

impl RecentFailures {
    pub fn note(
        &mut self,
        body: &Body,
        robot: Option<&str>,
        outline: impl Fn() -> Vec<(u64, Json)>,
    ) {
        let status = match body {
            Body::MissionStarted(started) => {
                return self.0.retain(|it| Some(&it.mission_id) != started.rerun_of.as_ref());
            }
            Body::MissionFinished(finished) => finished.result.status,
            Body::MissionLost(_) => MissionStatus::Error,
            _ => return,
        };
        if status == MissionStatus::Error {
            self.0.drain(..self.0.len().saturating_sub(MAX_FAILURES - 1));
            let (mission_id, robot) =
                (body.mission_id().unwrap_or_default().into(), robot.map(String::from));
            self.0.push_back(RecentFailure {
                mission_id,
                robot,
                events: outline(),
                success: Vec::new(),
            });
        } else if status == MissionStatus::Ok {
            let of_robot = self.0.iter_mut().filter(|it| it.robot.as_deref() == robot);
            of_robot.for_each(|failure| failure.success = outline());
        }
    }
}

/// True for an event that a site's consoles should not have to wait a heartbeat for.
pub fn is_urgent(body: &Body) -> bool {
    match body {
        Body::CommandLogged(_)
        | Body::StopSent(_)
        | Body::ApprovalUpdated(_)
        | Body::RunnerUpdated(_) => true,
        Body::RobotUpdated(robot) => robot.halted.is_some(),
        Body::Notice(notice) => notice.level == Level::Alert,
        _ => false,
    }
}

fn is_open_objective(json: &Json) -> bool {
    json.read().is_ok_and(|ObjectiveUpdated { objective, replaced_by, .. }| {
        let is_cancelled =
            objective.blocked_reason.is_some_and(|it| it.code == BlockCode::External);
        objective.phase != Phase::Complete && !is_cancelled && replaced_by.is_none()
    })
}

impl Snapshot {
    /// Returns the events in `seq` order, and whether some had to be left out.
    pub fn summary(&self) -> (Vec<Json>, bool) {
        let records = |wanted: &'static str| {
            let of_kind = self.records.iter().filter(move |((kind, _), _)| kind == wanted);
            of_kind.map(|(_, (seq, json))| vec![(*seq, json)])
        };
        let open_items = |are_approvals: bool| {
            let items = self.items.iter().filter(move |(key, item)| {
                !item.ended && matches!(key, ItemKey::Approval(_)) == are_approvals
            });
            items.map(|(_, item)| Vec::from_iter(item.events.outline()))
        };
        let alerts =
            self.alerts.iter().rev().take(MAX_ALERTS).map(|(seq, json)| vec![(*seq, json)]);
        let failures = self.failures.0.iter().map(|failure| {
            Vec::from_iter(
                failure.events.iter().chain(&failure.success).map(|(seq, json)| (*seq, json)),
            )
        });
        // The most needed come first. A mission's events go in together or not at all.
        let mut groups = records("runner_updated")
            .chain(open_items(true))
            .chain(records("robot_updated"))
            .chain(records("stop_sent"))
            .chain(records("inbox_updated"))
            .chain(alerts)
            .chain(open_items(false))
            .chain(
                records("objective_updated")
                    .filter(|it| it.iter().all(|(_, json)| is_open_objective(json))),
            )
            .chain(failures)
            .chain(records("policy_updated"))
            .peekable();
        let mut bytes = 0;
        let fitting = groups.peeking_take_while(|group| {
            bytes += group.iter().map(|(_, json)| json.text().len()).sum::<usize>();
            bytes <= MAX_BYTES
        });
        (in_order(fitting.flatten().collect()), groups.peek().is_some())
    }
}
