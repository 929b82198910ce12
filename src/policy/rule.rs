//! A `[[rule]]`: which dispatches it matches, what it decides, and the bounds that it sets.

use itertools::Itertools;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;
use serde_with::skip_serializing_none;
use toml::Spanned;

use super::{
    Dispatch, ToolKind,
    numbers::{Finite, Positive, shown},
    reading::{self, Unreadable},
};
use crate::protocol::json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    #[default]
    Allow,
    Ask,
    Deny,
}

/// A list of names, in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Patterns(Vec<String>);

impl TryFrom<toml::Value> for Patterns {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let names: Vec<String> = value.try_into().unwrap_or_default();
        let names = Vec::from_iter(names.iter().map(|name| name.trim().to_owned()));
        match names.is_empty() || names.contains(&String::new()) {
            true => Err(r#"give a list of one or more names, such as ["one", "other-*"]"#),
            false => Ok(Self(names)),
        }
    }
}

impl Patterns {
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| fits(pattern, name))
    }

    pub fn exact(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).filter(|pattern| !pattern.contains('*'))
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    let after = |text: &'_ str, part: &str| text.find(part).map(|at| at + part.len());
    between.is_some_and(|text| {
        middle.split('*').try_fold(0, |at, part| Some(at + after(&text[at..], part)?)).is_some()
    })
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    name: Option<String>,
    pub capabilities: Option<Patterns>,
    pub tools: Option<Patterns>,
    pub robots: Option<Patterns>,
    pub decision: Option<Decision>,
    pub max_speed: Option<Positive>,
    pub max_angular_speed: Option<Positive>,
    #[serde(default)]
    pub ignore_battery: bool,
    #[serde(default)]
    pub bounds: Vec<Bound>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bound {
    /// A path such as `goal.speed`, in which `*` stands for any field or item.
    pub argument: String,
    min: Option<Finite>,
    max: Option<Finite>,
    one_of: Option<Vec<Value>>,
    #[serde(default)]
    optional: bool,
}

/// Finds the first rule or bound that is well formed but makes no sense, and where `text` has it.
pub fn find_mistake(rules: &[Rule], text: &str) -> Option<(usize, &'static str)> {
    #[derive(Deserialize)]
    struct Places {
        rule: Vec<Spanned<RulePlaces>>,
    }
    #[derive(Deserialize)]
    struct RulePlaces {
        #[serde(default)]
        bounds: Vec<Spanned<IgnoredAny>>,
    }
    let places = toml::from_str::<Places>(text).ok()?;
    rules.iter().zip(places.rule).find_map(|(rule, place)| {
        let mut bounds = rule.bounds.iter().zip(&place.get_ref().bounds);
        let of_bound = bounds.find_map(|(bound, at)| Some((at.span().start, bound.check().err()?)));
        of_bound.or(rule.check().err().map(|mistake| (place.span().start, mistake)))
    })
}

impl Rule {
    fn check(&self) -> Result<(), &'static str> {
        match self.decision.is_none() && !self.ignore_battery && !self.sets_limits() {
            true => Err(
                "this rule does nothing: give it `decision`, `bounds`, `max_speed`, `max_angular_speed` or `ignore_battery`",
            ),
            false => Ok(()),
        }
    }

    /// How messages name the rule. `index` is its place in the file.
    pub fn label(&self, index: usize) -> String {
        match &self.name {
            Some(name) => format!("rule `{name}`"),
            None => format!("rule {}", index + 1),
        }
    }

    fn sets_limits(&self) -> bool {
        !self.bounds.is_empty() || self.max_speed.is_some() || self.max_angular_speed.is_some()
    }

    /// True if the rule decides every acting dispatch that reaches it.
    pub fn decides_all(&self) -> bool {
        self.decision.is_some() && !self.has_names() && self.robots.is_none()
    }

    fn has_names(&self) -> bool {
        self.capabilities.is_some() || self.tools.is_some()
    }

    pub fn may_refuse_by_name(&self) -> bool {
        self.has_names() && (self.decision == Some(Decision::Deny) || !self.bounds.is_empty())
    }

    pub fn may_hold_or_refuse(&self, tool: &str) -> bool {
        let restricts = self.decision.is_some_and(|it| it != Decision::Allow);
        (restricts || self.sets_limits())
            && (!self.has_names() || self.tools.as_ref().is_some_and(|it| it.matches(tool)))
    }

    /// True if the rule may match by a tool's name, which a plan does not give.
    pub fn names_tools(&self) -> bool {
        self.tools.is_some()
    }

    pub fn matches(&self, dispatch: &Dispatch) -> bool {
        let has = |patterns: &Option<Patterns>, name: Option<&str>| {
            patterns.as_ref().zip(name).is_some_and(|(patterns, name)| patterns.matches(name))
        };
        let by_name = match self.has_names() {
            true => {
                // An agent calls a capability a tool too, and a rule that names it so must hold.
                let is_tool =
                    has(&self.tools, dispatch.tool) || has(&self.tools, dispatch.capability);
                is_tool || has(&self.capabilities, dispatch.capability)
            }
            false => dispatch.kind == ToolKind::Acts,
        };
        // A robot that cannot be named may be any robot, so it gets each restriction and no favour.
        let is_favour = self.ignore_battery || self.decision == Some(Decision::Allow);
        by_name
            && self.robots.as_ref().is_none_or(|robots| match dispatch.robot_id {
                "" => !is_favour && !dispatch.is_planned,
                robot_id => robots.matches(robot_id),
            })
    }
}

