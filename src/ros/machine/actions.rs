//! Tracks a robot's ROS actions, and their active goals, from each action's status topic.

use indexmap::IndexMap;

use crate::{
    clock::Now,
    control::goals::GoalStage,
    protocol::{Millis, MissionStatus, limits, new_id},
    ros::driver::{DriverCommand, GoalId, GoalStatus},
};

const MAX_ACTIONS: usize = 256;
const MAX_GOALS: usize = 256;
/// The wait before an unanswered cancel is resent, so that cancels do not pile up in a slow bridge.
const RESEND_MS: u64 = 300;
/// An action server that dies sends no final status. So while a goal is active but odometry shows
/// no movement, the action's status is requested again this often.
const RECHECK_MS: u64 = 5_000;
/// A server must be silent for this long before its goals count as lost, because a bridge that has
/// just started, or a robot that has stalled, is silent too.
const LOST_AFTER_MS: u64 = 8_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ActionOrigin {
    /// The action is not this robot's, but the source used it for one of this robot's goals.
    Foreign,
    /// The action is one of Nav2's usual ones, and this robot may not have it.
    Guessed,
    #[default]
    Known,
}

#[derive(Clone, Debug)]
pub struct Goal {
    pub id: GoalId,
    pub is_cancelling: bool,
    pub first_seen_ms: u64,
    pub started_at: Millis,
    /// The mission id under which consoles show this goal.
    pub mission_id: String,
}

/// The progress of the last request for an action's status.
#[derive(Clone, Copy, Debug, PartialEq)]
enum StatusRequest {
    Sent,
    /// A probe sent after the request has been answered, so the request has arrived.
    Arrived,
    /// The status has come, or the wait for it has timed out.
    Settled,
}

#[derive(Debug, Default)]
pub struct RosAction {
    pub origin: ActionOrigin,
    /// The active goals, oldest first.
    pub goals: Vec<Goal>,
    /// When a goal of this action last ended.
    pub last_end_ms: Option<u64>,
    /// A status message has arrived on the current connection.
    pub has_status: bool,
    /// The progress of the last status request on this connection, and when it got that far.
    request: Option<(u64, StatusRequest)>,
    /// When the server, which had active goals, first left a status request unanswered.
    silent_since_ms: Option<u64>,
    pub cancelled_ms: Option<u64>,
    /// When the oldest unanswered cancel was sent.
    unanswered_ms: Option<u64>,
    /// The last cancel call failed, so the action may not exist.
    pub is_absent: bool,
}

/// A goal has started or ended.
pub struct GoalChange {
    pub action: String,
    pub goal: Goal,
    pub stage: GoalStage,
}

impl RosAction {
    pub fn is_own(&self) -> bool {
        self.origin != ActionOrigin::Foreign
    }

    pub fn is_silent(&self) -> bool {
        self.silent_since_ms.is_some()
    }

    pub fn goal(&self, id: GoalId) -> Option<&Goal> {
        self.goals.iter().find(|goal| goal.id == id)
    }

    pub fn awaits_answer(&self) -> bool {
        self.unanswered_ms.is_some()
    }

    pub fn may_cancel(&self, now: u64) -> bool {
        !self.awaits_answer() || self.cancelled_ms.is_none_or(|sent| now >= sent + RESEND_MS)
    }

    fn is_settled(&self) -> bool {
        matches!(self.request, Some((_, StatusRequest::Settled)))
    }

    fn end_goals(
        &mut self,
        name: &str,
        statuses: &[(GoalId, GoalStatus)],
        now: u64,
    ) -> Vec<GoalChange> {
        let status_of = |goal: &Goal| statuses.iter().find(|(id, _)| *id == goal.id).map(|it| it.1);
        let ended =
            self.goals.extract_if(.., |goal| !status_of(goal).is_some_and(GoalStatus::is_active));
        let changes = Vec::from_iter(ended.map(|goal| {
            let stage = match status_of(&goal) {
                Some(GoalStatus::Succeeded) => GoalStage::Ended(MissionStatus::Ok),
                Some(GoalStatus::Cancelled) => GoalStage::Ended(MissionStatus::Cancelled),
                Some(_) => GoalStage::Ended(MissionStatus::Error),
                None => GoalStage::Lost,
            };
            GoalChange { action: name.into(), goal, stage }
        }));
        self.last_end_ms = (!changes.is_empty()).then_some(now).or(self.last_end_ms);
        changes
    }
}

#[derive(Debug, Default)]
pub struct Actions(IndexMap<String, RosAction>);

impl Actions {
    pub fn get(&self, name: &str) -> Option<&RosAction> {
        self.0.get(name)
    }

    pub fn own(&self) -> impl Iterator<Item = (&String, &RosAction)> {
        self.0.iter().filter(|(_, action)| action.is_own())
    }

