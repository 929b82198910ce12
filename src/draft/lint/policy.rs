//! Checks a mission's steps against a policy, and a policy's names against a runner's.

use itertools::Itertools;

use super::Linter;
use crate::{
    draft::{
        FindingKind,
        parse::ParsedMission,
        suggest::{hint, near_miss, quoted},
    },
    policy::Policy,
    protocol::Capability,
};

impl<'a> Linter<'a> {
    pub(super) fn policy(&mut self, document: &ParsedMission<'a>) {
        let Some(policy) = self.context.policy else { return };
        for (index, fault) in policy.judge_plan(&document.mission, self.context.default_robot) {
            let Some(&step) = document.steps.get(index) else { continue };
            let at = step.object().and_then(|fields| fields.get("inputs")).unwrap_or(step);
            self.step_index = Some(index);
            match policy.dry_run {
                true => self.warning(at, FindingKind::Policy, format!("dry run: {fault}")),
                false => self.error(at, FindingKind::Policy, fault),
            }
        }
    }
}

/// The tools of AgenticROS 0.5.9 that a policy is likely to name. Runners do not list their tools.
const USUAL_TOOLS: [&str; 16] = [
    "mission_cancel",
    "mission_pause",
    "mission_resume",
    "ros2_action_goal",
    "ros2_camera_snapshot",
    "ros2_depth_distance",
    "ros2_find_object",
    "ros2_follow_me_set_distance",
    "ros2_follow_me_set_target",
    "ros2_follow_me_start",
    "ros2_follow_me_stop",
    "ros2_param_get",
    "ros2_param_set",
    "ros2_publish",
    "ros2_service_call",
    "run_mission",
];

/// Warns of whatever would keep a rule or a zone from ever applying, such as a mistyped name. A
/// list that is `None` is not checked.
pub fn policy_warnings(
    policy: &Policy,
    robots: Option<&[String]>,
    capabilities: Option<&[Capability]>,
) -> Vec<String> {
    let names = policy.names();
    let robots = robots.map(|ids| Vec::from_iter(ids.iter().map(String::as_str)));
    let ids = capabilities.map(|all| Vec::from_iter(all.iter().map(|it| &*it.id)));
    let unknown = |noun: &str, name: &str, known: &[&str]| {
        let warning = || {
            let (hint, name) = (hint(name, known.iter().copied()), quoted(name));
            format!("the policy names the {noun} {name}, which is unknown{hint}")
        };
        (!known.contains(&name)).then(warning)
    };
    // These lists are not complete, so only a name that is close to one of theirs is suspect.
    let mistyped = |noun, name, known: &[&str]| {
        near_miss(name, known.iter().copied()).and_then(|_| unknown(noun, name, known))
    };
    let tools = Vec::from_iter(ids.iter().flatten().copied().chain(USUAL_TOOLS));
    let of_argument = |&(argument, id): &(_, &str)| {
        let inputs = capabilities?.iter().find(|it| it.id == id)?.inputs.as_ref()?;
        mistyped("argument", argument, &Vec::from_iter(inputs.keys().map(String::as_str)))
    };
    let warnings = (names.robots.iter().filter_map(|it| unknown("robot", it, robots.as_ref()?)))
        .chain(names.capabilities.iter().filter_map(|it| unknown("capability", it, ids.as_ref()?)))
        .chain(names.tools.iter().filter_map(|it| mistyped("tool", it, &tools)))
        .chain(names.arguments.iter().filter_map(of_argument));
    warnings.chain(policy.overruled()).unique().collect()
}
