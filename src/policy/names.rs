//! What a policy refers to, so that the lint can find a rule that would never apply.

use super::{Policy, rule::Patterns};

/// The names that a policy gives without a wildcard.
pub struct PolicyNames<'a> {
    pub robots: Vec<&'a str>,
    pub capabilities: Vec<&'a str>,
    pub tools: Vec<&'a str>,
    /// The first word of each bound's `argument`, with a capability that its rule names.
    pub arguments: Vec<(&'a str, &'a str)>,
}

fn exact<'a>(patterns: impl Iterator<Item = &'a Option<Patterns>>) -> Vec<&'a str> {
    patterns.flatten().flat_map(Patterns::exact).collect()
}

impl Policy {
    pub fn names(&self) -> PolicyNames<'_> {
        let of_zones = self.keep_out.iter().chain(&self.keep_in).map(|zone| &zone.robots);
        let arguments = self.rule.iter().flat_map(|rule| {
            let words = rule.bounds.iter().filter_map(|bound| bound.argument.split('.').next());
            let capabilities = || rule.capabilities.iter().flat_map(Patterns::exact);
            words.flat_map(move |word| capabilities().map(move |capability| (word, capability)))
        });
        PolicyNames {
            robots: exact(self.rule.iter().map(|rule| &rule.robots).chain(of_zones)),
            capabilities: exact(self.rule.iter().map(|rule| &rule.capabilities)),
            tools: exact(self.rule.iter().map(|rule| &rule.tools)),
            arguments: arguments.collect(),
        }
    }

    /// Warns of the first rule whose decision an earlier rule always takes.
    pub fn overruled(&self) -> Option<String> {
        let mut deciding = self.rule.iter().enumerate().filter(|(_, rule)| rule.decision.is_some());
        let [first, later] = [deciding.find(|(_, rule)| rule.decides_all())?, deciding.next()?]
            .map(|(index, rule)| rule.label(index));
        Some(format!("{later} decides nothing that acts, because {first} above it matches all"))
    }
}
