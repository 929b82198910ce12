//! One robot's stop. Cancels and zero velocities go out in bursts until the robot confirms it.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::{
    actions::{ActionOrigin, Actions, Goal, RosAction},
    motion::{Certainty, TrackedMotion, TrackedMotions},
    sensors::Sensors,
};
use crate::{
    clock::Now,
    protocol::{Millis, Movement, StopProgress, StopState},
    ros::driver::{DriverCommand, GoalId, RosMessage},
};

/// A stop sends at least this many bursts, close together, because a topic may drop messages.
const FIRST_BURSTS: u32 = 3;
/// A velocity that was already on its way can arrive after the first zero, and stands this long.
pub const FIRST_BURSTS_EVERY_MS: u64 = 25;
const BURST_EVERY_MS: u64 = 100;
/// A stop that is unconfirmed after this long raises an alert, and its bursts slow down.
const OVERDUE_MS: u64 = 2_000;
const OVERDUE_BURST_EVERY_MS: u64 = 500;
/// To confirm a stop, the robot must stay still this long after the last zero velocity. A robot
/// that another node keeps driving is still only for a moment after each zero.
const HOLD_MS: u64 = 300;
/// Only the source knows which of several goals is its own, so it gets this long to cancel it.
const SOURCE_FIRST_MS: u64 = 150;
const WIDEN_AFTER_MS: u64 = 1_000;
/// How long a stop waits for a goal that the source has sent to appear in the action's status.
const GOAL_ARRIVAL_MS: u64 = 3_000;
/// A halt waits this long for its cancels to be answered. It also cancels any goal that appears
/// within this time, since that goal may have been sent before the halt.
pub const IN_FLIGHT_MS: u64 = 1_000;
const BLIND_CANCEL_EVERY_MS: u64 = 1_000;
/// A guessed action that seems absent is cancelled this seldom, as the bridge logs each failure.
const GUESSED_CANCEL_EVERY_MS: u64 = 5_000;
const MAX_DETAILS: usize = 16;

/// The parts of a robot's state that a stop reads and changes.
pub struct StopContext<'a> {
    pub actions: &'a mut Actions,
    pub motions: &'a mut TrackedMotions,
    pub sensors: &'a Sensors,
    pub now: Now,
}

#[derive(Debug, Default)]
pub struct Stopping {
    at: Millis,
    pub began_ms: u64,
    pub is_halt: bool,
    /// Newer work has started, so only the goals that this stop covered are still cancelled.
    is_superseded: bool,
    pub publishes: IndexMap<String, RosMessage>,
    /// How many bursts have been sent on the current connection.
    pub bursts: u32,
    has_sent: bool,
    pub next_burst_ms: u64,
    published_ms: u64,
    /// The probe sent after this connection's first burst. Its answer proves that the stop arrived.
    pub delivery_probe: Option<u64>,
    delivered_ms: Option<u64>,
    /// Descriptions of what has been sent, for the operator.
    sent: IndexSet<String>,
    /// The stop's state and its cause, once the stop is overdue or confirmed.
    verdict: Option<(StopState, String)>,
    /// The stop is over, and sends nothing more.
    pub is_finished: bool,
}

/// The commands of one burst, and the actions on which that burst widened the stop.
#[derive(Default)]
pub struct Burst {
    pub commands: Vec<DriverCommand>,
    pub widened: Vec<String>,
}

impl Stopping {
    /// Starts a stop, which takes over whatever the `earlier` stop had not finished.
    pub fn new(earlier: Option<Self>, is_halt: bool, now: Now) -> Self {
        let earlier = earlier.filter(|earlier| !earlier.is_finished).unwrap_or_default();
        Self {
            at: now.wall_ms,
            began_ms: now.mono_ms,
            is_halt: is_halt || earlier.is_halt,
            publishes: earlier.publishes,
            ..Self::default()
        }
    }

    /// Restarts a finished stop, because a goal that it covers has appeared late.
    pub fn restart(&mut self, now: Now) {
        self.is_finished = false;
        *self = Self {
            is_superseded: self.is_superseded,
            ..Self::new(Some(std::mem::take(self)), false, now)
        };
    }

    pub fn supersede(&mut self) {
        (self.is_superseded, self.is_halt) = (true, false);
        self.publishes.clear();
    }

    pub fn reconnected(&mut self) {
        (self.bursts, self.next_burst_ms, self.delivery_probe) = (0, 0, None);
    }

