//! Reads what is typed after a command's name: its targets, and then a reason.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    clock::Now,
    draft::near_miss,
    fleet::{Fleet, Work},
    protocol::{Target, TargetKind},
};

const ALL: &str = "all";
/// Other words that someone in a hurry may type for it.
const LIKE_ALL: [&str; 5] = ["every", "everyone", "everybody", "everything", "fleet"];
/// What follows it is the reason, whatever it looks like.
const REASON_MARK: &str = "--";
/// A shorter start of an id is too often an ordinary word.
const MIN_PREFIX: usize = 3;
const MAX_SUGGESTIONS: usize = 8;

/// What a command can be aimed at.
#[derive(Default)]
pub struct TargetNames {
    ids: BTreeMap<String, TargetKind>,
    /// Robots' display names and their runners' names, in [`plain`] form, each with a robot's id.
    aliases: Vec<(String, String)>,
}

#[derive(Debug, PartialEq)]
pub struct Aim {
    pub at: TargetChoice,
    pub reason: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum TargetChoice {
    /// Nothing was named.
    Selection,
    All,
    Named(Vec<Target>),
}

/// A word that may have been meant as a target, and names none.
#[derive(Debug, PartialEq)]
pub struct UnclearTarget {
    pub word: String,
    /// The likeliest first. It may be empty.
    pub suggestions: Vec<String>,
    /// It does name a target, but from within the reason.
    is_misplaced: bool,
}

impl std::fmt::Display for UnclearTarget {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let word = &self.word;
        match self.suggestions.first() {
            Some(id) if self.is_misplaced => {
                write!(formatter, "is {id} the target? Then put it first")?
            }
            Some(id) => write!(formatter, "did you mean {id}? Nothing is called `{word}`")?,
            None => write!(formatter, "nothing here is called `{word}`")?,
        }
        write!(formatter, ". If it is the reason, put {REASON_MARK} before it")
    }
}

/// Without case or separators.
fn plain(word: &str) -> String {
    word.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// `amr` and `77`, of a plain `amr77`.
fn stem_and_number(plain: &str) -> (&str, &str) {
    plain.split_at(plain.trim_end_matches(|letter: char| letter.is_ascii_digit()).len())
}

/// Such as `rover-9`, which no one would write as a reason's first word.
fn status_style_like_an_id(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
        && word.contains(|it: char| it.is_ascii_digit() || it == '_')
}

fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, ',' | ';' | ':')
}

/// The first word, and what follows the separators after it.
fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(is_separator).unwrap_or((text, ""));
    (word, rest.trim_start_matches(is_separator))
}

impl TargetNames {
    /// The robots, the unfinished missions and the open objectives.
    pub fn of(fleet: &Fleet, now: Now) -> Self {
        let mut names = Self::default();
        for runner in fleet.runners() {
            let missions = runner.record.live_work().filter_map(Work::mission);
            names.ids.extend(missions.map(|mission| (mission.id.to_string(), TargetKind::Mission)));
            for robot in runner.record.robots() {
                let aliases = robot.name.as_deref().into_iter().chain([&*runner.name]);
                names.aliases.extend(aliases.map(|alias| (plain(alias), robot.robot_id.clone())));
            }
        }
        let is_open = |id: &&str| fleet.objective(id, now).is_some_and(|view| view.is_open());
        let objectives = fleet.objective_ids().into_iter().filter(is_open);
        names.ids.extend(objectives.map(|id| (id.into(), TargetKind::Objective)));
        let robots = fleet.robot_ids().into_iter().filter(|id| !id.is_empty());
        names.ids.extend(robots.map(|id| (id.into(), TargetKind::Robot)));
        names
    }

    /// What a word that has been typed this far can become: robots first, and shorter ids first.
    pub fn completions(&self, start: &str) -> Vec<&str> {
        let ids = self.ids.iter().filter(|(id, _)| id.starts_with(start));
        let ids = ids.sorted_by_key(|(id, kind)| (**kind != TargetKind::Robot, id.len()));
        let all = Some(ALL).filter(|all| all.starts_with(start));
        ids.map(|(id, _)| id.as_str()).chain(all).collect()
    }

