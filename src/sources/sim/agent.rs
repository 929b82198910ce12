//! The simulator's own agent, which starts scheduled missions and gives the other robots chores.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    SimSettings,
    world::{BENCH, is_arm},
};
use crate::{
    protocol::{Action, Json, Mission, new_id},
    sources::engine_source::{Agent, AgentAction},
};

const PAUSE_MS: std::ops::Range<u64> = 800..4_000;

/// A mission that starts `after_ms` into the run, or as soon after that as its robots are free.
pub struct TimedMission {
    pub after_ms: u64,
    pub mission: Mission,
    pub schedule: Schedule,
}

pub enum Schedule {
    /// Run the mission again and again, with this pause between runs.
    Repeat { pause_ms: u64 },
    /// Create an objective for the mission.
    Objective { objective: String, max_rounds: u64, until: Option<String> },
}

pub struct ChoreAgent {
    /// A repeating mission's `after_ms` is pushed back while its robots are busy.
    scheduled: Vec<TimedMission>,
    /// Each robot that does chores, and when its next chore may start.
    idle_robots: Vec<(String, u64)>,
    arms: Vec<String>,
    rng: Rng,
    began_ms: Option<u64>,
}

impl ChoreAgent {
    /// Returns `None` if the agent would have nothing to do.
    pub fn new(SimSettings { mut robots, seed, scheduled, idle, .. }: SimSettings) -> Option<Self> {
        let planned = scheduled.iter().flat_map(|entry| entry.mission.planned_robots());
        let reserved: Vec<_> = planned.flatten().map(String::from).collect();
        robots.retain(|id| !idle && !reserved.contains(id));
        let mut rng = Rng::with_seed(seed);
        let arms = robots.iter().filter(|id| is_arm(id)).cloned().collect();
        let idle_robots: Vec<_> = robots.into_iter().map(|id| (id, rng.u64(..1_500))).collect();
        let has_work = !scheduled.is_empty() || !idle_robots.is_empty();
        has_work.then_some(Self { scheduled, idle_robots, arms, rng, began_ms: None })
    }

    fn start_scheduled(&mut self, now: u64, is_free: &dyn Fn(&str) -> bool) -> Vec<AgentAction> {
        let mut starts = Vec::new();
        self.scheduled.retain_mut(|TimedMission { after_ms, mission, schedule }| {
            let free = mission.planned_robots().flatten().all(|id| is_free(&id));
            let due = free && now >= *after_ms;
            match schedule {
                Schedule::Repeat { pause_ms } if due || !free => *after_ms = now + *pause_ms,
                _ => {}
            }
            starts.extend(due.then(|| match schedule {
                Schedule::Objective { objective, max_rounds, until } => {
                    AgentAction::Command(Action::CreateObjective {
                        objective: objective.clone(),
                        max_rounds: *max_rounds,
                        mission: Some(mission.clone()),
                        until: until.clone(),
                    })
                }
                Schedule::Repeat { .. } => start(mission.clone()),
            }));
            !due || matches!(schedule, Schedule::Repeat { .. })
        });
        starts
    }
}

impl Agent for ChoreAgent {
    fn turn(&mut self, mono_ms: u64, is_free: &dyn Fn(&str) -> bool) -> Vec<AgentAction> {
        let now = mono_ms - *self.began_ms.get_or_insert(mono_ms);
        let mut starts = self.start_scheduled(now, is_free);
        let mut booked = std::collections::HashSet::new();
        for (id, idle_until) in &mut self.idle_robots {
            let is_available = |id: &String| is_free(id) && !booked.contains(id.as_str());
            if is_available(id) && now < *idle_until {
                continue;
            }
            *idle_until = now + self.rng.u64(PAUSE_MS);
            if is_available(id) {
                let arm = self.rng.choice(&self.arms).filter(|arm| is_available(arm));
                let chore = Mission::from_json(Json::of(&chore(id, arm, &mut self.rng)));
                booked.extend(chore.iter().flat_map(Mission::planned_robots).flatten());
                starts.extend(chore.map(start));
            }
        }
        starts
    }
}

