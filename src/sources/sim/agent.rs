//! The simulator's own agent, which follows cues and keeps the other robots busy with chores.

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

const REST_MS: std::ops::Range<u64> = 800..4_000;

/// Work that starts `after_ms` into the run, or as soon after as its robots are free.
pub struct Cue {
    pub after_ms: u64,
    pub mission: Mission,
    pub plot: Plot,
}

pub enum Plot {
    /// Again and again, with this rest in between.
    Repeat {
        rest_ms: u64,
    },
    Pursue {
        objective: String,
        max_rounds: u64,
        until: Option<String>,
    },
}

pub struct Planner {
    /// Their `after_ms` moves on while their robots are taken.
    cues: Vec<Cue>,
    /// Each robot that does chores, and when its rest ends.
    resting: Vec<(String, u64)>,
    arms: Vec<String>,
    dice: Rng,
    began_ms: Option<u64>,
}

impl Planner {
    /// `None` if it would have nothing to do.
    pub fn new(SimSettings { mut robots, seed, cues, idle, .. }: SimSettings) -> Option<Self> {
        let cast: Vec<_> = cues
            .iter()
            .flat_map(|cue| cue.mission.planned_robots())
            .flatten()
            .map(String::from)
            .collect();
        robots.retain(|id| !idle && !cast.contains(id));
        let mut dice = Rng::with_seed(seed);
        let arms = robots.iter().filter(|id| is_arm(id)).cloned().collect();
        let resting: Vec<_> = robots.into_iter().map(|id| (id, dice.u64(..1_500))).collect();
        let has_work = !cues.is_empty() || !resting.is_empty();
        has_work.then_some(Self { cues, resting, arms, dice, began_ms: None })
    }

    fn follow_cues(&mut self, now: u64, is_free: &dyn Fn(&str) -> bool) -> Vec<AgentAction> {
        let mut starts = Vec::new();
        self.cues.retain_mut(|Cue { after_ms, mission, plot }| {
            let free = mission.planned_robots().flatten().all(|id| is_free(&id));
            let due = free && now >= *after_ms;
            match plot {
                Plot::Repeat { rest_ms } if due || !free => *after_ms = now + *rest_ms,
                _ => {}
            }
            starts.extend(due.then(|| match plot {
                Plot::Pursue { objective, max_rounds, until } => {
                    AgentAction::Command(Action::CreateObjective {
                        objective: objective.clone(),
                        max_rounds: *max_rounds,
                        mission: Some(mission.clone()),
                        until: until.clone(),
                    })
                }
                Plot::Repeat { .. } => start(mission.clone()),
            }));
            !due || matches!(plot, Plot::Repeat { .. })
        });
        starts
    }
}

impl Agent for Planner {
    fn turn(&mut self, mono_ms: u64, is_free: &dyn Fn(&str) -> bool) -> Vec<AgentAction> {
        let now = mono_ms - *self.began_ms.get_or_insert(mono_ms);
        let mut starts = self.follow_cues(now, is_free);
        let mut booked = std::collections::HashSet::new();
        for (id, rest_until) in &mut self.resting {
            let is_available = |id: &String| is_free(id) && !booked.contains(id.as_str());
            if is_available(id) && now < *rest_until {
                continue;
            }
            *rest_until = now + self.dice.u64(REST_MS);
            if is_available(id) {
                let arm = self.dice.choice(&self.arms).filter(|arm| is_available(arm));
                let chore = Mission::from_json(Json::of(&chore(id, arm, &mut self.dice)));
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

/// A mobile robot's chores end on the charger, so that it can keep this up for ever.
fn chore(robot: &str, free_arm: Option<&String>, dice: &mut Rng) -> Value {
    let object = dice.choice(["box", "can", "bottle"]).unwrap_or_default();
    let go = |id: &str, x: Value, y: Value| step(id, "navigate_to", json!({"x": x, "y": y}));
    let (name, mut steps) = if is_arm(robot) {
        let pick = step("pick", "pick_object", json!({"object": "box"}));
        ("pack a box".into(), vec![pick, step("pack", "place_object", json!({}))])
    } else if dice.bool() {
        let stop = |id| go(id, dice.u8(1..=9).into(), dice.u8(1..=7).into());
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

    fn options(cues: Vec<Cue>, idle: bool) -> SimSettings {
        SimSettings { robots: sim::robot_names(6), seed: 1, fault_rate: 0.0, cues, idle }
    }

    #[test]
    fn chores_are_sound_and_never_share_a_robot() {
        let (capabilities, robots) = (sim::skills::capabilities(), sim::robot_names(6));
        let context = draft::LintContext {
            capabilities: Some(&capabilities),
            robots: Some(&robots),
            ..Default::default()
        };
        let mut planner = Planner::new(options(Vec::new(), false)).unwrap();
        let mut started = 0;
        for turn in 0..50 {
            let mut used = vec!["amr-2".to_owned()];
            for start in planner.turn(turn * 5_000, &|id| id != "amr-2") {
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
    fn cues_wait_for_their_time_and_their_robots() {
        let cue = |after_ms, plot| {
            let mission = draft::parse(r#"{"robot_id": "amr-1", "steps": [{}]}"#).unwrap();
            Cue { after_ms, mission, plot }
        };
        let pursue = Plot::Pursue { objective: "o".into(), max_rounds: 3, until: None };
        let cues = vec![cue(0, Plot::Repeat { rest_ms: 50 }), cue(20, pursue)];
        let mut planner = Planner::new(options(cues, true)).unwrap();
        let turns = [(0, true), (30, false), (40, true), (79, true), (80, true)];
        assert_eq!(turns.map(|(ms, free)| planner.turn(ms, &|_| free).len()), [1, 0, 1, 0, 1]);
    }
}
