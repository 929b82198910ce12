//! Parses the words after a command's name, as in `halt amr arm spill`: targets, then a reason.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    clock::Now,
    draft::near_miss,
    fleet::{Fleet, Work},
    protocol::{Target, TargetKind},
};

const ALL: &str = "all";
/// Words that someone in a hurry may type when they mean `all`.
const LIKE_ALL: [&str; 5] = ["every", "everyone", "everybody", "everything", "fleet"];
/// Everything after this mark is the reason, even if it looks like a target.
const REASON_MARK: &str = "--";
/// A word must be this long to count as the start of an id. Shorter ones match too often by chance.
const MIN_PREFIX: usize = 3;
const MAX_SUGGESTIONS: usize = 8;

/// The ids that a command can name as its targets.
#[derive(Default)]
pub struct TargetNames {
    ids: BTreeMap<String, TargetKind>,
    /// Pairs of an alias, which is a robot's or its runner's [`normalized`] name, and a robot's id.
    aliases: Vec<(String, String)>,
}

#[derive(Debug, PartialEq)]
pub struct ParsedTargets {
    pub at: TargetChoice,
    pub reason: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum TargetChoice {
    /// No target was named, so the command applies to what is selected on screen.
    Selection,
    All,
    Named(Vec<Target>),
}

/// A word that may have been meant as a target, so the operator is asked before anything is sent.
#[derive(Debug, PartialEq)]
pub struct UnclearTarget {
    pub word: String,
    /// The targets that may have been meant, with the likeliest first. There may be none.
    pub suggestions: Vec<String>,
    doubt: Doubt,
}

#[derive(Debug, PartialEq)]
enum Doubt {
    /// No target has this name.
    Unknown,
    /// The word does name a target, but it comes after the reason has begun.
    Misplaced,
    /// The word names a target, or nearly does, after `all`, as in `release all except amr`.
    Excepted,
}

impl std::fmt::Display for UnclearTarget {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let word = &self.word;
        match self.suggestions.first() {
            _ if self.doubt == Doubt::Excepted => {
                write!(formatter, "all includes {word}; to leave it out, name the others")?
            }
            Some(id) if self.doubt == Doubt::Misplaced => {
                write!(formatter, "is {id} the target? Then put it first")?
            }
            Some(id) => write!(formatter, "did you mean {id}? Nothing is called `{word}`")?,
            None => write!(formatter, "nothing here is called `{word}`")?,
        }
        write!(formatter, ". If it is the reason, put {REASON_MARK} before it")
    }
}

/// Lowers the case and removes separators, so that `AMR-77` becomes `amr77`.
fn normalized(word: &str) -> String {
    word.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Splits `amr77` into `amr` and `77`.
fn stem_and_number(normalized: &str) -> (&str, &str) {
    normalized.split_at(normalized.trim_end_matches(|letter: char| letter.is_ascii_digit()).len())
}

/// True for a word like `rover-9`, which no one would write as the first word of a reason.
fn looks_like_an_id(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
        && word.contains(|it: char| it.is_ascii_digit() || it == '_')
}

fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, ',' | ';' | ':')
}

/// Splits off the first word, and drops the separators after it.
fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(is_separator).unwrap_or((text, ""));
    (word, rest.trim_start_matches(is_separator))
}

fn words_before_mark(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator).take_while(|word| *word != REASON_MARK)
}

impl TargetNames {
    /// Collects the ids of the robots, the unfinished missions and the open objectives.
    pub fn of(fleet: &Fleet, now: Now) -> Self {
        let mut names = Self::default();
        for runner in fleet.runners() {
            let missions = runner.record.live_work().filter_map(Work::mission);
            names.ids.extend(missions.map(|mission| (mission.id.to_string(), TargetKind::Mission)));
            for robot in runner.record.robots() {
                let aliases = robot.name.as_deref().into_iter().chain([&*runner.name]);
                names
                    .aliases
                    .extend(aliases.map(|alias| (normalized(alias), robot.robot_id.clone())));
            }
        }
        let is_open = |id: &&str| fleet.objective(id, now).is_some_and(|view| view.is_open());
        let objectives = fleet.objective_ids().into_iter().filter(is_open);
        names.ids.extend(objectives.map(|id| (id.into(), TargetKind::Objective)));
        let robots = fleet.robot_ids().into_iter().filter(|id| !id.is_empty());
        names.ids.extend(robots.map(|id| (id.into(), TargetKind::Robot)));
        names
    }

    /// Lists the completions of a partly typed target: robots first, and shorter ids first.
    pub fn completions(&self, start: &str) -> Vec<&str> {
        let ids = self.ids.iter().filter(|(id, _)| id.starts_with(start));
        let ids = ids.sorted_by_key(|(id, kind)| (**kind != TargetKind::Robot, id.len()));
        let all = Some(ALL).filter(|all| all.starts_with(start));
        ids.map(|(id, _)| id.as_str()).chain(all).collect()
    }

