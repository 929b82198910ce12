//! Finds what would make a mission fail, or do something other than what it says.

mod fields;
mod inputs;
mod policy;
mod templates;

use indexmap::IndexMap;
pub use policy::policy_warnings;

use super::{
    Finding, FindingKind, Outputs, Severity,
    finding::advance,
    node::{Node, offset},
    parse,
    yaml::YamlMission,
};
use crate::{
    policy::Policy,
    protocol::{Capability, limits},
};

/// What the linter knows of the runner. If a field is `None`, the checks that need it are skipped.
#[derive(Clone, Copy, Debug, Default)]
pub struct LintContext<'a> {
    pub capabilities: Option<&'a [Capability]>,
    pub robots: Option<&'a [String]>,
    /// The mission will run on AgenticROS, which cannot resolve a template that has a hyphen.
    pub agenticros: bool,
    /// The outputs of an earlier run of these steps.
    pub recorded: Option<&'a Outputs>,
    pub policy: Option<&'a Policy>,
    /// The robot that runs the steps that name none. It is empty if that is unknown.
    pub default_robot: &'a str,
}

/// Errors and warnings each have this limit, so that a flood of warnings hides no error.
const MAX_FINDINGS: usize = limits::MISSION_STEPS;

/// Every finding, in the order of the text. Without an error among them, [`parse`] succeeds.
///
/// [`parse`]: fn@super::parse
pub fn lint(text: &str, context: &LintContext) -> Vec<Finding> {
    match YamlMission::read(text) {
        Ok(None) => lint_json(text, context),
        Ok(Some(yaml)) => {
            let mut findings = lint_json(&yaml.json, context);
            yaml.place(&mut findings);
            findings
        }
        Err(finding) => vec![finding],
    }
}

fn lint_json(text: &str, context: &LintContext) -> Vec<Finding> {
    let text = parse::prepare(text);
    let document = match parse::read(&text) {
        Ok(document) => document,
        Err(finding) => return vec![finding],
    };
    let mut linter = Linter {
        context,
        ids: document.mission.steps().iter().map(|step| step.id.as_str()).collect(),
        earlier: IndexMap::new(),
        step_index: None,
        errors: Vec::new(),
        warnings: Vec::new(),
    };
    linter.mission(&document);
    for (index, &step) in document.steps.iter().enumerate() {
        linter.step_index = Some(index);
        linter.step(step);
    }
    linter.policy(&document);
    linter.into_findings(&text)
}

struct Linter<'a> {
    context: &'a LintContext<'a>,
    /// The id of every step.
    ids: Vec<&'a str>,
    /// The steps that come before the one being checked, by id.
    earlier: IndexMap<String, EarlierStep<'a>>,
    step_index: Option<usize>,
    /// Each finding with the slice of the text that it points at.
    errors: Vec<(&'a str, Finding)>,
    warnings: Vec<(&'a str, Finding)>,
}

struct EarlierStep<'a> {
    index: usize,
    capability: Option<&'a Capability>,
}

impl<'a> Linter<'a> {
    fn error(&mut self, at: Node<'a>, kind: FindingKind, message: String) {
        self.report(at.source(), Severity::Error, kind, message);
    }

    fn warning(&mut self, at: Node<'a>, kind: FindingKind, message: String) {
        self.report(at.source(), Severity::Warning, kind, message);
    }

    fn report(&mut self, at: &'a str, severity: Severity, kind: FindingKind, message: String) {
        let found = match severity {
            Severity::Error => &mut self.errors,
            Severity::Warning => &mut self.warnings,
        };
        if found.len() < MAX_FINDINGS {
            let step_index = self.step_index;
            found.push((at, Finding { severity, kind, step_index, line: 0, column: 0, message }));
        }
    }

    fn has_max_errors(&self) -> bool {
        self.errors.len() >= MAX_FINDINGS
    }

    fn into_findings(self, text: &str) -> Vec<Finding> {
        let found = self.errors.into_iter().chain(self.warnings);
        let mut found: Vec<_> = found.map(|(at, finding)| (offset(text, at), finding)).collect();
        found.sort_by_key(|&(offset, _)| offset);
        let (mut read_to, mut place) = (0, (1, 1));
        let placed = found.into_iter().map(|(offset, finding)| {
            place = advance(place, &text[std::mem::replace(&mut read_to, offset)..offset]);
            Finding { line: place.0, column: place.1, ..finding }
        });
        placed.collect()
    }
}

#[cfg(test)]
mod tests;
