//! Tracks the commands that this console has sent, until each runner has answered.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use hashlink::LinkedHashMap;
use indexmap::{IndexMap, IndexSet};

use crate::{
    clock::Now,
    fleet::{LogLine, words},
    link::{self, Delivery, LinkRequest, OutgoingCommand, RunnerName},
    planner::{self, HaltAll, Recipient},
    protocol::{Action, CommandLogged, Cursor, Level, Method, Millis, Target, TargetKind, new_id},
};

const MAX_NOTES: usize = 500;
const NAMED_RUNNERS: usize = 6;
/// Up to this many commands are remembered, in case a runner reports an outcome late.
const MAX_REMEMBERED: usize = 20_000;

/// A command ready to send. `to` has each runner, and the last of its events that the operator saw.
#[derive(Clone, Debug)]
pub struct Intent {
    pub action: Action,
    /// How messages name the command, such as `halt amr`.
    pub label: String,
    pub to: Vec<(RunnerName, Option<Cursor>)>,
    /// The runners in `to` that are not known to have the target, and get the command just in case.
    pub speculative: BTreeSet<RunnerName>,
}

impl Intent {
    /// Returns `None` if none of the runners allows the action.
    pub fn new<'a>(
        action: Action,
        label: String,
        runners: impl IntoIterator<Item = impl Into<Recipient<'a>>>,
    ) -> Option<Self> {
        let method = action.method();
        let (mut to, mut speculative) = (Vec::new(), BTreeSet::new());
        for Recipient { runner, is_speculative } in runners.into_iter().map(Into::into) {
            if runner.allows(method) || is_speculative && runner.session.is_none() {
                to.push((runner.name.clone(), runner.cursor.clone().filter(|_| !method.is_stop())));
                speculative.extend(is_speculative.then(|| runner.name.clone()));
            }
        }
        (!to.is_empty()).then_some(Self { action, label, to, speculative })
    }
}

pub struct TrackedCommand {
    pub action: Action,
    pub label: String,
    pub sent_mono_ms: u64,
    pub waiting: BTreeSet<RunnerName>,
    unknown: BTreeSet<RunnerName>,
    speculative: BTreeSet<RunnerName>,
    accepted_by: usize,
    batch: u64,
}

/// Counts the commands of one kind that one key press sent, such as a halt of each marked robot.
#[derive(Default)]
struct CommandBatch {
    number: u64,
    opened: Option<(u64, Method)>,
    sent: usize,
    accepted: usize,
    /// The first failure, which the later answers must not push off the screen.
    failure: Option<LogLine>,
}

impl CommandBatch {
    /// Only the last answer stays on screen, so it carries the count for the whole batch.
    fn summed_up(&self, answer: LogLine, method: Method) -> LogLine {
        let Self { sent: count @ 2.., accepted, .. } = *self else { return answer };
        let failure = self.failure.clone().filter(|it| it.level > answer.level);
        let LogLine { level, text } = failure.unwrap_or(answer);
        let text = match method {
            // One runner's count of robots would read as the whole fleet's.
            Method::ReleaseFleet if level == Level::Info => {
                format!("release all: accepted by {accepted} of {count} runners")
            }
            _ if accepted == 0 => text,
            _ => format!("{text} ({accepted} of {count} accepted)"),
        };
        LogLine { level, text }
    }
}

pub struct HaltAllProgress {
    pub plan: HaltAll,
    /// A release has undone the halt, so that its report belongs only in the log.
    pub is_undone: bool,
    /// Something has happened that may change the report shown to the operator.
    pub has_news: bool,
    /// A report on thousands of runners takes milliseconds, so the next waits until this time.
    pub next_report_ms: u64,
    pub shown: Option<LogLine>,
    pub logged: HashSet<String>,
}

pub struct LocalLogEntry {
    pub number: u64,
    pub wall_ms: Millis,
    pub runner: RunnerName,
    pub line: LogLine,
}

