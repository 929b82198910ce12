//! After a halt or a cancel: whether its stop went out, and with `--wait` the robot's own word.

use clap::Args;
use indexmap::IndexMap;
use serde_json::json;

use super::{Failure, client::Client, output, sent::Sent, target::NamedTarget};
use crate::{
    clock::Now,
    fleet::{RobotView, RunnerView, words},
    planner,
    protocol::{Millis, Movement, StopSent, StopState},
};

/// How long word that a stop went out is waited for. A runner calls one failed after 3 seconds.
const STOP_SEQUENCE_MS: u64 = 3_500;
const NO_WORD: &str = " may be moving: there is no word that its stop went out";

#[derive(Args)]
pub struct Confirmation {
    /// Succeed only once the robot itself confirms that it has stopped
    #[arg(long)]
    pub wait: bool,
    /// How long to wait for that
    #[arg(long, value_name = "SECONDS", default_value = "10", requires = "wait", value_parser = milliseconds)]
    timeout: u64,
}

fn milliseconds(text: &str) -> Result<u64, &'static str> {
    let seconds = text.trim().trim_end_matches('s').parse::<f64>().ok();
    let seconds = seconds.filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(|seconds| (seconds * 1_000.0) as u64).ok_or("give a number of seconds, up to a day")
}

/// What is known of one robot's halt, leaving out whatever is from before it.
struct Halting<'a> {
    robot: RobotView<'a>,
    sequence: Option<&'a StopSent>,
    /// How it stands on each runner's own link.
    states: Vec<StopState>,
    has_own_link: bool,
}

impl<'a> Halting<'a> {
    fn of(client: &'a Client, robot_id: &str, since_wall_ms: Millis) -> Option<Self> {
        let now = Now::read();
        let robot = client.fleet.robot(robot_id, now)?;
        // The two clocks are compared to the millisecond, and each was rounded.
        let is_fresh = |runner: &RunnerView, at| runner.wall_time(at, now) + 2 >= since_wall_ms;
        let sequence = robot.last_stop().filter(|(runner, stop)| is_fresh(runner, stop.at));
        let stops = robot.link_stops().filter(|(runner, stop)| is_fresh(runner, stop.at));
        let states = stops.map(|(_, stop)| stop.state).collect();
        let has_own_link = robot.records().any(|(_, record)| record.own_link.is_some());
        Some(Self { robot, sequence: sequence.map(|(_, stop)| &stop.value), states, has_own_link })
    }

    fn is_delivered(&self) -> bool {
        let is_past_sending =
            |state: &StopState| !matches!(state, StopState::Sending | StopState::Undelivered);
        !self.has_own_link || self.states.iter().any(is_past_sending)
    }

    /// Nothing more will be learnt by waiting for word that it went out.
    fn is_told(&self) -> bool {
        self.sequence.is_some_and(|stop| !stop.ok || self.is_delivered())
    }

    fn is_confirmed(&self) -> bool {
        let is_sent = match self.has_own_link {
            true => self.states.contains(&StopState::Confirmed),
            false => self.sequence.is_some_and(|stop| stop.ok),
        };
        is_sent && self.robot.movement() == Movement::Still
    }

    /// What went out, or else why that is not known, in words that follow the robot's id.
    fn outcome(&self) -> Result<String, String> {
        let (id, link_detail) =
            (self.robot.id, self.robot.link_stop().and_then(|stop| stop.detail.as_deref()));
        match self.sequence {
            Some(StopSent { ok: false, detail, .. }) => {
                let detail =
                    detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
                Err(format!(" may be moving: its STOP SEQUENCE FAILED{detail}"))
            }
            _ if !self.is_delivered() => Err(format!(" may be moving: {}", doubt(&self.robot))),
            None if self.has_own_link => Err(format!(
                ": {}; reins's own link sent the stop, but there is no word that the agent's server has taken the halt",
                self.robot.movement().word()
            )),
            None => Err(NO_WORD.into()),
            Some(stop) => {
                let sent = link_detail.or(stop.detail.as_deref()).unwrap_or("stop sequence sent");
                let state = planner::movement_words(&self.robot).map(|it| format!("; {it}"));
                let caveat =
                    self.robot.caveat().filter(|_| self.robot.movement() == Movement::Unknown);
                let caveat = caveat.map(|it| format!(" ({it})")).unwrap_or_default();
                Ok(format!("{id}: {sent}{}{caveat}", state.unwrap_or_default()))
            }
        }
    }
}

/// Why a robot has not confirmed a stop.
fn doubt(robot: &RobotView) -> String {
    let stop = robot.link_stop().filter(|stop| stop.state == StopState::Unconfirmed);
    match (planner::alarm_words(robot), robot.movement()) {
        (Some(alarm), _) => alarm,
        (_, Movement::Moving) => planner::movement_words(robot).unwrap_or_default(),
        (_, Movement::Still) => "it is still, but work that was sent to it may yet begin".into(),
        _ => {
            let cause = stop.and_then(|stop| stop.detail.as_deref()).or(robot.caveat());
            cause.unwrap_or("its runner does not say whether it moves").into()
        }
    }
}

#[derive(Clone, Copy)]
pub struct Reporting {
    pub began: Now,
    pub json: bool,
    /// A robot whose stop went out gets a line too.
    pub names_successes: bool,
}

/// Waits until `is_done` has held for each robot. It looks no further than the first for which it
/// does not, so that a large fleet is not gone through after every event.
async fn await_each(
    client: &mut Client,
    robots: &[String],
    longest_ms: u64,
    is_done: impl Fn(&Client, &str) -> bool,
) {
    let deadline = Now::read().mono_ms + longest_ms;
    for id in robots {
        while !is_done(client, id) {
            if !client.advance(deadline).await {
                return;
            }
        }
    }
}

