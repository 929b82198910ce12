//! One robot under virtual time, behind a driver that answers at once.

use super::*;
use crate::{
    control::{goals::GoalStage, robot_link::AdmittedStep, source::StopRequest},
    fleet::script::now_at,
    protocol::{Movement, StopState},
    ros::{
        MotionKind, SourceMotion,
        driver::{GoalStatus, Odometry, RosMessage},
    },
};

const NAVIGATE: &str = "/amr/navigate_to_pose";

pub fn spec(robot_id: &str, namespace: &str) -> RobotSpec {
    RobotSpec {
        robot_id: robot_id.into(),
        endpoint: Ok(Endpoint::rosbridge("ws://bridge:9090").unwrap()),
        namespaces: vec![namespace.into()],
        actions: Vec::new(),
        velocity_topics: Vec::new(),
    }
}

struct Rig {
    link: RobotLinkMachine,
    time: u64,
    /// The odometry that the robot sends, if it sends any.
    odometry: Option<Odometry>,
    answers_probes: bool,
    answers_cancels: bool,
    /// If false, the bridge sends no status and fails every cancel, as when it has just started.
    knows_server: bool,
    goals: Vec<u8>,
    sent: Vec<DriverCommand>,
    statuses: Vec<RobotLinkStatus>,
    notices: Vec<String>,
    stages: Vec<GoalStage>,
}

impl Rig {
    fn new() -> Self {
        Self::with(RobotLinkSettings::default())
    }

    fn with(settings: RobotLinkSettings) -> Self {
        let (goals, sent, statuses, notices, stages) = Default::default();
        let (link, odometry) = (RobotLinkMachine::new(settings), Some(Odometry::default()));
        let mut rig = Self {
            link,
            time: 0,
            odometry,
            answers_probes: true,
            answers_cancels: true,
            knows_server: true,
            goals,
            sent,
            statuses,
            notices,
            stages,
        };
        rig.tell(RobotLinkInput::Robots(vec![spec("amr", "/amr")])).wait(2_000).sent.clear();
        rig
    }

    fn tell(&mut self, input: RobotLinkInput) -> &mut Self {
        self.link.handle(input, now_at(self.time));
        self.answer()
    }

    fn hear(&mut self, event: DriverEvent) -> &mut Self {
        self.link.handle_driver_event("amr", event, now_at(self.time));
        self.answer()
    }

    fn answer(&mut self) -> &mut Self {
        let mut answers = Vec::new();
        for output in self.link.take_outputs() {
            match output {
                RobotLinkOutput::Report(RobotLinkEvent::Status { status, .. }) => {
                    self.statuses.push(status)
                }
                RobotLinkOutput::Report(RobotLinkEvent::Notice(notice)) => {
                    self.notices.push(notice.message)
                }
                RobotLinkOutput::Report(RobotLinkEvent::Goal(goal)) => self.stages.push(goal.stage),
                RobotLinkOutput::Report(_) => {}
                RobotLinkOutput::Command { command, .. } => {
                    answers.extend(match command.clone() {
                        DriverCommand::Connect => Some(DriverEvent::Connected),
                        DriverCommand::Probe(number) if self.answers_probes => {
                            Some(DriverEvent::ProbeAnswered(number))
                        }
                        DriverCommand::ListActions => {
                            Some(DriverEvent::Actions(vec![NAVIGATE.into(), "/arm/pick".into()]))
                        }
                        DriverCommand::WatchGoals { .. }
                            if self.knows_server && !self.goals.is_empty() =>
                        {
                            Some(self.status_event())
                        }
                        DriverCommand::Cancel { action, .. } if self.answers_cancels => {
                            Some(DriverEvent::CancelAnswered {
                                action,
                                is_served: self.knows_server,
                            })
                        }
                        _ => None,
                    });
                    self.sent.push(command);
                }
            }
        }
        answers.into_iter().for_each(|event| _ = self.hear(event));
        self
    }

    fn wait(&mut self, ms: u64) -> &mut Self {
        for _ in 0..ms / 10 {
            self.time += 10;
            if let Some(odometry) = self.odometry.clone().filter(|_| self.time.is_multiple_of(100))
            {
                self.hear(DriverEvent::Odometry(odometry));
            }
            self.link.tick(now_at(self.time));
            self.answer();
        }
        self
    }

    fn drive(&mut self, linear: f64) -> &mut Self {
        self.odometry = Some(Odometry { linear, ..Odometry::default() });
        self
    }