    /// Splits `text` into targets and a reason. An id after `all` is an error, since the operator
    /// may have meant to leave it out, unless the command is a stop, which must not be delayed.
    pub fn parse(&self, text: &str, is_stop: bool) -> Result<ParsedTargets, UnclearTarget> {
        let reason = |text: &str| {
            let text = text.strip_prefix(REASON_MARK).unwrap_or(text).trim();
            (!text.is_empty()).then(|| text.to_owned())
        };
        let mut rest = text.trim();
        let (first, after) = split_word(rest);
        if first == "*" || first.trim_start_matches('-').eq_ignore_ascii_case(ALL) {
            if !is_stop && let Some(exception) = self.exception(after) {
                return Err(exception);
            }
            return Ok(ParsedTargets { at: TargetChoice::All, reason: reason(after) });
        }
        let mut targets = Vec::new();
        loop {
            let joined = rest.strip_prefix("and ").filter(|_| !targets.is_empty()).unwrap_or(rest);
            let (word, _) = split_word(joined);
            if word.is_empty() || word == REASON_MARK {
                break;
            }
            let Some((target, after)) = self.leading_target(joined) else {
                self.unclear_target(word, targets.last()).map_or(Ok(()), Err)?;
                break;
            };
            targets.push(target);
            rest = after;
        }
        if !targets.is_empty() {
            return Ok(ParsedTargets { at: TargetChoice::Named(targets), reason: reason(rest) });
        }
        match self.target_in_reason(rest) {
            Some(unclear) => Err(unclear),
            None => Ok(ParsedTargets { at: TargetChoice::Selection, reason: reason(rest) }),
        }
    }

    /// Splits off the longest id that the text starts with, since an id can contain separators.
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

    /// Decides whether a word that is no known id may still be a mistyped target.
    fn unclear_target(&self, word: &str, previous: Option<&Target>) -> Option<UnclearTarget> {
        let (typed, is_first) = (normalized(word), previous.is_none());
        // `amr 77` may mean `amr-77`, even where `amr` is a robot too.
        let joined = previous.map(|target| normalized(&target.id) + &typed);
        let (stem, number) = stem_and_number(&typed);
        let ids = Vec::from_iter(self.ids.keys().map(|id| (normalized(id), id.as_str())));
        let same = ids.iter().filter(|(id, _)| *id == typed || Some(id) == joined.as_ref());
        let related = ids.iter().filter(|(normalized, _)| {
            let by_number =
                stem.is_empty() && !number.is_empty() && stem_and_number(normalized).1 == number;
            by_number && is_first
                || typed.chars().count() >= MIN_PREFIX && normalized.starts_with(&typed)
        });
        let related = related.sorted_by_key(|(normalized, _)| normalized.len());
        let aliased = self.aliases.iter().filter(|(alias, _)| is_first && *alias == typed);
        let like_all =
            typed == "al" || LIKE_ALL.contains(&&*typed) || near_miss(word, [ALL]).is_some();
        let suggestions = (same.chain(related).map(|(_, id)| *id))
            .chain(aliased.map(|(_, id)| id.as_str()))
            .chain(near_miss(word, self.ids.keys().map(String::as_str)))
            .chain((like_all && is_first).then_some(ALL));
        let suggestions =
            Vec::from_iter(suggestions.unique().take(MAX_SUGGESTIONS).map(String::from));
        (!typed.is_empty() && (!suggestions.is_empty() || looks_like_an_id(word)))
            .then(|| UnclearTarget { word: word.into(), suggestions, doubt: Doubt::Unknown })
    }

    /// Finds a word after `all` that names a target, or nearly does, as in `all except amr77`.
    fn exception(&self, text: &str) -> Option<UnclearTarget> {
        words_before_mark(text).find_map(|word| {
            let unclear = self.unclear_target(word, None)?;
            let id = unclear.suggestions.into_iter().find(|id| id != ALL);
            let word = id.or(looks_like_an_id(word).then_some(unclear.word))?;
            Some(UnclearTarget { word, suggestions: Vec::new(), doubt: Doubt::Excepted })
        })
    }

    /// Finds an id or `all` in the text before `--`, as in `halt the amr`.
    fn target_in_reason(&self, text: &str) -> Option<UnclearTarget> {
        words_before_mark(text).find_map(|word| {
            let typed = Some(normalized(word)).filter(|typed| !typed.is_empty())?;
            let id = self.ids.keys().map(String::as_str).find(|id| normalized(id) == typed);
            let is_all = typed == ALL || LIKE_ALL.contains(&&*typed);
            let suggestions = vec![id.or(is_all.then_some(ALL))?.into()];
            Some(UnclearTarget { word: word.into(), suggestions, doubt: Doubt::Misplaced })
        })
    }
}