    /// Returns true if this answer is the first proof that a stop still in force has arrived.
    pub fn probe_answered(&mut self, number: u64, now: u64) -> bool {
        let is_first_proof =
            self.delivered_ms.is_none() && self.delivery_probe.is_some_and(|own| own <= number);
        self.delivered_ms = is_first_proof.then_some(now).or(self.delivered_ms);
        is_first_proof && !self.is_superseded
    }

    pub fn state(&self) -> StopState {
        match (&self.verdict, self.delivered_ms) {
            (Some((state, _)), _) => *state,
            (None, Some(_)) => StopState::Sent,
            (None, None) => StopState::Sending,
        }
    }

    pub fn what_was_sent(&self) -> Option<String> {
        (!self.sent.is_empty()).then(|| self.sent.iter().join("; "))
    }

    pub fn progress(&self) -> Option<StopProgress> {
        let cause =
            self.verdict.as_ref().map(|(_, cause)| cause.clone()).filter(|it| !it.is_empty());
        let detail = cause.or_else(|| self.what_was_sent());
        (!self.is_superseded).then(|| StopProgress { state: self.state(), at: self.at, detail })
    }

    /// When the stop becomes overdue, if it has not been confirmed by then.
    pub fn overdue_ms(&self) -> u64 {
        self.began_ms + OVERDUE_MS
    }

    fn note(&mut self, words: String) {
        if self.sent.len() < MAX_DETAILS {
            self.sent.insert(words);
        }
    }

    pub fn burst(&mut self, context: &mut StopContext) -> Burst {
        let now = context.now.mono_ms;
        let is_first = !std::mem::replace(&mut self.has_sent, true);
        let widened = self.widen(context);
        let cancels = self.cancels(context);
        let (urgent, blind): (Vec<_>, Vec<_>) = cancels.into_iter().partition(|(name, _)| {
            context.actions.get(name).is_some_and(|action| !action.goals.is_empty())
        });
        let mut cancel = |cancels: Vec<(String, Option<GoalId>)>| {
            let each = cancels.into_iter().map(|(name, goal)| {
                let known =
                    context.actions.get(&name).filter(|it| it.origin != ActionOrigin::Guessed);
                let which = if goal.is_some() { "the goal on" } else { "every goal of" };
                known.inspect(|_| self.note(format!("cancel sent for {which} {name}")));
                context.actions.cancel(&name, goal, now)
            });
            each.collect::<Vec<_>>()
        };
        // Actions with no known goal wait for the second burst, so as not to delay urgent cancels.
        let blind = if is_first && !urgent.is_empty() { Vec::new() } else { blind };
        let (urgent, blind) = (cancel(urgent), cancel(blind));
        let publishes = self.publish(context);
        // In some bridges a cancel that hangs blocks everything behind it. So only the first burst
        // sends cancels ahead of the zero velocities.
        let commands = match is_first {
            true => [urgent, publishes, blind],
            false => [publishes, urgent, blind],
        };
        self.bursts += 1;
        self.next_burst_ms = now
            + match self.bursts {
                ..FIRST_BURSTS => FIRST_BURSTS_EVERY_MS,
                _ if now < self.overdue_ms() => BURST_EVERY_MS,
                _ => OVERDUE_BURST_EVERY_MS,
            };
        Burst { commands: commands.concat(), widened }
    }

    fn publish(&mut self, context: &StopContext) -> Vec<DriverCommand> {
        let now = context.now;
        if self.bursts >= FIRST_BURSTS && context.sensors.movement(now.mono_ms) == Movement::Still {
            return Vec::new();
        }
        let stamp_ns = context.sensors.robot_time_ns(now);
        let each = self.publishes.clone().into_iter().map(|(topic, message)| {
            let what = if matches!(message, RosMessage::Text(_)) { "stop" } else { "zero" };
            self.note(format!("{what} sent to {topic}"));
            self.published_ms = now.mono_ms;
            DriverCommand::Publish { topic, message, stamp_ns }
        });
        each.collect()
    }

