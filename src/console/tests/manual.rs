//! The table of keys in the manual matches the bindings.

use std::collections::HashSet;

use crate::console::{Settings, bindings::KeyGroup};

const PAGE: &str = "docs/operating.md";
const TABLE_HEAD: &str = "| | Key | Name | Does |\n| --- | --- | --- | --- |\n";

fn key_table() -> String {
    let mut table = String::from(TABLE_HEAD);
    let bindings = Vec::from_iter(Settings::default().keys.bindings().copied());
    for group in bindings.chunk_by(|one, next| one.group == next.group) {
        for (place, binding) in group.iter().enumerate() {
            let title = if place == 0 { &format!("{:?}", binding.group) } else { "" };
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
    crate::testing::assert_generated(PAGE, &format!("{prose}{}", key_table()));
}

#[test]
fn no_key_or_name_means_two_things() {
    let (mut keys, mut names) = (HashSet::new(), HashSet::new());
    for binding in Settings::default().keys.bindings() {
        assert!(names.insert(binding.name), "{}", binding.name);
        for key in binding.keys {
            assert!(keys.insert((binding.group == KeyGroup::Editor, key)), "{key}");
        }
    }
}
