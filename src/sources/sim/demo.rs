//! The demo's fleet: which robots it has, and what its agents ask of them.

use super::{
    Options, Simulator, Source,
    agent::{Cue, Plot},
};
use crate::draft;

/// Shown in turn. Each fits a line of 80 columns.
pub const TIPS: &[&str] = &[
    "Simulated robots, one lane each. Up and Down select; any key is safe to try",
    "picker drops the glass. Select it, press e, and make the grip \"gentle\"",
    "agv hunts for keys that aren't there. 3 shows its budget; p pauses it",
    "amr hands a can to arm: one mission, two lanes. Enter shows its steps",
    "H halts the selected robot at once, and R releases it. F9 twice halts all",
    "For real robots: reins attach -- CMD, or reins serve --mcp -- CMD",
];

const DELIVER: &str = include_str!("../../../assets/demo/deliver.json");
const PATROL: &str = include_str!("../../../assets/demo/patrol.json");
const GLASS: &str = include_str!("../../../assets/demo/glass.json");
const KEYS: &str = include_str!("../../../assets/demo/keys.json");

/// Each runner, by name.
pub fn runners() -> Result<[(&'static str, Source<Simulator>); 2], String> {
    let cue = |after_ms, text, plot| {
        let mission = draft::parse(text).map_err(|finding| finding.to_string())?;
        Ok::<_, String>(Cue { after_ms, mission, plot })
    };
    let runner = |robots: &[&str], cues| {
        let robots = robots.iter().copied().map(String::from).collect();
        // Chance has no part in it, so that it tells the same story every time.
        super::source(Options { robots, seed: 1, fault_rate: 0.0, cues, idle: true })
    };
    let runaway = Plot::Pursue { objective: "find the keys".into(), max_rounds: 20, until: None };
    let dock =
        vec![cue(0, DELIVER, Plot::Repeat { rest_ms: 2_000 })?, cue(500, GLASS, Plot::Once)?];
    let lab = vec![cue(0, PATROL, Plot::Repeat { rest_ms: 1_500 })?, cue(300, KEYS, runaway)?];
    Ok([("dock", runner(&["amr", "arm", "picker"], dock)), ("lab", runner(&["scout", "agv"], lab))])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_missions_pass_the_lint_and_its_tips_fit() {
        let capabilities = crate::sources::sim::skills::capabilities();
        let context = draft::Context { capabilities: Some(&capabilities), ..Default::default() };
        for text in [DELIVER, PATROL, GLASS, KEYS] {
            assert_eq!(draft::lint(text, &context), []);
        }
        assert!(TIPS.iter().all(|tip| tip.len() <= 76));
    }
}
