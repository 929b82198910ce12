//! Suggests the name that was probably meant, for "did you mean" messages.

const MAX_NAME: usize = 64;
const LISTED_NAMES: usize = 8;

pub fn quoted(name: &str) -> String {
    let shown = &name[..name.floor_char_boundary(MAX_NAME)];
    format!("`{shown}{}`", if shown.len() < name.len() { "…" } else { "" })
}

/// Finds the known name that `name` is most likely a typo of, ignoring case and separators.
pub fn near_miss<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |name: &str| -> String {
        let kept = name.chars().take(MAX_NAME).filter(|c| !matches!(c, '_' | '-' | ' '));
        kept.flat_map(char::to_lowercase).collect()
    };
    let typed = letters(name);
    // Very short names must match exactly, since `x` and `y` are also only one edit apart.
    let allowed = match typed.chars().count() {
        0..=2 => 0,
        3..=5 => 1,
        6..=9 => 2,
        _ => 3,
    };
    let distance =
        |candidate: &'a str| (strsim::osa_distance(&typed, &letters(candidate)), candidate);
    let nearest = known.into_iter().map(distance).min_by_key(|&(distance, _)| distance);
    nearest.filter(|&(distance, _)| distance <= allowed).map(|(_, candidate)| candidate)
}

/// Ends a message about an unknown name with the likely one, or else a list of the known ones.
pub fn hint<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    if let Some(meant) = near_miss(name, known.iter().copied()) {
        return format!("; did you mean {}?", quoted(meant));
    }
    let listed: Vec<_> = known.iter().take(LISTED_NAMES).map(|name| quoted(name)).collect();
    match known.len() - listed.len() {
        _ if known.is_empty() => String::new(),
        0 => format!(" (known: {})", listed.join(", ")),
        more => format!(" (known: {} and {more} more)", listed.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typos_are_recognised_and_other_words_are_not() {
        let known = ["on_fail", "inputs", "x", "robot_id"];
        assert_eq!(near_miss("onFail", known), Some("on_fail"));
        assert_eq!(near_miss("inptus", known), Some("inputs"));
        assert_eq!(near_miss("X", known), Some("x"));
        assert_eq!(near_miss("z", known), None);
        assert_eq!(near_miss("comment", known), None);
    }

    #[test]
    fn a_hint_lists_the_choices_when_none_is_near() {
        assert_eq!(hint("rover", ["amr", "arm"]), " (known: `amr`, `arm`)");
        assert_eq!(hint("rover", []), "");
    }
}
