//! Tests that a halt of all robots leaves each one either halted or named in the report.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;
use serde_json::json;

use super::HaltAll;
use crate::{
    fleet::{
        Fleet,
        script::{Script, now_at},
    },
    link::{Delivery, LinkRequest, OutageKind, OutgoingCommand, RunnerName, Update},
    protocol::{Accepted, Action, Method, RefusalCode, rpc::Role},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum RunnerKind {
    Current,
    /// An older runner, which refuses `fleet/halt` as an unknown method.
    Older,
    /// A runner that never answers `fleet/halt`.
    Ignoring,
    /// A runner that answers `fleet/halt` with success, and does nothing.
    FalselyAccepting,
    WithoutHalt,
    WatchOnly,
    Unreachable,
    /// A runner that was connected, and died in the middle of a step.
    Dead,
}

const KINDS: [RunnerKind; 8] = [
    RunnerKind::Current,
    RunnerKind::Older,
    RunnerKind::Ignoring,
    RunnerKind::FalselyAccepting,
    RunnerKind::WithoutHalt,
    RunnerKind::WatchOnly,
    RunnerKind::Unreachable,
    RunnerKind::Dead,
];

struct Model {
    name: RunnerName,
    kind: RunnerKind,
    robots: Vec<String>,
    /// The one robot whose own halt the runner refuses.
    refused_robot: Option<String>,
    halted: BTreeSet<String>,
    /// The updates that the link has not delivered yet.
    updates: VecDeque<Update>,
    /// Answers have their own queue, because they can arrive before the runner's state.
    answers: VecDeque<Update>,
}

impl Model {
    fn random(number: usize, random: &mut Rng) -> Self {
        let kind = random.choice(KINDS).unwrap();
        let robots =
            Vec::from_iter((0..random.usize(1..5)).map(|robot| format!("r{number}-{robot}.")));
        let mut script = Script::default();
        for robot in &robots {
            // A runner may not list a robot, which is then known only from its missions.
            if random.bool() {
                script.robot(robot, json!({}));
            }
            let mission = json!({"robot_id": robot, "steps": [{"id": "go", "capability": "go"}]});
            script.emit(
                "mission_started",
                json!({"mission_id": format!("mn{robot}"), "mission": mission}),
            );
            script.emit("step_started", json!({"mission_id": format!("mn{robot}"), "step_index": 0, "attempt": 1, "robot_id": robot}));
        }
        let mut updates = VecDeque::from(script.connection());
        let Update::Connected(session) = &mut updates[1] else { unreachable!() };
        match kind {
            RunnerKind::Older | RunnerKind::Ignoring | RunnerKind::FalselyAccepting => {
                session.methods.retain(|name| !name.starts_with("fleet/"))
            }
            RunnerKind::WithoutHalt => session.methods = vec![Method::CancelMission.name().into()],
            RunnerKind::WatchOnly => session.role = Role::Watch,
            RunnerKind::Unreachable => {
                updates.truncate(random.usize(1..4));
                updates.extend(
                    random
                        .bool()
                        .then(|| Update::Down(OutageKind::Unreachable.because("no route"))),
                );
            }
            RunnerKind::Dead => {
                updates.push_back(Update::Down(OutageKind::Exited.because("exited")))
            }
            RunnerKind::Current => {}
        }
        let refused_robot = random.choice(&robots).filter(|_| random.u8(..4) == 0).cloned();
        Self {
            name: format!("dock{number}.").into(),
            kind,
            robots,
            refused_robot,
            halted: BTreeSet::new(),
            updates,
            answers: VecDeque::new(),
        }
    }

    fn receive(&mut self, request: LinkRequest) {
        let LinkRequest::Command(OutgoingCommand { command_id, action, .. }) = request else {
            return;
        };
        let answer = match (self.kind, action) {
            (RunnerKind::Unreachable | RunnerKind::Dead, _)
            | (RunnerKind::Ignoring, Action::HaltFleet { .. }) => {
                return;
            }
            (RunnerKind::WatchOnly, _) => Err(RefusalCode::Forbidden.because("it may only watch")),
            (RunnerKind::Current, Action::HaltFleet { .. }) => {
                self.halted.extend(self.robots.clone());
                Ok(Accepted { robots: Some(self.robots.len()), ..Accepted::changed(true) })
            }
            (RunnerKind::FalselyAccepting, Action::HaltFleet { .. }) => Ok(Accepted::changed(true)),
            (RunnerKind::WithoutHalt, _) | (_, Action::HaltFleet { .. }) => {
                Err(RefusalCode::Unsupported.because("no such method"))
            }
            (_, Action::HaltRobot { robot_id })
                if self.refused_robot.as_ref() != Some(&robot_id) =>
            {
                self.halted.insert(robot_id);
                Ok(Accepted::changed(true))
            }
            _ => Err(RefusalCode::Other.because("it will not")),
        };
        self.answers.push_back(Update::Command { command_id, state: Delivery::Answered(answer) });
    }
}

#[test]
fn a_halt_of_all_leaves_each_robot_halted_or_named() {
    let now = now_at(0);
    for seed in 0..1_000 {
        let mut random = Rng::with_seed(seed);
        let mut models = Vec::from_iter(
            (0..random.usize(1..7)).map(|number| Model::random(number, &mut random)),
        );
        let (mut fleet, mut halt) = (Fleet::default(), HaltAll::new("ana", None, false));
        let pressed_at = random.usize(..3 * models.len());
        for turn in 0..400 {
            let place = random.usize(..models.len());
            let model = &mut models[place];
            let queue = if random.bool() { &mut model.updates } else { &mut model.answers };
            if let Some(update) = queue.pop_front() {
                if let Update::Command { command_id, state } = &update {
                    halt.record_delivery(&model.name, command_id, state);
                }
                fleet.apply(&model.name, update, now);
            }
            if turn < pressed_at {
                continue;
            }
            for (_, model) in models
                .iter_mut()
                .enumerate()
                .filter(|(each, _)| *each == place || turn == pressed_at)
            {
                let requests =
                    fleet.runner(&model.name).map(|runner| halt.next_requests(runner, now));
                requests.into_iter().flatten().for_each(|request| model.receive(request));
            }
            if turn < 60 || turn == 399 {
                let problems = String::from_iter(
                    halt.report(&fleet, now).problems.into_iter().map(|(_, text)| text + "\n"),
                );
                for model in models.iter().filter(|model| fleet.runner(&model.name).is_some()) {
                    let is_known = fleet.runner(&model.name).unwrap().cursor.is_some();
                    for robot in model.robots.iter().filter(|robot| !model.halted.contains(*robot))
                    {
                        let name = if is_known { robot } else { &*model.name };
                        assert!(
                            problems.contains(name),
                            "seed {seed}: {robot} of a {:?} runner is not in:\n{problems}",
                            model.kind
                        );
                    }
                }
            }
        }
        for model in models.iter().filter(|it| {
            matches!(
                it.kind,
                RunnerKind::Current
                    | RunnerKind::Older
                    | RunnerKind::Ignoring
                    | RunnerKind::FalselyAccepting
            )
        }) {
            let left = model.robots.iter().find(|robot| {
                !model.halted.contains(*robot) && model.refused_robot.as_ref() != Some(robot)
            });
            assert_eq!(left, None, "seed {seed}: {:?}", model.kind);
        }
    }
}