    fn status_event(&self) -> DriverEvent {
        let goals = self.goals.iter().map(|id| ([*id; 16], GoalStatus::Running));
        DriverEvent::Goals { action: NAVIGATE.into(), goals: goals.collect() }
    }

    /// Reports that exactly these goals are active.
    fn run_goals(&mut self, ids: &[u8]) -> &mut Self {
        self.goals = ids.into();
        self.hear(self.status_event())
    }

    fn stop(&mut self, scope: StopScope) -> &mut Self {
        self.tell(RobotLinkInput::Instruction(RobotLinkInstruction::Stop(StopRequest::new(
            vec!["amr".into()],
            scope,
        ))))
    }

    fn cancel(&mut self) -> &mut Self {
        self.stop(StopScope::Missions(vec!["mn_1".into()]))
    }

    fn source_sends(&mut self, kind: MotionKind, must_finish: bool) -> &mut Self {
        let motion = SourceMotion {
            id: 1,
            kind,
            mission_id: Some("mn_1".into()),
            by_operator: false,
            must_finish,
        };
        self.tell(RobotLinkInput::Began { robot_ids: vec!["amr".into()], motion })
    }

    fn source_sends_goal(&mut self) -> &mut Self {
        self.source_sends(MotionKind::Goal { action: NAVIGATE.into() }, false)
    }

    fn admit(&mut self, mission_id: &str) -> &mut Self {
        let step = Some(AdmittedStep { mission_id: mission_id.into(), must_finish: false });
        self.tell(RobotLinkInput::Instruction(RobotLinkInstruction::Work {
            robot_id: "amr".into(),
            step,
        }))
    }

    /// The stops sent since the last call, without repeats: `zero`, `cancel all` or `cancel 2`.
    fn stops(&mut self) -> Vec<String> {
        let stops = self.sent.drain(..).filter_map(|command| match command {
            DriverCommand::Publish { .. } => Some("zero".into()),
            DriverCommand::Cancel { action, .. } if action != NAVIGATE => {
                Some(format!("cancel on {action}"))
            }
            DriverCommand::Cancel { goal, .. } => {
                Some(goal.map_or("cancel all".into(), |id| format!("cancel {}", id[0])))
            }
            _ => None,
        });
        Vec::from_iter(indexmap::IndexSet::<String>::from_iter(stops))
    }

    fn state(&self) -> (Movement, Option<StopState>) {
        let status = self.statuses.last().unwrap();
        (status.movement, status.stop.as_ref().map(|stop| stop.state))
    }
}

#[test]
fn a_halt_is_repeated_until_the_robot_is_still_and_then_never_again() {
    let mut rig = Rig::new();
    rig.drive(0.5).run_goals(&[1]).wait(200).stop(StopScope::Halt);
    assert_eq!(rig.stops(), ["cancel all", "zero"]);
    assert_eq!(rig.wait(2_500).state(), (Movement::Moving, Some(StopState::NotTakingEffect)));
    rig.stops();
    assert_eq!(rig.wait(600).stops(), ["zero", "cancel all"]);
    assert_eq!(rig.drive(0.0).run_goals(&[]).wait(100).state().0, Movement::Still);
    assert_eq!(rig.wait(500).state(), (Movement::Still, Some(StopState::Confirmed)));
    rig.stops();
    assert_eq!(rig.drive(0.2).run_goals(&[2]).wait(5_000).stops(), [""; 0]);
    assert_eq!(rig.state(), (Movement::Moving, Some(StopState::Confirmed)));
}

#[test]
fn a_halt_waits_for_a_goal_of_the_sources_that_has_not_appeared_and_cancels_it_however_late() {
    let mut rig = Rig::new();
    assert_eq!(
        rig.source_sends_goal().stop(StopScope::Halt).wait(2_500).state(),
        (Movement::Still, Some(StopState::Sent))
    );
    assert_eq!(rig.wait(60_000).state().1, Some(StopState::Confirmed));
    rig.stops();
    assert!(rig.run_goals(&[1]).stops().contains(&"cancel all".into()));
    assert_eq!(rig.state(), (Movement::Moving, Some(StopState::Sent)));
}

