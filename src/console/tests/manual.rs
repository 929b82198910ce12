use std::collections::HashSet;

use crate::console::keymap::{BINDINGS, Group};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/operating.md");
const TABLE_HEAD: &str = "| | Key | Name | Does |\n| --- | --- | --- | --- |\n";

fn key_table() -> String {
    let mut table = String::from(TABLE_HEAD);
    for group in BINDINGS.chunk_by(|one, next| one.group == next.group) {
        for (place, binding) in group.iter().enumerate() {
            let title = if place == 0 { binding.group.title() } else { "" };
            let keys = Vec::from_iter(binding.keys.iter().map(|key| format!("`{key}`"))).join(" ");
            table += &format!("| {title} | {keys} | {} | {} |\n", binding.name, binding.help);
        }
    }
    table
}

#[test]
fn the_manual_has_the_key_table() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(TABLE_HEAD).unwrap();
    let expected = format!("{prose}{}", key_table());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(PAGE, expected).unwrap();
    }
    assert!(page == expected, "docs/operating.md has drifted: run the tests with UPDATE_DOCS=1");
}

#[test]
fn no_key_or_name_means_two_things() {
    let (mut keys, mut names) = (HashSet::new(), HashSet::new());
    for binding in BINDINGS {
        assert!(names.insert(binding.name), "{}", binding.name);
        for key in binding.keys {
            assert!(keys.insert((binding.group == Group::Editor, key)), "{key}");
        }
    }
}