#[derive(Default)]
pub struct CommandTracker {
    unsettled: LinkedHashMap<String, TrackedCommand>,
    /// The ids of the unsettled commands for each target, oldest first.
    by_target: HashMap<Target, Vec<String>>,
    /// Stands for the halt of every robot among the pending commands. The planner sends it.
    pub halt_all: Option<TrackedCommand>,
    newest: CommandBatch,
    /// The ids of this console's recent commands, to recognise their entries in the journals.
    own: IndexSet<String>,
    /// The label of this console's newest stop of each target, until something undoes it.
    stopped: IndexMap<Option<Target>, String>,
    /// This console's own lines of the log, oldest first.
    pub notes: VecDeque<LocalLogEntry>,
}

impl CommandTracker {
    /// Returns the command's id, which is the same for every runner, and the requests to send.
    pub fn open(
        &mut self,
        intent: Intent,
        by: &str,
        reason: Option<&str>,
        now: Now,
    ) -> (String, Vec<(RunnerName, LinkRequest)>) {
        let Intent { action, label, mut to, speculative } = intent;
        let command_id = new_id("cmd");
        self.remember_own(&command_id);
        if let Some(target) = action.target().filter(|_| action.method().is_stop()) {
            self.remember_stop(Some(target.clone()), &label);
            // Holding a key down must not queue copies of a stop that is already being resent.
            for earlier in self.sent_to(&target).filter(|sent| sent.action == action) {
                to.retain(|(runner, _)| !earlier.waiting.contains(runner));
            }
        }
        let waiting = BTreeSet::from_iter(to.iter().map(|(runner, _)| runner.clone()));
        let (by, reason) = (by.to_owned(), reason.map(String::from));
        let command = OutgoingCommand {
            command_id: command_id.clone(),
            by,
            reason,
            action: action.clone(),
            seen: None,
        };
        let request = |seen| LinkRequest::Command(OutgoingCommand { seen, ..command.clone() });
        let requests = to.into_iter().map(|(runner, seen)| (runner, request(seen))).collect();
        if self.unsettled.len() % MAX_REMEMBERED == MAX_REMEMBERED - 1 {
            self.close_all(|sent| sent.waiting.is_empty());
        }
        if !waiting.is_empty() {
            let opened = Some((now.mono_ms, action.method()));
            if self.newest.opened != opened || self.newest.accepted > 0 {
                self.newest = CommandBatch {
                    number: self.newest.number + 1,
                    opened,
                    ..CommandBatch::default()
                };
            }
            self.newest.sent += 1;
            if let Some(target) = action.target() {
                self.by_target.entry(target).or_default().push(command_id.clone());
            }
            let mut sent = TrackedCommand::new(action, label, now);
            (sent.waiting, sent.speculative, sent.batch) =
                (waiting, speculative, self.newest.number);
            self.unsettled.insert(command_id.clone(), sent);
        }
        (command_id, requests)
    }

    /// With no target, it is the halt of every robot.
    pub fn remember_stop(&mut self, target: Option<Target>, label: &str) {
        if self.stopped.len() >= MAX_REMEMBERED {
            self.stopped.drain(..MAX_REMEMBERED / 4);
        }
        self.stopped.insert(target, label.into());
    }

    /// If someone else's release or resume undoes a stop of this console, returns that stop's label.
    pub fn undone_by(&mut self, command: &CommandLogged) -> Option<String> {
        let method = Method::named(&command.method)
            .filter(|_| command.result.as_ref().is_some_and(|it| it.changed))?;
        let stays_locked = command.result.as_ref().is_some_and(|it| it.still_locked.is_some());
        let is_robot =
            |target: &Option<Target>| target.as_ref().is_none_or(|it| it.kind == TargetKind::Robot);
        let label = match method {
            Method::ReleaseFleet => {
                let locked = command.result.as_ref().and_then(|it| it.still_locked.as_ref());
                let is_locked = |target: &Option<Target>| {
                    locked
                        .zip(target.as_ref())
                        .is_some_and(|(locked, it)| locked.contains_key(&it.id))
                };
                self.stopped
                    .extract_if(.., |target, _| is_robot(target) && !is_locked(target))
                    .last()?
                    .1
            }
            Method::ReleaseRobot if stays_locked => return None,
            Method::ReleaseRobot | Method::OverrideLocks => {
                match self.stopped.swap_remove(&command.target) {
                    Some(label) => label,
                    None => {
                        format!("{}, for {}", self.stopped.get(&None)?, command.target.as_ref()?.id)
                    }
                }
            }
            Method::ResumeMission | Method::ResumeObjective => {
                self.stopped.swap_remove(&command.target)?
            }
            _ => return None,
        };
        (!self.is_own(&command.command_id)).then_some(label)
    }