pub async fn report_halts(
    client: &mut Client,
    sent: &mut Sent<'_>,
    halted: Vec<String>,
    confirmation: &Confirmation,
    Reporting { began, json, names_successes }: Reporting,
) -> Result<(), Failure> {
    if confirmation.wait {
        let is_confirmed = |client: &Client, id: &str| {
            Halting::of(client, id, began.wall_ms).is_some_and(|it| it.is_confirmed())
        };
        return confirmation.await_robots(client, sent, &halted, began, json, is_confirmed).await;
    }
    let is_told = |client: &Client, id: &str| {
        Halting::of(client, id, began.wall_ms).is_some_and(|it| it.is_told())
    };
    await_each(client, &halted, STOP_SEQUENCE_MS, is_told).await;
    let mut doubts = IndexMap::<String, Vec<&str>>::new();
    for id in &halted {
        let outcome = Halting::of(client, id, began.wall_ms).map(|halting| halting.outcome());
        match outcome.unwrap_or_else(|| Err(NO_WORD.into())) {
            Ok(line) if names_successes && !json => drop(output::line(&line)?),
            Ok(_) => {}
            Err(doubt) => doubts.entry(doubt).or_default().push(id),
        }
    }
    doubts.iter().for_each(|(doubt, robots)| sent.refuse(&format!("{}{doubt}", robots.join(", "))));
    Ok(())
}

/// Waits for the work to end, and then for its robots.
pub async fn await_cancel(
    client: &mut Client,
    sent: &mut Sent<'_>,
    target: &NamedTarget,
    confirmation: &Confirmation,
    began: Now,
    json: bool,
) -> Result<(), Failure> {
    let has_ended = |client: &Client| match target.mission(client) {
        Some((_, mission)) => mission.is_over(),
        None => client.fleet.objective(&target.id, Now::read()).is_some_and(|view| {
            view.record().phase != crate::protocol::Phase::Active && !view.has_round_in_flight()
        }),
    };
    client.wait_for(confirmation.left_ms(began), has_ended).await;
    let robots = robots_of(client, target);
    if !has_ended(client) {
        let alarms = robots
            .iter()
            .filter_map(|id| planner::alarm_words(&client.fleet.robot(id, Now::read())?));
        let alarms = String::from_iter(alarms.map(|alarm| format!("; {alarm}")));
        sent.refuse(&format!(
            "{} has not ended within {}{alarms}",
            target.id,
            words::duration(confirmation.timeout)
        ));
        return Ok(());
    }
    let is_confirmed = |client: &Client, id: &str| {
        client.fleet.robot(id, Now::read()).is_some_and(|robot| match robot.link_stop() {
            Some(stop) => {
                stop.state == StopState::Confirmed && robot.movement() != Movement::Unknown
            }
            None => robot.movement() == Movement::Still,
        })
    };
    confirmation.await_robots(client, sent, &robots, began, json, is_confirmed).await
}

/// The robots that a mission or an objective may have moved.
fn robots_of(client: &Client, target: &NamedTarget) -> Vec<String> {
    let objective = client.fleet.objective(&target.id, Now::read());
    let rounds = objective.iter().flat_map(|view| view.rounds(1));
    let missions = rounds
        .filter_map(|round| round.work.mission())
        .chain(target.mission(client).map(|(_, it)| it));
    let moved =
        missions.flat_map(|mission| mission.begun_steps().map(|step| step.robot().to_string()));
    // An agent's direct calls can have gone to any robot of its runner.
    let agents =
        objective.iter().filter(|view| view.updated().agent_budget).flat_map(|view| view.runners());
    let any = agents.flat_map(|runner| runner.record.robots()).map(|robot| robot.robot_id.clone());
    Vec::from_iter(indexmap::IndexSet::<String>::from_iter(moved.chain(any)))
}

impl Confirmation {
    fn left_ms(&self, began: Now) -> u64 {
        (began.mono_ms + self.timeout).saturating_sub(Now::read().mono_ms)
    }

    async fn await_robots(
        &self,
        client: &mut Client,
        sent: &mut Sent<'_>,
        robots: &[String],
        began: Now,
        json: bool,
        is_confirmed: impl Fn(&Client, &str) -> bool,
    ) -> Result<(), Failure> {
        await_each(client, robots, self.left_ms(began), &is_confirmed).await;
        let mut doubts = IndexMap::<String, Vec<&str>>::new();
        for id in robots {
            let (robot, confirmed) =
                (client.fleet.robot(id, Now::read()), is_confirmed(client, id));
            let movement = robot.as_ref().map(RobotView::movement).unwrap_or_default();
            if json {
                output::json(
                    &json!({ "robot_id": id, "confirmed": confirmed, "movement": movement }),
                )?;
            } else if confirmed {
                let state = if movement == Movement::Still {
                    "still"
                } else {
                    "that work has stopped, and other work goes on"
                };
                output::line(&format!("{id}: {state}, by the robot's own word"))?;
            }
            if !confirmed {
                let cause = robot.as_ref().map_or("its runner does not list it".into(), doubt);
                doubts.entry(cause).or_default().push(id);
            }
        }
        for (cause, robots) in doubts {
            let (robots, verb) =
                (robots.join(", "), if robots.len() == 1 { "has" } else { "have" });
            sent.refuse(&format!(
                "{robots} {verb} not confirmed the stop within {}: {cause}",
                words::duration(self.timeout)
            ));
        }
        Ok(())
    }
}
