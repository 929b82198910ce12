//! The demo's fleet: its robots, and the missions that its agents run on them.

use super::{
    EngineSource, SimSettings, Simulator,
    agent::{Schedule, TimedMission},
    assistant::{Assistant, Task},
    stocktake::Stocktake,
};
use crate::{
    draft,
    sources::engine_source::{Agent, AgentAction, MissionReply},
};

/// The tips that the demo shows in turn. Each fits a line of 80 columns.
pub const TIPS: &[&str] = &[
    "Simulated robots, one lane each. Up and Down select; any key is safe to try",
    "picker drops the glass. Select it, press e, and make the grip \"gentle\"",
    "agv hunts for keys that aren't there. 3 shows its budget; p pauses it",
    "tug asks before it drives. 7 shows where to, and v lets you allow or deny it",
    "The policy refused tug's first plan, which led onto the stairs. 5 shows why",
    "amr hands a can to arm: one mission, two lanes. Enter shows its steps",
    "4 shows what the agents say, call and spend, and what waiter's camera saw",
    "6 lists all that needs you, and 8 sums up the shift: what fails, and why",
    "n starts a new mission on the selected robot, or on those marked with Space",
    "H halts the selected robot at once, and R releases it. F9 twice halts all",
    "For real robots: reins attach -- CMD, or reins serve --mcp -- CMD",
];

const DELIVER: &str = include_str!("../../../assets/demo/deliver.json");
const PATROL: &str = include_str!("../../../assets/demo/patrol.json");
const GLASS: &str = include_str!("../../../assets/demo/glass.json");
const KEYS: &str = include_str!("../../../assets/demo/keys.json");
const PALLET: &str = include_str!("../../../assets/demo/pallet.json");
const POLICY: &str = include_str!("../../../assets/demo/policy.toml");

pub struct DemoRunner {
    pub name: &'static str,
    pub source: EngineSource<Simulator>,
    /// The text of its policy file.
    pub policy: Option<&'static str>,
}

/// Several agents on one runner.
struct AgentGroup(Vec<Box<dyn Agent>>);

impl Agent for AgentGroup {
    fn turn(&mut self, mono_ms: u64, is_free: &dyn Fn(&str) -> bool) -> Vec<AgentAction> {
        self.0.iter_mut().flat_map(|agent| agent.turn(mono_ms, is_free)).collect()
    }

    fn on_reply(&mut self, mission_id: &str, answer: &MissionReply) {
        self.0.iter_mut().for_each(|agent| agent.on_reply(mission_id, answer));
    }
}

fn runner(
    robots: &[&str],
    scheduled: Vec<TimedMission>,
    mut agents: Vec<Box<dyn Agent>>,
) -> EngineSource<Simulator> {
    let robots = robots.iter().copied().map(String::from).collect();
    // There are no random faults, so that the demo is the same every time.
    let mut source =
        super::source(SimSettings { robots, seed: 1, fault_rate: 0.0, scheduled, idle: true });
    agents.extend(source.agent.take());
    EngineSource { agent: Some(Box::new(AgentGroup(agents))), ..source }
}

pub fn runners() -> color_eyre::Result<[DemoRunner; 2]> {
    let mission =
        |text: &str| draft::parse(text).map_err(|finding| color_eyre::eyre::eyre!("{finding}"));
    let courier = Assistant::new(Task {
        session: "courier",
        prompt: "The packing arm needs another can.",
        intention: "amr will fetch a can and bring it to the bench, where arm takes it.",
        mission: mission(DELIVER)?,
        correction: None,
        pause_ms: Some(1_500),
    });
    let waiter = Assistant::new(Task {
        session: "waiter",
        prompt: "Bring me a glass, please.",
        intention: "picker is free. I'll have it grip the glass firmly, so that it can't fall.",
        mission: mission(GLASS)?,
        correction: None,
        pause_ms: None,
    });
    let corrected = mission(&PALLET.replace("8.4", "7.9"))?;
    let porter = Assistant::new(Task {
        session: "porter",
        prompt: "The pallet is in the way. Take it to the east wall.",
        intention: "tug is free. The wall is at (8.4, 1).",
        mission: mission(PALLET)?,
        correction: Some(("Those are the stairs, so I'll stop short of them.", corrected)),
        pause_ms: Some(20_000),
    });
    let runaway =
        Schedule::Objective { objective: "find the keys".into(), max_rounds: 20, until: None };
    let scheduled = vec![
        TimedMission {
            after_ms: 0,
            mission: mission(PATROL)?,
            schedule: Schedule::Repeat { pause_ms: 1_500 },
        },
        TimedMission { after_ms: 300, mission: mission(KEYS)?, schedule: runaway },
    ];
    let dock = runner(&["amr", "arm", "picker"], vec![], vec![Box::new(courier), Box::new(waiter)]);
    let lab = runner(
        &["scout", "agv", "tug"],
        scheduled,
        vec![Box::new(Stocktake::default()), Box::new(porter)],
    );
    Ok([
        DemoRunner { name: "dock", source: dock, policy: None },
        DemoRunner { name: "lab", source: lab, policy: Some(POLICY) },
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_missions_pass_the_lint_and_its_tips_fit() {
        let capabilities = crate::sources::sim::skills::capabilities();
        let context =
            draft::LintContext { capabilities: Some(&capabilities), ..Default::default() };
        for text in [DELIVER, PATROL, GLASS, KEYS, PALLET] {
            assert_eq!(draft::lint(text, &context), []);
        }
        assert!(TIPS.iter().all(|tip| tip.len() <= 76));
    }
}