#[test]
fn a_cancel_aims_at_its_own_goal_and_widens_only_if_that_fails() {
    let mut rig = Rig::new();
    rig.drive(0.5)
        .run_goals(&[1])
        .wait(500)
        .source_sends_goal()
        .run_goals(&[1, 2])
        .run_goals(&[1, 2, 3]);
    assert_eq!(rig.cancel().wait(900).stops(), ["cancel 2"]);
    assert_eq!(rig.notices, [""; 0]);
    assert!(rig.wait(300).stops().contains(&"cancel all".into()));
    assert!(rig.notices[0].contains("every goal of /amr/navigate_to_pose"));
}

#[test]
fn a_cancel_is_confirmed_while_anothers_goal_goes_on() {
    let mut rig = Rig::new();
    // The other node's goal began so recently that it is at first mistaken for the source's.
    rig.drive(0.5)
        .run_goals(&[1])
        .source_sends_goal()
        .wait(20)
        .run_goals(&[1, 2])
        .cancel()
        .wait(200);
    rig.run_goals(&[1]).tell(RobotLinkInput::Ended { id: 1 }).wait(3_000);
    assert_eq!(rig.stops(), ["cancel 2"]);
    assert_eq!(rig.state(), (Movement::Moving, Some(StopState::Confirmed)));
}

#[test]
fn only_a_halt_cancels_a_goal_that_must_finish() {
    let mut rig = Rig::new();
    rig.source_sends(MotionKind::Goal { action: NAVIGATE.into() }, true).run_goals(&[1]);
    assert_eq!(rig.cancel().wait(2_000).stops(), [""; 0]);
    assert_eq!(rig.stop(StopScope::Halt).stops(), ["cancel all", "zero"]);
}

#[test]
fn newer_work_ends_the_zeroes_and_the_widening_but_not_the_cancel_of_the_old_goal() {
    let mut rig = Rig::new();
    rig.drive(0.5).source_sends_goal().run_goals(&[1]).stop(StopScope::Halt).wait(200).stops();
    assert_eq!(rig.admit("mn_2").run_goals(&[1, 2]).wait(5_000).stops(), ["cancel 1"]);
    assert_eq!(rig.state(), (Movement::Moving, None));
}

#[test]
fn a_goal_that_an_attempt_left_running_is_cancelled_before_its_retry() {
    let mut rig =
        Rig::with(RobotLinkSettings { infers_goals: true, ..RobotLinkSettings::default() });
    rig.admit("mn_1").wait(50).run_goals(&[1]);
    let failed = RobotLinkInstruction::AttemptEnded { mission_id: "mn_1".into(), is_retried: true };
    assert_eq!(rig.tell(RobotLinkInput::Instruction(failed)).stops(), ["cancel 1"]);
}

#[test]
fn without_odometry_a_halt_is_repeated_and_a_cancel_is_not() {
    let mut rig = Rig::new();
    rig.odometry = None;
    let zero = MotionKind::Published {
        topic: "/amr/cmd_vel".into(),
        ending: RosMessage::Zero { is_stamped: None },
    };
    assert_eq!(rig.wait(9_000).source_sends(zero, false).cancel().wait(3_000).stops(), ["zero"]);
    assert_eq!(rig.wait(3_000).stops(), [""; 0]);
    rig.stop(StopScope::Halt).wait(60_000).stops();
    assert!(rig.wait(1_000).stops().contains(&"zero".into()));
    assert_eq!(rig.state(), (Movement::Unknown, Some(StopState::Unconfirmed)));
    assert_eq!(
        rig.statuses.last().unwrap().caveat.as_deref(),
        Some("no odometry comes on /amr/odom")
    );
}

#[test]
fn a_stop_goes_again_on_a_new_connection_if_a_probe_or_a_cancel_has_no_answer() {
    for (answers_probes, answers_cancels) in [(false, true), (true, false)] {
        let mut rig = Rig::new();
        rig.drive(0.5).run_goals(&[1]);
        (rig.answers_probes, rig.answers_cancels) = (answers_probes, answers_cancels);
        rig.stop(StopScope::Halt).wait(1_600);
        let redial =
            rig.sent.iter().position(|command| *command == DriverCommand::Connect).unwrap();
        assert!(
            matches!(rig.sent[redial + 1], DriverCommand::Publish { .. }),
            "the zero goes first"
        );
    }
}

#[test]
fn odometry_that_may_have_waited_in_a_queue_is_not_believed() {
    let mut rig = Rig::new();
    rig.answers_probes = false;
    assert_eq!(rig.state().0, Movement::Still);
    assert_eq!(rig.wait(MAX_READING_AGE_MS).state().0, Movement::Unknown);
}