    /// Records that this console sent the command, so that it is not announced as someone else's.
    pub fn remember_own(&mut self, command_id: &str) {
        if self.own.len() >= MAX_REMEMBERED {
            self.own.drain(..MAX_REMEMBERED / 4);
        }
        self.own.insert(command_id.into());
    }

    /// Records a runner's answer, and returns the message for the operator, if it deserves one.
    pub fn settle(
        &mut self,
        runner: &RunnerName,
        command_id: &str,
        delivery: &Delivery,
        lacks_target: bool,
        now: Now,
    ) -> Option<LogLine> {
        let sent = self.unsettled.get_mut(command_id)?;
        sent.waiting.remove(runner);
        sent.unknown.remove(runner);
        sent.unknown.extend((*delivery == Delivery::Unknown).then(|| runner.clone()));
        sent.accepted_by += usize::from(matches!(delivery, Delivery::Answered(Ok(_))));
        let is_settled = sent.waiting.is_empty() && sent.unknown.is_empty();
        // A runner that lacks the target is not mentioned, unless it is the last and none accepted.
        let is_reported = !(lacks_target && sent.speculative.contains(runner))
            || is_settled && sent.accepted_by == 0;
        // The console has already said what it acknowledged.
        let is_routine = sent.action.method() == Method::Acknowledge
            && matches!(delivery, Delivery::Answered(Ok(_)));
        let line = planner::outcome(&sent.label, sent.action.method(), delivery, runner);
        let mut shown = line.clone();
        if sent.batch == self.newest.number {
            if is_reported && line.level > Level::Info {
                // A command that failed on any runner is not counted as accepted.
                sent.batch = 0;
                self.newest.failure.get_or_insert_with(|| line.clone());
            } else {
                self.newest.accepted += usize::from(is_settled);
            }
            shown = self.newest.summed_up(shown, sent.action.method());
        }
        if is_settled {
            self.close(command_id);
        }
        // An accepted command is in the runner's journal. Other outcomes are logged here.
        if is_reported && !matches!(delivery, Delivery::Answered(Ok(_))) {
            self.note(runner.clone(), line, now);
        }
        (is_reported && !is_routine).then_some(shown)
    }

    pub fn note(&mut self, runner: RunnerName, line: LogLine, now: Now) {
        let number = self.notes.back().map_or(0, |last| last.number + 1);
        self.notes.push_back(LocalLogEntry { number, wall_ms: now.wall_ms, runner, line });
        if self.notes.len() > MAX_NOTES {
            self.notes.pop_front();
        }
    }

    fn close(&mut self, command_id: &str) -> Option<()> {
        let target = self.unsettled.remove(command_id)?.action.target()?;
        let ids = self.by_target.get_mut(&target)?;
        ids.retain(|id| id != command_id);
        ids.is_empty().then(|| drop(self.by_target.remove(&target)))
    }

    fn close_all(&mut self, is_done: impl Fn(&TrackedCommand) -> bool) {
        let done = self.unsettled.iter().filter(|(_, sent)| is_done(sent));
        for command_id in Vec::from_iter(done.map(|(id, _)| id.clone())) {
            self.close(&command_id);
        }
    }

    /// Stops waiting for a runner that was removed, since it will never answer.
    pub fn forget(&mut self, runner: &RunnerName) {
        for sent in self.unsettled.values_mut() {
            sent.waiting.remove(runner);
            sent.unknown.remove(runner);
        }
        self.close_all(|sent| sent.waiting.is_empty() && sent.unknown.is_empty());
    }