    /// The names of the robot's own actions, except those that are only guessed.
    pub fn known(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, it)| it.origin == ActionOrigin::Known).map(|(name, _)| name)
    }

    /// The robot's own actions that have an active goal.
    pub fn busy(&self) -> impl Iterator<Item = (&String, &RosAction)> {
        self.own().filter(|(_, action)| !action.goals.is_empty())
    }

    pub fn add(&mut self, name: &str, origin: ActionOrigin) {
        if let Some(action) = self.0.get_mut(name) {
            action.origin = action.origin.max(origin);
        } else if self.0.len() < MAX_ACTIONS && name.len() <= limits::ID_BYTES {
            self.0.insert(name.into(), RosAction { origin, ..RosAction::default() });
        }
    }

    /// Resets what was known of the old connection. Goals are kept until a new status arrives.
    pub fn reconnected(&mut self) {
        for action in self.0.values_mut() {
            (action.has_status, action.request, action.unanswered_ms) = (false, None, None);
        }
        self.forget_cancels();
    }

    pub fn forget_cancels(&mut self) {
        self.0.values_mut().for_each(|it| (it.cancelled_ms, it.is_absent) = (None, false));
    }

    /// Repeats unanswered status requests, as a bridge ignores one for a server it has not found.
    pub fn retry_unanswered(&mut self) {
        self.0.values_mut().filter(|action| !action.has_status).for_each(|it| it.request = None);
    }

    /// Requests again the status of each action that has never sent one. It is probably just idle,
    /// so the goals still count as known meanwhile.
    pub fn idle_requests(&self) -> impl Iterator<Item = DriverCommand> {
        let idle = self.0.iter().filter(|(_, it)| !it.has_status && it.is_settled());
        idle.map(|(name, _)| DriverCommand::WatchGoals { action: name.clone() })
    }

    /// Returns the status requests that are due, and marks them as sent.
    pub fn due_requests(&mut self, is_seen_moving: bool, now: u64) -> Vec<DriverCommand> {
        let due = self.0.iter_mut().filter(|(_, action)| {
            let is_in_doubt = !action.goals.is_empty() && !is_seen_moving;
            action
                .request
                .is_none_or(|(request_ms, _)| is_in_doubt && now >= request_ms + RECHECK_MS)
        });
        let requests = due.map(|(name, action)| {
            action.request = Some((now, StatusRequest::Sent));
            DriverCommand::WatchGoals { action: name.clone() }
        });
        requests.collect()
    }

    /// Times out status requests after `status_ms`, and returns the goals that now count as lost.
    pub fn expire(&mut self, status_ms: u64, heard_since_ms: u64, now: u64) -> Vec<GoalChange> {
        let mut changes = Vec::new();
        for (name, action) in &mut self.0 {
            match action.request {
                Some((at, StatusRequest::Sent)) if heard_since_ms >= at => {
                    action.request = Some((now, StatusRequest::Arrived));
                }
                Some((at, StatusRequest::Arrived)) if heard_since_ms >= at + status_ms => {
                    if action.goals.is_empty()
                        || now >= *action.silent_since_ms.get_or_insert(now) + LOST_AFTER_MS
                    {
                        (action.request, action.silent_since_ms) =
                            (Some((now, StatusRequest::Settled)), None);
                        changes.extend(action.end_goals(name, &[], now));
                    } else {
                        action.request = None;
                    }
                }
                _ => {}
            }
        }
        changes
    }

    /// True if every status request is answered or timed out, so `goals` can be taken as complete.
    pub fn are_known(&self) -> bool {
        self.own().all(|(_, action)| action.is_settled())
    }

    pub fn last_end_ms(&self) -> Option<u64> {
        self.own().filter_map(|(_, action)| action.last_end_ms).max()
    }

    pub fn status(
        &mut self,
        name: &str,
        statuses: &[(GoalId, GoalStatus)],
        now: Now,
    ) -> Vec<GoalChange> {
        let Some(action) = self.0.get_mut(name) else { return Vec::new() };
        (action.has_status, action.request) = (true, Some((now.mono_ms, StatusRequest::Settled)));
        action.silent_since_ms = None;
        if action.origin == ActionOrigin::Guessed {
            action.origin = ActionOrigin::Known;
        }
        let mut changes = action.end_goals(name, statuses, now.mono_ms);
        for &(id, status) in
            statuses.iter().filter(|(_, status)| status.is_active()).take(MAX_GOALS)
        {
            let is_cancelling = status == GoalStatus::Cancelling;
            if let Some(goal) = action.goals.iter_mut().find(|goal| goal.id == id) {
                goal.is_cancelling = is_cancelling;
                continue;
            }
            let (first_seen_ms, started_at) = (now.mono_ms, now.wall_ms);
            let goal =
                Goal { id, is_cancelling, first_seen_ms, started_at, mission_id: new_id("goal") };
            action.goals.push(goal.clone());
            // A cancel sent before this goal was accepted did not cover it, so send another.
            action.cancelled_ms = None;
            changes.push(GoalChange { action: name.into(), goal, stage: GoalStage::Started });
        }
        changes
    }

    pub fn cancel(&mut self, name: &str, goal: Option<GoalId>, now: u64) -> DriverCommand {
        if let Some(action) = self.0.get_mut(name) {
            action.cancelled_ms = Some(now);
            action.unanswered_ms.get_or_insert(now);
        }
        DriverCommand::Cancel { action: name.into(), goal }
    }

    pub fn cancel_answered(&mut self, name: &str, is_served: bool) {
        if let Some(action) = self.0.get_mut(name) {
            if is_served && action.is_absent {
                action.request = None;
            }
            (action.unanswered_ms, action.is_absent) = (None, !is_served);
        }
    }

    /// When the oldest unanswered cancel, on any action, was sent.
    pub fn unanswered_ms(&self) -> Option<u64> {
        self.0.values().filter_map(|action| action.unanswered_ms).min()
    }
}