    pub fn parse(&self, text: &str) -> Result<Aim, UnclearTarget> {
        let reason = |text: &str| {
            let text = text.strip_prefix(REASON_MARK).unwrap_or(text).trim();
            (!text.is_empty()).then(|| text.to_owned())
        };
        let mut rest = text.trim();
        let (first, after) = split_word(rest);
        if first == "*" || first.trim_start_matches('-').eq_ignore_ascii_case(ALL) {
            return Ok(Aim { at: TargetChoice::All, reason: reason(after) });
        }
        let mut targets = Vec::new();
        loop {
            let joined = rest.strip_prefix("and ").filter(|_| !targets.is_empty()).unwrap_or(rest);
            let (word, _) = split_word(joined);
            if word.is_empty() || word == REASON_MARK {
                break;
            }
            let Some((target, after)) = self.leading_target(joined) else {
                self.doubt(word, targets.is_empty()).map_or(Ok(()), Err)?;
                break;
            };
            targets.push(target);
            rest = after;
        }
        if !targets.is_empty() {
            return Ok(Aim { at: TargetChoice::Named(targets), reason: reason(rest) });
        }
        let mut unmarked = rest.split(is_separator).take_while(|word| *word != REASON_MARK);
        match unmarked.find_map(|word| self.misplaced(word)) {
            Some(question) => Err(question),
            None => Ok(Aim { at: TargetChoice::Selection, reason: reason(rest) }),
        }
    }

    /// The longest id that the text starts with, since an id can have separators in it.
    fn leading_target<'a>(&self, text: &'a str) -> Option<(Target, &'a str)> {
        let ends = text.match_indices(is_separator).map(|(end, _)| end).chain([text.len()]);
        ends.rev().find_map(|end| {
            let (id, kind) = self.ids.get_key_value(&text[..end])?;
            Some((
                Target { kind: *kind, id: id.clone() },
                text[end..].trim_start_matches(is_separator),
            ))
        })
    }

    /// The question that a word in a target's place raises, if it could be meant as one.
    fn doubt(&self, word: &str, is_first: bool) -> Option<UnclearTarget> {
        let typed = plain(word);
        let (stem, number) = stem_and_number(&typed);
        let ids = Vec::from_iter(self.ids.keys().map(|id| (plain(id), id.as_str())));
        let same = ids.iter().filter(|(plain, _)| *plain == typed);
        let related = ids.iter().filter(|(plain, _)| {
            let by_number =
                stem.is_empty() && !number.is_empty() && stem_and_number(plain).1 == number;
            by_number && is_first
                || typed.chars().count() >= MIN_PREFIX && plain.starts_with(&typed)
        });
        let related = related.sorted_by_key(|(plain, _)| plain.len());
        let aliased = self.aliases.iter().filter(|(alias, _)| is_first && *alias == typed);
        let like_all =
            typed == "al" || LIKE_ALL.contains(&&*typed) || near_miss(word, [ALL]).is_some();
        let suggestions = (same.chain(related).map(|(_, id)| *id))
            .chain(aliased.map(|(_, id)| id.as_str()))
            .chain(near_miss(word, self.ids.keys().map(String::as_str)))
            .chain((like_all && is_first).then_some(ALL));
        let suggestions =
            Vec::from_iter(suggestions.unique().take(MAX_SUGGESTIONS).map(String::from));
        (!typed.is_empty() && (!suggestions.is_empty() || status_style_like_an_id(word)))
            .then(|| UnclearTarget { word: word.into(), suggestions, is_misplaced: false })
    }

    /// With no target named, an id within the reason may be what was meant, and not the selection.
    fn misplaced(&self, word: &str) -> Option<UnclearTarget> {
        let typed = Some(plain(word)).filter(|typed| !typed.is_empty())?;
        let id = self.ids.keys().find(|id| plain(id) == typed)?;
        Some(UnclearTarget { word: word.into(), suggestions: vec![id.clone()], is_misplaced: true })
    }
}
