//! Checks a mission's steps against a policy, and a policy's names against a runner's.

use itertools::Itertools;

use super::Linter;
use crate::{
    draft::{
        FindingKind,
        parse::ParsedMission,
        suggest::{hint, quoted},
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

/// A warning for each robot or capability that the policy names and the runner does not have. A
/// list that is `None` is not checked.
pub fn unknown_policy_names(
    policy: &Policy,
    robots: Option<&[String]>,
    capabilities: Option<&[Capability]>,
) -> Vec<String> {
    let (named_robots, named_capabilities) = policy.names();
    let robots = robots.map(|ids| Vec::from_iter(ids.iter().map(String::as_str)));
    let capabilities = capabilities.map(|all| Vec::from_iter(all.iter().map(|it| &*it.id)));
    let lists = [("robot", named_robots, robots), ("capability", named_capabilities, capabilities)];
    let warnings = lists.into_iter().flat_map(|(noun, named, known)| {
        named.into_iter().unique().filter_map(move |name| {
            let known = known.as_ref().filter(|known| !known.contains(&name))?;
            let (hint, name) = (hint(name, known.iter().copied()), quoted(name));
            Some(format!("the policy names the {noun} {name}, which is unknown{hint}"))
        })
    });
    warnings.collect()
}