    fn sent_to(
        &self,
        target: &Target,
    ) -> impl DoubleEndedIterator<Item = &TrackedCommand> + use<'_> {
        self.by_target.get(target).into_iter().flatten().filter_map(|id| self.unsettled.get(id))
    }

    pub fn is_own(&self, command_id: &str) -> bool {
        self.own.contains(link::original_id(command_id))
    }

    /// The unanswered commands: the halt of every robot first, and then the oldest first.
    pub fn pending(&self) -> impl Iterator<Item = &TrackedCommand> {
        self.halt_all.iter().chain(self.unsettled.values()).filter(|sent| !sent.waiting.is_empty())
    }

    pub fn pending_stops(&self) -> impl Iterator<Item = &TrackedCommand> {
        self.pending().filter(|sent| sent.action.method().is_stop())
    }

    /// The newest command for a target that a runner known to have the target has not yet answered.
    pub fn pending_for(&self, kind: TargetKind, id: &str) -> Option<&TrackedCommand> {
        self.sent_to(&Target { kind, id: id.into() })
            .rfind(|sent| !sent.waiting.is_subset(&sent.speculative))
    }

    /// The requests that make the links stop resending every pending stop.
    pub fn abandon_requests(&self) -> Vec<(RunnerName, LinkRequest)> {
        let stops = self.unsettled.iter().filter(|(_, sent)| sent.action.method().is_stop());
        let requests = stops.flat_map(|(id, sent)| {
            let abandon = || LinkRequest::Abandon { command_id: id.clone() };
            sent.waiting.iter().map(move |runner| (runner.clone(), abandon()))
        });
        requests.collect()
    }
}

impl TrackedCommand {
    pub fn new(action: Action, label: String, now: Now) -> Self {
        let (waiting, unknown, speculative) = Default::default();
        let sent_mono_ms = now.mono_ms;
        Self {
            action,
            label,
            sent_mono_ms,
            waiting,
            unknown,
            speculative,
            accepted_by: 0,
            batch: 0,
        }
    }

    pub fn waiting_names(&self) -> String {
        words::list(self.waiting.iter(), NAMED_RUNNERS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Accepted, RefusalCode};

    #[test]
    fn the_answers_to_one_key_are_counted_together() {
        let (mut tracker, dock, now) =
            (CommandTracker::default(), RunnerName::from("dock"), Now::default());
        let halt = |tracker: &mut CommandTracker, robot: &str| {
            let action = Action::HaltRobot { robot_id: robot.into() };
            let (label, to) = (format!("halt {robot}"), vec![(dock.clone(), None)]);
            tracker
                .open(Intent { action, label, to, speculative: BTreeSet::new() }, "ana", None, now)
                .0
        };
        let accepted = Delivery::Answered(Ok(Accepted::changed(true)));
        let refused = Delivery::Answered(Err(RefusalCode::NotFound.because("no such robot")));
        let [amr, arm, agv] = ["amr", "arm", "agv"].map(|robot| halt(&mut tracker, robot));
        tracker.settle(&dock, &amr, &accepted, false, now);
        tracker.settle(&dock, &arm, &refused, false, now);
        let last = tracker.settle(&dock, &agv, &accepted, false, now).unwrap();
        assert_eq!(last.text, "halt arm: refused by dock: no such robot (2 of 3 accepted)");
        let alone = halt(&mut tracker, "amr");
        assert_eq!(
            tracker.settle(&dock, &alone, &accepted, false, now).unwrap().text,
            "halt amr: accepted by dock"
        );
    }

    #[test]
    fn a_release_of_all_counts_runners_and_not_the_last_ones_robots() {
        let (mut tracker, now) = (CommandTracker::default(), Now::default());
        let sent = ["dock", "lab"].map(RunnerName::from).map(|runner| {
            let (action, to) = (Action::ReleaseFleet { list: false }, vec![(runner.clone(), None)]);
            let intent =
                Intent { action, label: "release all".into(), to, speculative: BTreeSet::new() };
            (tracker.open(intent, "ana", None, now).0, runner)
        });
        let two = Delivery::Answered(Ok(Accepted { robots: Some(2), ..Accepted::changed(true) }));
        let [_, last] = sent.map(|(id, runner)| tracker.settle(&runner, &id, &two, false, now));
        assert_eq!(last.unwrap().text, "release all: accepted by 2 of 2 runners");
    }
}