    /// The cancels that are due, each as an action and a goal id, or `None` for all its goals.
    fn cancels(&self, context: &StopContext) -> Vec<(String, Option<GoalId>)> {
        let now = context.now.mono_ms;
        let is_still = context.sensors.movement(now) == Movement::Still;
        let needs_cancel = |action: &RosAction| match action.cancelled_ms {
            None => true,
            _ if action.has_status && !action.is_silent() => {
                action.goals.iter().any(|goal| !goal.is_cancelling)
            }
            Some(sent_ms) => {
                // A newly started bridge knows no servers yet, so repeat even a failed cancel.
                let every_ms = match action.origin == ActionOrigin::Guessed && action.is_absent {
                    true => GUESSED_CANCEL_EVERY_MS,
                    false => BLIND_CANCEL_EVERY_MS,
                };
                let is_due = action.awaits_answer() || now >= sent_ms + every_ms;
                is_due && !(is_still && action.goals.is_empty())
            }
        };
        let halted = context.actions.own().filter(|_| self.is_halt).map(|(name, _)| name.as_str());
        let open = || context.motions.targets().filter(|entry| !self.is_over(entry, context));
        let widened = open()
            .filter(|it| it.is_widened && !self.is_superseded)
            .filter_map(TrackedMotion::action);
        let whole: IndexSet<&str> = halted.chain(widened).collect();
        let aimed = open().filter_map(|entry| {
            let (name, action, goal) = matched_goal(entry, context)?;
            let is_sure = action.goals.len() == 1 || entry.certainty == Certainty::Certain;
            let is_turn = is_sure || now >= entry.stopped_ms? + SOURCE_FIRST_MS;
            (is_turn && !goal.is_cancelling && !whole.contains(name))
                .then_some((name, Some(goal.id)))
        });
        let action = |name: &str| context.actions.get(name);
        let whole = whole.iter().filter(|name| action(name).is_some_and(needs_cancel));
        // When cancelling all goals, rclpy skips the one after a goal that refuses. So a repeated
        // cancel also names each goal.
        let each = |name: &&str| {
            let several = action(name).filter(|it| it.goals.len() > 1 && it.cancelled_ms.is_some());
            let goals =
                several.into_iter().flat_map(|it| &it.goals).filter(|goal| !goal.is_cancelling);
            Vec::from_iter(goals.map(|goal| Some(goal.id)))
        };
        let whole =
            whole.flat_map(|name| [None].into_iter().chain(each(name)).map(|goal| (*name, goal)));
        let due = whole.chain(aimed);
        let due = due.filter(|(name, _)| action(name).is_some_and(|it| it.may_cancel(now)));
        due.map(|(name, goal)| (name.into(), goal)).collect()
    }

    /// Widens the stop on each action where cancelling one goal has failed. Returns those actions.
    fn widen(&self, context: &mut StopContext) -> Vec<String> {
        let Some(delivered_ms) = self.delivered_ms.filter(|_| !self.is_superseded) else {
            return Vec::new();
        };
        let overdue = context.motions.targets().filter_map(|entry| {
            let name =
                entry.action().filter(|_| !entry.is_widened && !self.is_over(entry, context))?;
            let action = context.actions.get(name).filter(|it| !(self.is_halt && it.is_own()))?;
            let since_ms = match matched_goal(entry, context) {
                Some((.., goal)) if goal.is_cancelling => return None,
                Some((.., goal)) => goal.first_seen_ms.max(delivered_ms),
                None if has_unmatched_goal(action, context) || !action.has_status => delivered_ms,
                None => return None,
            };
            (context.now.mono_ms >= since_ms + WIDEN_AFTER_MS).then(|| name.to_owned())
        });
        let overdue = Vec::from_iter(overdue.unique());
        overdue.iter().for_each(|name| context.motions.widen(name));
        overdue
    }

    /// Whether a stopped goal is known to have ended, or can be assumed never to have started.
    fn is_over(&self, entry: &TrackedMotion, context: &StopContext) -> bool {
        let action = entry.action().and_then(|name| context.actions.get(name));
        if let Some((_, action, goal)) = matched_goal(entry, context) {
            // The matched goal is still active. If it is not cancelling, the source has its result,
            // and another goal has ended since the stop, the match was wrong and ours is over.
            return entry.has_ended
                && action.last_end_ms >= entry.stopped_ms
                && !goal.is_cancelling;
        }
        let may_be_another = entry.certainty != Certainty::Certain
            && action.is_some_and(|action| has_unmatched_goal(action, context));
        let has_had_time =
            self.delivered_ms.is_some_and(|at| context.now.mono_ms >= at + GOAL_ARRIVAL_MS);
        entry.has_ended || (!may_be_another && (entry.matched.is_some() || has_had_time))
    }

    fn are_targets_over(&self, context: &StopContext) -> bool {
        context.motions.targets().all(|entry| self.is_over(entry, context))
    }

