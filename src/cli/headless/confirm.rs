//! After a halt or a cancel, reports whether the stop was sent to each robot. With `--wait`, it
//! waits for the robots to confirm that they have stopped.

use clap::Args;
use indexmap::IndexMap;
use serde_json::json;

use super::{Failure, client::Client, output, sent::SentCommands, target::NamedTarget};
use crate::{
    clock::Now,
    fleet::{RobotView, RunnerView, words},
    planner,
    protocol::{Millis, Movement, StopSent, StopState},
};

/// How long to wait for a runner to report that it sent a stop. This is a little over the 3 seconds
/// after which a runner reports a stop as failed.
const STOP_SEQUENCE_MS: u64 = 3_500;
const STOP_NOT_REPORTED: &str = " may be moving: there is no word that its stop went out";

#[derive(Args)]
pub struct Confirmation {
    /// Wait until the robot itself confirms that it has stopped, and fail if it does not
    #[arg(long)]
    pub wait: bool,
    /// Give up on --wait after this many seconds
    #[arg(long, value_name = "SECONDS", default_value = "10", requires = "wait", value_parser = milliseconds)]
    timeout: u64,
}

fn milliseconds(text: &str) -> Result<u64, &'static str> {
    let seconds = text.trim().trim_end_matches('s').parse::<f64>().ok();
    let seconds = seconds.filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(|seconds| (seconds * 1_000.0) as u64).ok_or("give a number of seconds, up to a day")
}

/// Whether a robot's stop is known to have been sent. The text is printed after the robot's id.
enum HaltOutcome {
    Sent(String),
    InDoubt(String),
}

/// The progress of one robot's halt. Stops from before this command began are ignored.
struct HaltStatus<'a> {
    robot: RobotView<'a>,
    sequence: Option<&'a StopSent>,
    /// The state of the stop on the robot link of each runner that has this robot.
    states: Vec<StopState>,
    has_own_link: bool,
}

