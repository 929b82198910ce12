//! One robot's stop: sent, repeated and widened until the robot's own word confirms it.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::{
    actions::{Action, Actions, Goal, Origin},
    senses::Senses,
    standing::{Certainty, Entry, Standings},
};
use crate::{
    clock::Now,
    protocol::{Millis, Movement, StopProgress, StopState},
    ros::driver::{DriverCommand, GoalId, RosMessage},
};

/// The first rounds are sent whatever the robot says, and close together, since a topic may drop some.
const FIRST_ROUNDS: u32 = 3;
pub const FIRST_ROUNDS_EVERY_MS: u64 = 50;
const ROUND_EVERY_MS: u64 = 100;
/// After this the stop is overdue. That is an alert, and the rounds slow down.
const OVERDUE_MS: u64 = 2_000;
const OVERDUE_ROUND_EVERY_MS: u64 = 500;
/// A robot confirms by staying still this long with no help from zeroes. One that another node
/// keeps driving is still only for a moment after each.
const HOLD_MS: u64 = 300;
/// Where an action has several goals, the source's own cancel gets this long: it knows which is which.
const SOURCE_FIRST_MS: u64 = 150;
const WIDEN_AFTER_MS: u64 = 1_000;
/// How long a goal that the source has sent is waited for, to appear and be cancelled.
const GOAL_ARRIVAL_MS: u64 = 3_000;
/// A halt waits this long for the answers to its cancels, and cancels any goal that appears
/// within this time, since it may have been on its way.
pub const IN_FLIGHT_MS: u64 = 1_000;
const BLIND_CANCEL_EVERY_MS: u64 = 1_000;
/// A bridge logs an error for each cancel of a usual action that the robot does not have.
const GUESSED_CANCEL_EVERY_MS: u64 = 5_000;
const MAX_DETAILS: usize = 16;

/// What a stop looks at, and acts on.
pub struct Scene<'a> {
    pub actions: &'a mut Actions,
    pub standing: &'a mut Standings,
    pub senses: &'a Senses,
    pub now: Now,
}

#[derive(Debug, Default)]
pub struct Stopping {
    at: Millis,
    pub began_ms: u64,
    pub is_halt: bool,
    /// Newer work has started. Only the stopped goals themselves are still cancelled.
    is_superseded: bool,
    pub publishes: IndexMap<String, RosMessage>,
    /// On this connection.
    rounds: u32,
    has_sent: bool,
    pub next_round_ms: u64,
    published_ms: u64,
    /// The probe that followed its first round on this connection.
    pub receipt: Option<u64>,
    delivered_ms: Option<u64>,
    /// What has been sent, in words.
    sent: IndexSet<String>,
    /// Its state and the cause, once it is overdue or confirmed.
    verdict: Option<(StopState, String)>,
    /// Nothing more is sent.
    pub is_finished: bool,
}

/// One round's commands, and the actions to which it has widened a cancel.
#[derive(Default)]
pub struct Round {
    pub commands: Vec<DriverCommand>,
    pub widened: Vec<String>,
}

impl Stopping {
    /// It takes over whatever `earlier` had yet to finish.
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

    /// A goal that it was meant for has appeared after all.
    pub fn take_up_again(&mut self, now: Now) {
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
        (self.rounds, self.next_round_ms, self.receipt) = (0, 0, None);
    }

