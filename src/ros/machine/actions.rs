//! A robot's actions, and the goals that their status says are active.

use indexmap::IndexMap;

use crate::{
    clock::Now,
    control::goals::GoalStage,
    protocol::{Millis, MissionStatus, limits, new_id},
    ros::driver::{DriverCommand, GoalId, GoalStatus},
};

const MAX_ACTIONS: usize = 256;
const MAX_GOALS: usize = 256;
/// A cancel that has no answer is not sent again sooner, so that they do not pile up in a slow bridge.
const RESEND_MS: u64 = 300;
/// A server that dies says nothing. So a goal is asked about again this often while nothing else
/// shows the robot moving.
const RECHECK_MS: u64 = 5_000;
/// A bridge that has just started, or a robot that stalls, is silent too. So a server is asked again
/// for this long before its goals are given up.
const LOST_AFTER_MS: u64 = 8_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// It is not this robot's, but the source has sent a goal there in its name.
    Foreign,
    /// It is a usual name, and may not exist.
    Guessed,
    Known,
}

#[derive(Clone, Debug)]
pub struct Goal {
    pub id: GoalId,
    pub is_cancelling: bool,
    pub first_seen_ms: u64,
    pub started_at: Millis,
    /// Its id where it is shown as a mission.
    pub mission_id: String,
}

/// How far the last request for an action's status has come.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Request {
    Sent,
    /// A probe that followed it has been answered.
    Arrived,
    /// The status has come, or has had its time.
    Settled,
}

#[derive(Debug)]
pub struct Action {
    pub origin: Origin,
    /// The active ones, oldest first.
    pub goals: Vec<Goal>,
    /// When one of them last ended.
    pub last_end_ms: Option<u64>,
    /// Its status has come on this connection.
    pub is_heard: bool,
    /// The last request for its status on this connection, and when it came so far.
    asked: Option<(u64, Request)>,
    /// Since when it has had goals, and has not answered for them.
    silent_since_ms: Option<u64>,
    pub cancelled_ms: Option<u64>,
    /// When the oldest cancel that has no answer was sent.
    unanswered_ms: Option<u64>,
    /// Its last cancel failed.
    pub is_absent: bool,
}

/// A goal has started or ended.
pub struct Change {
    pub action: String,
    pub goal: Goal,
    pub stage: GoalStage,
}

impl Action {
    pub fn is_own(&self) -> bool {
        self.origin != Origin::Foreign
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

    fn end_goals(
        &mut self,
        name: &str,
        statuses: &[(GoalId, GoalStatus)],
        now: u64,
    ) -> Vec<Change> {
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
            Change { action: name.into(), goal, stage }
        }));
        self.last_end_ms = (!changes.is_empty()).then_some(now).or(self.last_end_ms);
        changes
    }
}

#[derive(Debug, Default)]
pub struct Actions(IndexMap<String, Action>);

impl Actions {
    pub fn get(&self, name: &str) -> Option<&Action> {
        self.0.get(name)
    }

    pub fn own(&self) -> impl Iterator<Item = (&String, &Action)> {
        self.0.iter().filter(|(_, action)| action.is_own())
    }

    /// The robot's own, without those that are only guessed at.
    pub fn known(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, action)| action.origin == Origin::Known).map(|(name, _)| name)
    }

    /// The robot's own that have an active goal.
    pub fn busy(&self) -> impl Iterator<Item = (&String, &Action)> {
        self.own().filter(|(_, action)| !action.goals.is_empty())
    }

    pub fn add(&mut self, name: &str, origin: Origin) {
        if let Some(action) = self.0.get_mut(name) {
            action.origin = action.origin.max(origin);
        } else if self.0.len() < MAX_ACTIONS && name.len() <= limits::ID_BYTES {
            let action = Action {
                origin,
                goals: Vec::new(),
                last_end_ms: None,
                is_heard: false,
                asked: None,
                silent_since_ms: None,
                cancelled_ms: None,
                unanswered_ms: None,
                is_absent: false,
            };
            self.0.insert(name.into(), action);
        }
    }

    /// Their goals are kept until the new connection has said what became of them.
    pub fn reconnected(&mut self) {
        for action in self.0.values_mut() {
            (action.is_heard, action.asked, action.unanswered_ms) = (false, None, None);
        }
        self.forget_cancels();
    }

    pub fn forget_cancels(&mut self) {
        self.0.values_mut().for_each(|it| (it.cancelled_ms, it.is_absent) = (None, false));
    }

    /// A bridge gives an action's last status only if it knew of the server when it was asked.
    pub fn ask_again_of_unheard(&mut self) {
        self.0.values_mut().filter(|action| !action.is_heard).for_each(|it| it.asked = None);
    }

    /// The requests for status that are due.
    pub fn ask(&mut self, is_seen_moving: bool, now: u64) -> Vec<DriverCommand> {
        let due = self.0.iter_mut().filter(|(_, action)| {
            let is_in_doubt = !action.goals.is_empty() && !is_seen_moving;
            action.asked.is_none_or(|(asked_ms, _)| is_in_doubt && now >= asked_ms + RECHECK_MS)
        });
        let asking = due.map(|(name, action)| {
            action.asked = Some((now, Request::Sent));
            DriverCommand::WatchGoals { action: name.clone() }
        });
        asking.collect()
    }

    /// A server has no goal if the far end has had the request for `status_ms`, and has sent nothing.
    pub fn expire(&mut self, status_ms: u64, heard_since_ms: u64, now: u64) -> Vec<Change> {
        let mut changes = Vec::new();
        for (name, action) in &mut self.0 {
            match action.asked {
                Some((at, Request::Sent)) if heard_since_ms >= at => {
                    action.asked = Some((now, Request::Arrived));
                }
                Some((at, Request::Arrived)) if heard_since_ms >= at + status_ms => {
                    if action.goals.is_empty()
                        || now >= *action.silent_since_ms.get_or_insert(now) + LOST_AFTER_MS
                    {
                        (action.asked, action.silent_since_ms) =
                            (Some((now, Request::Settled)), None);
                        changes.extend(action.end_goals(name, &[], now));
                    } else {
                        action.asked = None;
                    }
                }
                _ => {}
            }
        }
        changes
    }

    /// No status is still awaited that might tell of an active goal.
    pub fn are_known(&self) -> bool {
        self.own().all(|(_, action)| matches!(action.asked, Some((_, Request::Settled))))
    }

    /// When one of the robot's goals last ended.
    pub fn last_end_ms(&self) -> Option<u64> {
        self.own().filter_map(|(_, action)| action.last_end_ms).max()
    }

    pub fn status(
        &mut self,
        name: &str,
        statuses: &[(GoalId, GoalStatus)],
        now: Now,
    ) -> Vec<Change> {
        let Some(action) = self.0.get_mut(name) else { return Vec::new() };
        (action.is_heard, action.asked) = (true, Some((now.mono_ms, Request::Settled)));
        action.silent_since_ms = None;
        if action.origin == Origin::Guessed {
            action.origin = Origin::Known;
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
            // A cancel that came before the goal was accepted is lost.
            action.cancelled_ms = None;
            changes.push(Change { action: name.into(), goal, stage: GoalStage::Started });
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
                action.asked = None;
            }
            (action.unanswered_ms, action.is_absent) = (None, !is_served);
        }
    }

    /// When the oldest cancel that has no answer was sent.
    pub fn unanswered_ms(&self) -> Option<u64> {
        self.0.values().filter_map(|action| action.unanswered_ms).min()
    }
}