#[test]
fn a_pose_that_moves_is_movement_and_numbers_that_are_not_finite_are_nothing() {
    let mut rig = Rig::new();
    rig.odometry = Some(Odometry { x: 0.1, ..Odometry::default() });
    assert_eq!(rig.wait(200).state().0, Movement::Moving);
    assert_eq!(rig.wait(2_000).state().0, Movement::Still);
    assert_eq!(rig.drive(f64::NAN).wait(200).state().0, Movement::Unknown);
}

#[test]
fn a_robot_that_flickers_is_not_a_flood_of_events() {
    let mut rig = Rig::new();
    rig.statuses.clear();
    (0..50).for_each(|_| _ = rig.drive(0.1).wait(100).drive(0.0).wait(100));
    assert!((2..=22).contains(&rig.statuses.len()), "{} in 10 seconds", rig.statuses.len());
}

#[test]
fn a_halt_from_before_the_robots_are_listed_is_sent_unless_it_has_been_released() {
    for is_released in [false, true] {
        let mut rig = Rig::new();
        rig.tell(RobotLinkInput::Robots(Vec::new())).stop(StopScope::Halt);
        if is_released {
            rig.tell(RobotLinkInput::Instruction(RobotLinkInstruction::Released {
                robot_id: "amr".into(),
            }));
        }
        let stops = rig.tell(RobotLinkInput::Robots(vec![spec("amr", "/amr")])).stops();
        assert_eq!(stops.is_empty(), is_released);
    }
}

#[test]
fn a_halt_keeps_cancelling_through_a_bridge_that_has_yet_to_find_the_server() {
    for seconds in [3, 20] {
        let mut rig = Rig::new();
        rig.drive(0.5).run_goals(&[1]).wait(500).knows_server = false;
        rig.hear(DriverEvent::Lost("reset".into()))
            .stop(StopScope::Halt)
            .wait(seconds * 1_000)
            .sent
            .clear();
        rig.knows_server = true;
        rig.wait(1_500);
        assert!(rig.sent.contains(&DriverCommand::Cancel { action: NAVIGATE.into(), goal: None }));
        assert_eq!(rig.statuses.last().unwrap().goals, [NAVIGATE]);
    }
}

#[test]
fn a_silent_servers_goal_is_unknown_and_is_given_up_only_after_a_long_time() {
    let mut rig = Rig::new();
    rig.run_goals(&[1]).knows_server = false;
    assert_eq!(rig.wait(9_000).statuses.last().unwrap().movement, Movement::Unknown);
    rig.knows_server = true;
    assert_eq!(rig.wait(2_000).statuses.last().unwrap().movement, Movement::Moving);
    assert_eq!(rig.stages, [GoalStage::Started]);
    rig.knows_server = false;
    assert_eq!(rig.wait(16_000).statuses.last().unwrap().movement, Movement::Still);
    assert_eq!(rig.stages, [GoalStage::Started, GoalStage::Lost]);
}

#[test]
fn a_goal_whose_status_the_bridge_missed_is_found_and_an_idle_robot_stays_still_meanwhile() {
    for (idle_ms, found_within_ms) in [(0, 3_000), (600_000, 61_000)] {
        let mut rig = Rig::new();
        let statuses = rig.statuses.len();
        rig.wait(idle_ms);
        assert_eq!((rig.statuses.len(), rig.state().0), (statuses, Movement::Still));
        let is_request = |it: &&DriverCommand| matches!(it, DriverCommand::WatchGoals { .. });
        assert!(rig.sent.iter().filter(is_request).count() <= 15);
        rig.goals = vec![1];
        assert_eq!(rig.wait(found_within_ms).state().0, Movement::Moving);
    }
}

#[test]
fn an_action_that_the_user_names_and_the_robot_lacks_is_pointed_out() {
    let (actions, left_alone) = (vec!["navigate".parse().unwrap()], vec!["grip".parse().unwrap()]);
    let names = crate::ros::GivenNames { actions, left_alone, ..Default::default() };
    let rig = Rig::with(RobotLinkSettings { names, ..RobotLinkSettings::default() });
    let status = rig.statuses.last().unwrap();
    assert_eq!(status.actions, [NAVIGATE]);
    assert_eq!(
        status.caveat.as_deref(),
        Some("it has no action /amr/navigate, /amr/grip: check the name")
    );
}