impl Bound {
    fn check(&self) -> Result<(), &'static str> {
        match (self.min.map(f64::from), self.max.map(f64::from), &self.one_of) {
            (None, None, None) => Err("a bound needs `min`, `max` or `one_of`"),
            (Some(min), Some(max), _) if min > max => Err("`min` is above `max`"),
            (.., Some(choices)) if choices.is_empty() => Err("`one_of` is empty"),
            _ => Ok(()),
        }
    }

    fn what_passes(&self) -> String {
        match (self.min.map(|it| shown(it.into())), self.max.map(|it| shown(it.into()))) {
            _ if let Some(choices) = &self.one_of => {
                format!("one of {}", choices.iter().join(", "))
            }
            (Some(min), Some(max)) => format!("a number from {min} to {max}"),
            (Some(min), None) => format!("a number of {min} or more"),
            (None, max) => format!("a number of {} or less", max.unwrap_or_default()),
        }
    }

    /// Fails with what is wrong and what would pass.
    pub fn judge(&self, dispatch: &Dispatch) -> Result<(), String> {
        let argument = &self.argument;
        let found = dispatch.values().flat_map(|value| at_path(value, argument));
        let found = Vec::from_iter(found.filter(|value| !value.is_null()));
        // A plan lacks the arguments that its step's tool will get.
        let fault = match found.is_empty() && !self.optional && !dispatch.is_planned {
            true => Some("is missing".into()),
            false => found.into_iter().find_map(|value| self.fault(value, dispatch.is_planned)),
        };
        fault.map_or(Ok(()), |it| Err(format!("`{argument}` {it}. Give {}", self.what_passes())))
    }

    fn fault(&self, value: &Value, is_planned: bool) -> Option<String> {
        let is_listed = |choices: &Vec<Value>| choices.iter().any(|it| json::is_same(it, value));
        match (reading::number(value), self.min.map(f64::from), self.max.map(f64::from)) {
            (Err(Unreadable::Template), ..) if is_planned => None,
            _ if self.one_of.as_ref().is_some_and(|choices| !is_listed(choices)) => {
                Some(format!("is {}", reading::brief(value)))
            }
            (_, None, None) => None,
            (Err(_), ..) => Some(format!("is {}, which is no number", reading::brief(value))),
            (Ok(number), Some(min), _) if number < min => {
                Some(format!("is {}, which is {} too low", shown(number), shown(min - number)))
            }
            (Ok(number), _, Some(max)) if number > max => {
                Some(format!("is {}, which is {} too high", shown(number), shown(number - max)))
            }
            _ => None,
        }
    }
}

fn at_path<'a>(root: &'a Value, path: &str) -> Vec<&'a Value> {
    path.split('.').fold(vec![root], |values, name| {
        let members = |value: &'a Value| match (value, name) {
            (Value::Object(fields), "*") => Vec::from_iter(fields.values()),
            (Value::Array(items), "*") => items.iter().collect(),
            (Value::Array(items), _) => {
                name.parse().ok().and_then(|index: usize| items.get(index)).into_iter().collect()
            }
            _ => value.get(name).into_iter().collect(),
        };
        values.into_iter().flat_map(members).collect()
    })
}