    fn is_confirmed(&self, context: &StopContext) -> bool {
        let now = context.now.mono_ms;
        let Some(delivered_ms) = self.delivered_ms.filter(|_| self.bursts >= FIRST_BURSTS) else {
            return false;
        };
        let still_for_ms = context.sensors.still_for_ms(delivered_ms.max(self.published_ms), now);
        let is_at_rest = still_for_ms.is_some_and(|ms| ms >= HOLD_MS)
            && context.actions.are_known()
            && context.sensors.received_ms() > context.actions.last_end_ms();
        let has_goals = context.actions.busy().next().is_some();
        let is_cancel_out =
            context.actions.unanswered_ms().is_some() && now < delivered_ms + IN_FLIGHT_MS;
        self.are_targets_over(context)
            && match self.is_halt {
                true => is_at_rest && !has_goals && !is_cancel_out,
                // Work outside this stop may go on moving the robot, so then rest is not required.
                false => {
                    is_at_rest
                        || has_goals
                        || self.is_superseded
                        || context.motions.has_live_velocity()
                }
            }
    }

    /// Describes any goal or movement which shows that the stop has not worked.
    fn contrary_evidence(&self, context: &StopContext) -> Option<String> {
        let halted = context.actions.busy().filter(|_| self.is_halt).map(|(name, _)| name.as_str());
        let is_reported = |name: &&str| context.actions.get(name).is_some_and(|it| !it.is_silent());
        let open = context.motions.targets().filter(|entry| !self.is_over(entry, context));
        let aimed = open.filter_map(|entry| Some(matched_goal(entry, context)?.0));
        let has_moved =
            context.sensors.moved_ms.is_some_and(|at| context.now.mono_ms < at + IN_FLIGHT_MS);
        match halted.chain(aimed).find(is_reported) {
            Some(name) => Some(format!("its goal on {name} is still active")),
            None => has_moved.then(|| "its odometry still shows it moving".into()),
        }
    }

    /// Updates the stop's state. `fault` says why the connection is down, if it is, and
    /// `missing_data` names the odometry or status that the robot is not sending.
    pub fn update_state(
        &mut self,
        context: &mut StopContext,
        fault: Option<&str>,
        missing_data: Option<String>,
    ) {
        let is_overdue = context.now.mono_ms >= self.overdue_ms();
        let is_heard = fault.is_none();
        self.verdict = match self.contrary_evidence(context) {
            _ if self.is_confirmed(context) => Some((StopState::Confirmed, String::new())),
            _ if !is_overdue => None,
            _ if self.delivered_ms.is_none() => {
                Some((StopState::Undelivered, fault.unwrap_or("the link is not up yet").into()))
            }
            Some(cause) if is_heard => Some((StopState::NotTakingEffect, cause)),
            _ => match fault.map(String::from).or(missing_data) {
                Some(cause) => Some((StopState::Unconfirmed, cause)),
                // Keep the previous state until a new connection delivers odometry.
                None => self.verdict.take().filter(|(state, _)| {
                    *state != StopState::Undelivered
                        && context.sensors.movement(context.now.mono_ms) != Movement::Still
                }),
            },
        };
        // Zeroes could fight a person's joystick, so only a halt repeats them while unconfirmed.
        let is_all_done = !self.is_halt && is_heard && self.state() == StopState::Unconfirmed;
        self.is_finished =
            self.state() == StopState::Confirmed || (is_all_done && self.are_targets_over(context));
        if self.is_finished {
            context.motions.settle();
        }
    }

    /// True if waiting longer could still let the stop take effect or be confirmed.
    pub fn needs_time(&self, context: &StopContext) -> bool {
        let is_sent = self.delivered_ms.is_some() && self.bursts >= FIRST_BURSTS;
        let is_heard = context.sensors.movement(context.now.mono_ms) != Movement::Unknown;
        !self.is_finished
            && (!is_sent
                || is_heard
                || !self.are_targets_over(context)
                || self.contrary_evidence(context).is_some())
    }
}

/// The active goal that `entry` is matched to, with its action's name and state.
fn matched_goal<'a>(
    entry: &'a TrackedMotion,
    context: &'a StopContext,
) -> Option<(&'a str, &'a RosAction, &'a Goal)> {
    let (name, id) = entry.matched.as_ref()?;
    let action = context.actions.get(name)?;
    Some((name, action, action.goal(*id)?))
}

fn has_unmatched_goal(action: &RosAction, context: &StopContext) -> bool {
    action.goals.iter().any(|goal| !context.motions.is_matched(goal.id))
}