fn start(mission: Mission) -> AgentAction {
    AgentAction::Mission { mission_id: new_id("mn"), mission }
}

fn step(id: &str, capability: &str, inputs: Value) -> Value {
    let mut step = json!({"id": id, "capability": capability, "inputs": inputs});
    if matches!(capability, "navigate_to" | "pick_object") {
        step["retry"] = json!({"max_attempts": 3, "backoff_ms": 700, "backoff_multiplier": 2});
    }
    step
}

/// Makes up a random mission. A mobile robot ends on the charger, so it never runs flat.
fn chore(robot: &str, free_arm: Option<&String>, rng: &mut Rng) -> Value {
    let object = rng.choice(["box", "can", "bottle"]).unwrap_or_default();
    let go = |id: &str, x: Value, y: Value| step(id, "navigate_to", json!({"x": x, "y": y}));
    let (name, mut steps) = if is_arm(robot) {
        let pick = step("pick", "pick_object", json!({"object": "box"}));
        ("pack a box".into(), vec![pick, step("pack", "place_object", json!({}))])
    } else if rng.bool() {
        let stop = |id| go(id, rng.u8(1..=9).into(), rng.u8(1..=7).into());
        ("patrol the aisles".into(), ["aisle_a", "aisle_b"].map(stop).into())
    } else {
        let mut steps = vec![
            step("look", "find_object", json!({"target": object})),
            go("approach", "{{look.outputs.x}}".into(), "{{look.outputs.y}}".into()),
            step("pick", "pick_object", json!({"object": object})),
            go("bench", BENCH.x.into(), BENCH.y.into()),
            step("drop", "place_object", json!({})),
        ];
        let handed = |arm| json!({"robot_id": arm, "object": "{{drop.outputs.object}}"});
        steps.extend(free_arm.map(|arm| step("take", "pick_object", handed(arm))));
        (format!("fetch a {object}"), steps)
    };
    if !is_arm(robot) {
        steps.extend([go("dock", 0.into(), 0.into()), step("charge", "charge", json!({}))]);
    }
    json!({"name": name, "robot_id": robot, "steps": steps})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{draft, sources::sim};

    fn options(scheduled: Vec<TimedMission>, idle: bool) -> SimSettings {
        SimSettings { robots: sim::robot_names(6), seed: 1, fault_rate: 0.0, scheduled, idle }
    }

    #[test]
    fn chores_are_sound_and_never_share_a_robot() {
        let (capabilities, robots) = (sim::skills::capabilities(), sim::robot_names(6));
        let context = draft::LintContext {
            capabilities: Some(&capabilities),
            robots: Some(&robots),
            ..Default::default()
        };
        let mut agent = ChoreAgent::new(options(Vec::new(), false)).unwrap();
        let mut started = 0;
        for turn in 0..50 {
            let mut used = vec!["amr-2".to_owned()];
            for start in agent.turn(turn * 5_000, &|id| id != "amr-2") {
                let AgentAction::Mission { mission, .. } = start else {
                    panic!("a chore is a mission")
                };
                assert_eq!(draft::lint(mission.json().text(), &context), []);
                assert!(mission.planned_robots().flatten().all(|id| !used.contains(&id.into())));
                used.extend(mission.planned_robots().flatten().map(String::from));
                started += 1;
            }
        }
        assert!(started > 100);
    }

    #[test]
    fn scheduled_missions_wait_for_their_time_and_their_robots() {
        let entry = |after_ms, schedule| {
            let mission = draft::parse(r#"{"robot_id": "amr-1", "steps": [{}]}"#).unwrap();
            TimedMission { after_ms, mission, schedule }
        };
        let pursue = Schedule::Objective { objective: "o".into(), max_rounds: 3, until: None };
        let scheduled = vec![entry(0, Schedule::Repeat { pause_ms: 50 }), entry(20, pursue)];
        let mut agent = ChoreAgent::new(options(scheduled, true)).unwrap();
        let turns = [(0, true), (30, false), (40, true), (79, true), (80, true)];
        assert_eq!(turns.map(|(ms, free)| agent.turn(ms, &|_| free).len()), [1, 0, 1, 0, 1]);
    }
}
