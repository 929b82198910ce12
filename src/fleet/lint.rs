//! Lints a mission against what a client knows of the runner that would run it.

use super::RunnerView;
use crate::{
    draft::{self, Finding, LintContext, Outputs},
    policy::Policy,
};

impl RunnerView {
    /// Lints a mission's text against what is known of the runner that would run it.
    pub fn lint(runner: Option<&Self>, text: &str, recorded: Option<&Outputs>) -> Vec<Finding> {
        Self::lint_with(runner, runner.and_then(Self::policy), text, recorded)
    }

    /// Like [`Self::lint`], with `policy` in place of the runner's own.
    pub fn lint_with(
        runner: Option<&Self>,
        policy: Option<&Policy>,
        text: &str,
        recorded: Option<&Outputs>,
    ) -> Vec<Finding> {
        let robots = || runner.into_iter().flat_map(|runner| runner.record.robots());
        // A runner that accepts any robot id lists only those that were halted, with no name or
        // kind. Such a list is not complete, so robot ids are not checked against it.
        let lists_them =
            robots().any(|robot| robot.default || robot.name.is_some() || robot.kind.is_some());
        let ids = Vec::from_iter(robots().map(|robot| robot.robot_id.clone()));
        let context = LintContext {
            capabilities: runner.and_then(|runner| runner.record.capabilities()),
            robots: lists_them.then_some(&ids),
            agenticros: runner.is_some_and(|runner| runner.traits().agenticros),
            recorded,
            policy,
            default_robot: robots().find(|robot| robot.default).map_or("", |it| &it.robot_id),
        };
        draft::lint(text, &context)
    }
}