impl<'a> HaltStatus<'a> {
    fn of(client: &'a Client, robot_id: &str, since_wall_ms: Millis) -> Option<Self> {
        let now = Now::read();
        let robot = client.fleet.robot(robot_id, now)?;
        // Allow 2 ms, because this machine's clock and the runner's were each rounded to 1 ms.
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

    /// Whether the runner has reported the stop as sent or as failed, so that the wait can end.
    fn is_reported(&self) -> bool {
        self.sequence.is_some_and(|stop| !stop.ok || self.is_delivered())
    }

    fn is_confirmed(&self) -> bool {
        let is_sent = match self.has_own_link {
            true => self.states.contains(&StopState::Confirmed),
            false => self.sequence.is_some_and(|stop| stop.ok),
        };
        is_sent && self.robot.movement() == Movement::Still
    }

    fn outcome(&self) -> HaltOutcome {
        let robot = &self.robot;
        HaltOutcome::InDoubt(match self.sequence {
            Some(StopSent { ok: false, detail, .. }) => {
                let detail = detail.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
                format!(" may be moving: its STOP SEQUENCE FAILED{detail}")
            }
            _ if !self.is_delivered() => format!(" may be moving: {}", doubt(robot)),
            None if self.has_own_link => format!(
                ": {}; reins's own link sent the stop, but there is no word that the agent's server has taken the halt",
                robot.movement().word()
            ),
            None => STOP_NOT_REPORTED.into(),
            Some(stop) => {
                let link_detail = robot.link_stop().and_then(|stop| stop.detail.as_deref());
                let sent = link_detail.or(stop.detail.as_deref()).unwrap_or("stop sequence sent");
                let state = planner::movement_words(robot).map(|it| format!("; {it}"));
                let caveat = robot.caveat().filter(|_| robot.movement() == Movement::Unknown);
                let remarks = state.into_iter().chain(caveat.map(|it| format!(" ({it})")));
                return HaltOutcome::Sent(format!(": {sent}{}", String::from_iter(remarks)));
            }
        })
    }
}

/// Explains why a robot has not confirmed a stop.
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

/// Waits until `is_done` has been true for each robot in turn. Only one robot is checked after each
/// event, which keeps this cheap for a large fleet.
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

/// Reports the robots whose stop is in doubt, and with `list_successes` the others too.
pub async fn report_halts(
    client: &mut Client,
    sent: &mut SentCommands<'_>,
    halted: &[String],
    confirmation: &Confirmation,
    list_successes: bool,
) -> Result<(), Failure> {
    let since = sent.began.wall_ms;
    if confirmation.wait {
        let is_confirmed = |client: &Client, id: &str| {
            HaltStatus::of(client, id, since).is_some_and(|it| it.is_confirmed())
        };
        return confirmation.await_robots(client, sent, halted, is_confirmed).await;
    }
    let is_reported = |client: &Client, id: &str| {
        HaltStatus::of(client, id, since).is_some_and(|it| it.is_reported())
    };
    await_each(client, halted, STOP_SEQUENCE_MS, is_reported).await;
    let mut doubts = IndexMap::<String, Vec<&str>>::new();
    for id in halted {
        let outcome = HaltStatus::of(client, id, since).map(|status| status.outcome());
        match outcome.unwrap_or_else(|| HaltOutcome::InDoubt(STOP_NOT_REPORTED.into())) {
            HaltOutcome::Sent(_) if !list_successes || sent.is_json() => {}
            HaltOutcome::Sent(text) => drop(output::line(&format!("{id}{text}"))?),
            HaltOutcome::InDoubt(doubt) => doubts.entry(doubt).or_default().push(id),
        }
    }
    for (doubt, robots) in doubts {
        sent.add_refusal(&(robots.join(", ") + &doubt));
    }
    Ok(())
}

/// Waits for the cancelled work to end, and then for its robots to confirm that they have stopped.
pub async fn await_cancel(
    client: &mut Client,
    sent: &mut SentCommands<'_>,
    target: &NamedTarget,
    confirmation: &Confirmation,
) -> Result<(), Failure> {
    let has_ended = |client: &Client| match target.mission(client) {
        Some((_, mission)) => mission.is_over(),
        None => client.fleet.objective(&target.id, Now::read()).is_some_and(|view| {
            view.record().phase != crate::protocol::Phase::Active && !view.has_round_in_flight()
        }),
    };
    client.wait_for(confirmation.left_ms(sent.began), has_ended).await;
    let robots = robots_of(client, target);
    if !has_ended(client) {
        let robots = robots.iter().filter_map(|id| client.fleet.robot(id, Now::read()));
        let alarms = robots.filter_map(|robot| planner::alarm_words(&robot));
        let alarms = String::from_iter(alarms.map(|alarm| format!("; {alarm}")));
        let timeout = words::duration(confirmation.timeout);
        sent.add_refusal(&format!("{} has not ended within {timeout}{alarms}", target.id));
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
    confirmation.await_robots(client, sent, &robots, is_confirmed).await
}

/// The robots that a mission or an objective may have moved.
fn robots_of(client: &Client, target: &NamedTarget) -> Vec<String> {
    let objective = client.fleet.objective(&target.id, Now::read());
    let rounds = objective.iter().flat_map(|view| view.rounds(1));
    let named = target.mission(client).map(|(_, mission)| mission);
    let missions = rounds.filter_map(|round| round.work.mission()).chain(named);
    let moved = missions.flat_map(|it| it.begun_steps().map(|step| step.robot().to_string()));
    // An agent's direct calls can have gone to any robot of its runner.
    let agents =
        objective.iter().filter(|it| it.updated().agent_budget).flat_map(|it| it.runners());
    let any = agents.flat_map(|runner| runner.record.robots()).map(|robot| robot.robot_id.clone());
    Vec::from_iter(indexmap::IndexSet::<String>::from_iter(moved.chain(any)))
}

impl Confirmation {
    pub fn left_ms(&self, began: Now) -> u64 {
        (began.mono_ms + self.timeout).saturating_sub(Now::read().mono_ms)
    }

    async fn await_robots(
        &self,
        client: &mut Client,
        sent: &mut SentCommands<'_>,
        robots: &[String],
        is_confirmed: impl Fn(&Client, &str) -> bool,
    ) -> Result<(), Failure> {
        await_each(client, robots, self.left_ms(sent.began), &is_confirmed).await;
        let mut doubts = IndexMap::<String, Vec<&str>>::new();
        for id in robots {
            let (robot, confirmed) =
                (client.fleet.robot(id, Now::read()), is_confirmed(client, id));
            let movement = robot.as_ref().map(RobotView::movement).unwrap_or_default();
            if sent.is_json() {
                output::json(
                    &json!({"robot_id": id, "confirmed": confirmed, "movement": movement}),
                )?;
            } else if confirmed {
                let state = match movement {
                    Movement::Still => "still",
                    _ => "that work has stopped, and other work goes on",
                };
                output::line(&format!("{id}: {state}, as the robot itself reports"))?;
            }
            if !confirmed {
                let cause = robot.as_ref().map_or("its runner does not list it".into(), doubt);
                doubts.entry(cause).or_default().push(id);
            }
        }
        for (cause, robots) in doubts {
            let verb = if robots.len() == 1 { "has" } else { "have" };
            let (robots, timeout) = (robots.join(", "), words::duration(self.timeout));
            let message =
                format!("{robots} {verb} not confirmed the stop within {timeout}: {cause}");
            sent.add_refusal(&message);
        }
        Ok(())
    }
}