    /// Returns whether that is news.
    pub fn probe_answered(&mut self, number: u64, now: u64) -> bool {
        let is_news = self.delivered_ms.is_none() && self.receipt.is_some_and(|own| own <= number);
        self.delivered_ms = is_news.then_some(now).or(self.delivered_ms);
        is_news && !self.is_superseded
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

    /// When its state may change though nothing is heard.
    pub fn overdue_ms(&self) -> u64 {
        self.began_ms + OVERDUE_MS
    }

    fn note(&mut self, words: String) {
        if self.sent.len() < MAX_DETAILS {
            self.sent.insert(words);
        }
    }

    pub fn round(&mut self, scene: &mut Scene) -> Round {
        let now = scene.now.mono_ms;
        let is_first = !std::mem::replace(&mut self.has_sent, true);
        let widened = self.widen(scene);
        let cancels = self.cancels(scene);
        let (urgent, blind): (Vec<_>, Vec<_>) = cancels.into_iter().partition(|(name, _)| {
            scene.actions.get(name).is_some_and(|action| !action.goals.is_empty())
        });
        let mut cancel = |cancels: Vec<(String, Option<GoalId>)>| {
            let each = cancels.into_iter().map(|(name, goal)| {
                let known = scene.actions.get(&name).filter(|it| it.origin != Origin::Guessed);
                let which = if goal.is_some() { "the goal on" } else { "every goal of" };
                known.inspect(|_| self.note(format!("cancel sent for {which} {name}")));
                scene.actions.cancel(&name, goal, now)
            });
            each.collect::<Vec<_>>()
        };
        // Cancels of actions with no known goal wait a round, so as not to slow those that matter.
        let blind = if is_first && !urgent.is_empty() { Vec::new() } else { blind };
        let (urgent, blind) = (cancel(urgent), cancel(blind));
        let publishes = self.publish(scene);
        // A call that hangs holds up all that follows it in some bridges. So only the very first
        // round puts a cancel ahead of the zeroes.
        let commands = match is_first {
            true => [urgent, publishes, blind],
            false => [publishes, urgent, blind],
        };
        self.rounds += 1;
        self.next_round_ms = now
            + match self.rounds {
                ..FIRST_ROUNDS => FIRST_ROUNDS_EVERY_MS,
                _ if now < self.overdue_ms() => ROUND_EVERY_MS,
                _ => OVERDUE_ROUND_EVERY_MS,
            };
        Round { commands: commands.concat(), widened }
    }

    fn publish(&mut self, scene: &Scene) -> Vec<DriverCommand> {
        let now = scene.now;
        if self.rounds >= FIRST_ROUNDS && scene.senses.movement(now.mono_ms) == Movement::Still {
            return Vec::new();
        }
        let stamp_ns = scene.senses.robot_time_ns(now);
        let each = self.publishes.clone().into_iter().map(|(topic, message)| {
            let what = if matches!(message, RosMessage::Text(_)) { "stop" } else { "zero" };
            self.note(format!("{what} sent to {topic}"));
            self.published_ms = now.mono_ms;
            DriverCommand::Publish { topic, message, stamp_ns }
        });
        each.collect()
    }

    /// The cancels that are due: each an action, with the one goal that it is aimed at, if it is.
    fn cancels(&self, scene: &Scene) -> Vec<(String, Option<GoalId>)> {
        let now = scene.now.mono_ms;
        let is_still = scene.senses.movement(now) == Movement::Still;
        let needs_cancel = |action: &Action| match action.cancelled_ms {
            None => true,
            _ if action.is_heard && !action.is_silent() => {
                action.goals.iter().any(|goal| !goal.is_cancelling)
            }
            Some(sent_ms) => {
                // Even one that failed is repeated: a bridge that has just started knows no server.
                let every_ms = match action.origin == Origin::Guessed && action.is_absent {
                    true => GUESSED_CANCEL_EVERY_MS,
                    false => BLIND_CANCEL_EVERY_MS,
                };
                let is_due = action.awaits_answer() || now >= sent_ms + every_ms;
                is_due && !(is_still && action.goals.is_empty())
            }
        };
        let halted = scene.actions.own().filter(|_| self.is_halt).map(|(name, _)| name.as_str());
        let open = || scene.standing.targets().filter(|entry| !self.is_over(entry, scene));
        let widened =
            open().filter(|it| it.is_widened && !self.is_superseded).filter_map(Entry::action);
        let whole: IndexSet<&str> = halted.chain(widened).collect();
        let aimed = open().filter_map(|entry| {
            let (name, action, goal) = claimed(entry, scene)?;
            let is_sure = action.goals.len() == 1 || entry.certainty == Certainty::Certain;
            let is_turn = is_sure || now >= entry.stopped_ms? + SOURCE_FIRST_MS;
            (is_turn && !goal.is_cancelling && !whole.contains(name))
                .then_some((name, Some(goal.id)))
        });
        let action = |name: &str| scene.actions.get(name);
        let whole = whole.iter().filter(|name| action(name).is_some_and(needs_cancel));
        // rclpy skips the goal after one that refuses, so a repeat also names each goal.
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

    /// Returns the actions on which a cancel of one goal has had its time.
    fn widen(&self, scene: &mut Scene) -> Vec<String> {
        let Some(delivered_ms) = self.delivered_ms.filter(|_| !self.is_superseded) else {
            return Vec::new();
        };
        let overdue = scene.standing.targets().filter_map(|entry| {
            let name =
                entry.action().filter(|_| !entry.is_widened && !self.is_over(entry, scene))?;
            let action = scene.actions.get(name).filter(|it| !(self.is_halt && it.is_own()))?;
            let since_ms = match claimed(entry, scene) {
                Some((.., goal)) if goal.is_cancelling => return None,
                Some((.., goal)) => goal.first_seen_ms.max(delivered_ms),
                None if has_unclaimed_goal(action, scene) || !action.is_heard => delivered_ms,
                None => return None,
            };
            (scene.now.mono_ms >= since_ms + WIDEN_AFTER_MS).then(|| name.to_owned())
        });
        let overdue = Vec::from_iter(overdue.unique());
        overdue.iter().for_each(|name| scene.standing.widen(name));
        overdue
    }

    /// Whether a stopped goal is known to have ended, or can be taken never to have begun.
    fn is_over(&self, entry: &Entry, scene: &Scene) -> bool {
        let action = entry.action().and_then(|name| scene.actions.get(name));
        if let Some((_, action, goal)) = claimed(entry, scene) {
            // The source has its result and another goal has ended, so the claim was wrong.
            return entry.has_ended
                && action.last_end_ms >= entry.stopped_ms
                && !goal.is_cancelling;
        }
        let may_be_another = entry.certainty != Certainty::Certain
            && action.is_some_and(|action| has_unclaimed_goal(action, scene));
        let has_had_time =
            self.delivered_ms.is_some_and(|at| scene.now.mono_ms >= at + GOAL_ARRIVAL_MS);
        entry.has_ended || (!may_be_another && (entry.claim.is_some() || has_had_time))
    }

    fn are_targets_over(&self, scene: &Scene) -> bool {
        scene.standing.targets().all(|entry| self.is_over(entry, scene))
    }

    fn is_confirmed(&self, scene: &Scene) -> bool {
        let now = scene.now.mono_ms;
        let Some(delivered_ms) = self.delivered_ms.filter(|_| self.rounds >= FIRST_ROUNDS) else {
            return false;
        };
        let still_for_ms = scene.senses.still_for_ms(delivered_ms.max(self.published_ms), now);
        let is_at_rest = still_for_ms.is_some_and(|ms| ms >= HOLD_MS)
            && scene.actions.are_known()
            && scene.senses.received_ms() > scene.actions.last_end_ms();
        let has_goals = scene.actions.busy().next().is_some();
        let is_cancel_out =
            scene.actions.unanswered_ms().is_some() && now < delivered_ms + IN_FLIGHT_MS;
        self.are_targets_over(scene)
            && match self.is_halt {
                true => is_at_rest && !has_goals && !is_cancel_out,
                // Work that the stop does not cover may go on moving the robot.
                false => {
                    is_at_rest
                        || has_goals
                        || self.is_superseded
                        || scene.standing.has_live_velocity()
                }
            }
    }

    /// What the robot says that shows the stop not to have worked.
    fn disobedience(&self, scene: &Scene) -> Option<String> {
        let halted = scene.actions.busy().filter(|_| self.is_halt).map(|(name, _)| name.as_str());
        let is_reported = |name: &&str| scene.actions.get(name).is_some_and(|it| !it.is_silent());
        let open = scene.standing.targets().filter(|entry| !self.is_over(entry, scene));
        let aimed = open.filter_map(|entry| Some(claimed(entry, scene)?.0));
        let has_moved =
            scene.senses.moved_ms.is_some_and(|at| scene.now.mono_ms < at + IN_FLIGHT_MS);
        match halted.chain(aimed).find(is_reported) {
            Some(name) => Some(format!("its goal on {name} is still active")),
            None => has_moved.then(|| "its odometry still shows it moving".into()),
        }
    }

    /// `fault` is why the connection is down, and `missing_word` what the robot does not say.
    pub fn judge(&mut self, scene: &mut Scene, fault: Option<&str>, missing_word: Option<String>) {
        let is_overdue = scene.now.mono_ms >= self.overdue_ms();
        let is_heard = fault.is_none();
        self.verdict = match self.disobedience(scene) {
            _ if self.is_confirmed(scene) => Some((StopState::Confirmed, String::new())),
            _ if !is_overdue => None,
            _ if self.delivered_ms.is_none() => {
                Some((StopState::Undelivered, fault.unwrap_or("the link is not up yet").into()))
            }
            Some(cause) if is_heard => Some((StopState::NotTakingEffect, cause)),
            _ => match fault.map(String::from).or(missing_word) {
                Some(cause) => Some((StopState::Unconfirmed, cause)),
                // While a new connection has yet to bring odometry, nothing has changed.
                None => self.verdict.take().filter(|(state, _)| {
                    *state != StopState::Undelivered
                        && scene.senses.movement(scene.now.mono_ms) != Movement::Still
                }),
            },
        };
        // Short of a halt, zeroes that nothing can confirm must not fight a person for ever.
        let is_all_done = !self.is_halt && is_heard && self.state() == StopState::Unconfirmed;
        self.is_finished =
            self.state() == StopState::Confirmed || (is_all_done && self.are_targets_over(scene));
        if self.is_finished {
            scene.standing.settle();
        }
    }

    /// More time could still make it take effect, or be confirmed.
    pub fn needs_time(&self, scene: &Scene) -> bool {
        let is_sent = self.delivered_ms.is_some() && self.rounds >= FIRST_ROUNDS;
        let is_heard = scene.senses.movement(scene.now.mono_ms) != Movement::Unknown;
        !self.is_finished
            && (!is_sent
                || is_heard
                || !self.are_targets_over(scene)
                || self.disobedience(scene).is_some())
    }
}

/// The active goal that `entry` is taken for, with its action.
fn claimed<'a>(entry: &'a Entry, scene: &'a Scene) -> Option<(&'a str, &'a Action, &'a Goal)> {
    let (name, id) = entry.claim.as_ref()?;
    let action = scene.actions.get(name)?;
    Some((name, action, action.goal(*id)?))
}

fn has_unclaimed_goal(action: &Action, scene: &Scene) -> bool {
    action.goals.iter().any(|goal| !scene.standing.claims(goal.id))
}
