//! Checks the source against the order of modules that `docs/architecture.md` states.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

const PAGE: &str = "docs/architecture.md";

/// A path from the crate's root, such as `["console", "views", "log"]`.
type ModulePath = Vec<String>;

/// One file of the library, without its comments, literals and test code.
struct SourceFile {
    name: String,
    tokens: Vec<String>,
    /// Every path that it names through `crate`, `super`, `self` or a child module.
    imports: Vec<ModulePath>,
}

/// Splits Rust source into words, `::` and single punctuation marks.
fn tokenize(mut text: &str) -> Vec<String> {
    let after = |text: &str, end: &str| text.find(end).map_or(text.len(), |at| at + end.len());
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let word = text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len());
        let hashes = text[word..].bytes().take_while(|byte| *byte == b'#').count();
        let is_raw = matches!(&text[..word], "r" | "br") && text[word + hashes..].starts_with('"');
        let length = match first {
            '/' if text.starts_with("//") => after(text, "\n"),
            '/' if text.starts_with("/*") => after(text, "*/"),
            _ if is_raw => {
                let start = word + hashes + 1;
                start + after(&text[start..], &format!("\"{}", "#".repeat(hashes)))
            }
            '"' => {
                let mut end = 1;
                while text.as_bytes()[end] != b'"' {
                    end += if text.as_bytes()[end] == b'\\' { 2 } else { 1 };
                }
                end + 1
            }
            '\'' if text.starts_with("'\\") => 3 + after(&text[3..], "'"),
            '\'' if text.chars().nth(2) == Some('\'') => 1 + after(&text[1..], "'"),
            _ if first.is_whitespace() => first.len_utf8(),
            _ => {
                let length = if text.starts_with("::") { 2 } else { word.max(first.len_utf8()) };
                tokens.push(text[..length].to_owned());
                length
            }
        };
        text = &text[length..];
    }
    tokens
}

/// Drops each item, field or statement that has `#[cfg(test)]` before it.
fn without_test_code(tokens: &[String]) -> Vec<String> {
    const ATTRIBUTE: [&str; 7] = ["#", "[", "cfg", "(", "test", ")", "]"];
    let (mut kept, mut at) = (Vec::new(), 0);
    while at < tokens.len() {
        if !tokens[at..].iter().take(ATTRIBUTE.len()).eq(ATTRIBUTE) {
            kept.push(tokens[at].clone());
            at += 1;
            continue;
        }
        let (mut depth, mut is_item) = (0, false);
        while let Some(token) = tokens.get(at).map(String::as_str) {
            depth += i32::from("([{".contains(token)) - i32::from(")]}".contains(token));
            is_item |= depth == 0 && matches!(token, "fn" | "impl" | "struct" | "enum" | "type");
            at += usize::from(depth >= 0);
            if depth < 0 || depth == 0 && (matches!(token, ";" | "}") || token == "," && !is_item) {
                break;
            }
        }
    }
    kept
}

/// Reads one path or `use` tree from the front of `tokens`, and returns how many tokens it took.
fn read_tree(tokens: &[String], mut path: ModulePath, found: &mut Vec<ModulePath>) -> usize {
    match tokens[0].as_str() {
        "{" => {
            let mut at = 1;
            while tokens[at] != "}" {
                at += read_tree(&tokens[at..], path.clone(), found);
                at += if tokens[at] == "as" { 2 } else { 0 };
                at += usize::from(tokens[at] == ",");
            }
            return at + 1;
        }
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" | "<" => {}
        name => path.push(name.into()),
    }
    if tokens.get(1).is_some_and(|next| next == "::") {
        return 2 + read_tree(&tokens[2..], path, found);
    }
    found.push(path);
    1
}

/// Returns the paths that a file names, and the modules in other files that it declares.
fn scan(tokens: &[String], file: &[String]) -> (Vec<ModulePath>, Vec<String>) {
    let declared = tokens.windows(3).filter(|it| it[0] == "mod" && it[2] == ";");
    let children = Vec::from_iter(declared.map(|it| it[1].clone()));
    let (mut imports, mut module, mut at) = (Vec::new(), file.to_vec(), 0);
    // For each open brace, whether it began an inline module.
    let mut braces = Vec::new();
    while let Some(token) = tokens.get(at) {
        let is_root = matches!(&**token, "crate" | "super" | "self") || children.contains(token);
        let follows_path = at > 0 && tokens[at - 1] == "::";
        if is_root && !follows_path && tokens.get(at + 1).is_some_and(|next| next == "::") {
            at += read_tree(&tokens[at..], module.clone(), &mut imports);
            continue;
        }
        if token == "{" {
            let is_module = at >= 2 && tokens[at - 2] == "mod";
            module.extend(is_module.then(|| tokens[at - 1].clone()));
            braces.push(is_module);
        } else if token == "}" && braces.pop() == Some(true) {
            module.pop();
        }
        at += 1;
    }
    (imports, children)
}

/// Every file that the library compiles outside tests, found by following `mod` from `lib.rs`.
fn source_files() -> BTreeMap<ModulePath, SourceFile> {
    let (mut files, mut unread) = (BTreeMap::new(), vec![ModulePath::new()]);
    while let Some(module) = unread.pop() {
        let stem = if module.is_empty() { "lib".into() } else { module.join("/") };
        let names = [format!("src/{stem}.rs"), format!("src/{stem}/mod.rs")];
        let name = names.into_iter().find(|name| Path::new(name).exists()).expect(&stem);
        let tokens = without_test_code(&tokenize(&std::fs::read_to_string(&name).unwrap()));
        let (imports, children) = scan(&tokens, &module);
        unread.extend(children.into_iter().map(|child| [&module[..], &[child]].concat()));
        files.insert(module, SourceFile { name, tokens, imports });
    }
    files
}

/// The modules in the first column of the table that has `folder` as its first heading.
fn documented_order(folder: &str) -> Vec<String> {
    let (page, heading) = (std::fs::read_to_string(PAGE).unwrap(), format!("| `{folder}` |"));
    let table = page.lines().skip_while(|line| !line.starts_with(&heading));
    let rows = table.take_while(|line| line.starts_with('|')).skip(2);
    let names = rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
    names.map(|name| name.trim_end_matches('/').to_owned()).collect()
}

/// Checks the modules directly inside `parent` against the table for `folder`.
#[track_caller]
fn assert_order(folder: &str, parent: &[&str]) {
    let (order, files, depth) = (documented_order(folder), source_files(), parent.len());
    let child = |path: &ModulePath| path.get(depth).filter(|_| path[..depth] == *parent).cloned();
    let rank = |name: &String| order.iter().position(|listed| listed == name);
    let mut problems = BTreeSet::new();
    for (module, file) in &files {
        let Some(own) = child(module) else { continue };
        let Some(own_rank) = rank(&own) else {
            problems.insert(format!("`{own}` is missing from the table"));
            continue;
        };
        for import in &file.imports {
            // What the parent itself defines or re-exports comes after all its children.
            if child(import).is_some_and(|other| rank(&other).is_none_or(|it| it > own_rank)) {
                let (name, import) = (&file.name, import.join("::"));
                problems
                    .insert(format!("{name} imports crate::{import}, not listed before `{own}`"));
            }
        }
    }
    for (index, name) in order.iter().enumerate() {
        if rank(name) != Some(index) || !files.keys().any(|it| child(it).as_ref() == Some(name)) {
            problems.insert(format!("`{name}` is in the table twice, or is not a module"));
        }
    }
    let problems = Vec::from_iter(problems).join("\n");
    assert!(problems.is_empty(), "against the table for {folder} in {PAGE}:\n{problems}");
}

fn console_files() -> BTreeMap<ModulePath, SourceFile> {
    let mut files = source_files();
    files.retain(|module, _| module.first().is_some_and(|first| first == "console"));
    files
}

#[test]
fn top_level_modules_import_only_those_listed_before_them() {
    assert_order("src/", &[]);
}

#[test]
fn console_modules_import_only_those_listed_before_them() {
    assert_order("src/console/", &["console"]);
}

/// The table orders the console's folders. This also covers the files inside each folder.
#[test]
fn no_files_of_the_console_import_each_other_in_a_cycle() {
    let files = console_files();
    let file_of = |path: &ModulePath| (1..=path.len()).rev().find_map(|n| files.get(&path[..n]));
    let edges = files.values().flat_map(|file| {
        file.imports.iter().filter_map(file_of).map(move |other| (&file.name, &other.name))
    });
    let mut edges = BTreeSet::from_iter(edges.filter(|(from, to)| from != to));
    // A file that imports nothing, or that nothing imports, cannot be in a cycle.
    loop {
        let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = edges.iter().copied().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| imported.contains(from) && importers.contains(to));
        if edges.len() == before {
            break;
        }
    }
    assert!(edges.is_empty(), "in each pair, the first file imports the second: {edges:#?}");
}

/// A method needs no import, so one that is added in a later module would escape the order.
#[test]
fn the_console_adds_methods_to_a_type_only_in_the_file_that_defines_it() {
    for SourceFile { name, tokens, .. } in console_files().values() {
        let defines = |it: &String| {
            tokens.windows(2).any(|pair| matches!(&*pair[0], "struct" | "enum") && pair[1] == *it)
        };
        for at in (1..tokens.len()).filter(|at| tokens[*at] == "impl") {
            let header = Vec::from_iter(tokens[at + 1..].iter().take_while(|it| *it != "{"));
            let is_block = matches!(&*tokens[at - 1], ";" | "}" | "]");
            if is_block && !header.iter().any(|it| *it == "for") {
                assert!(header.iter().any(|it| defines(it)), "{name} has `impl` {header:?}");
            }
        }
    }
}

/// Only `terminal` has a global: the panic hook must know whether to restore the terminal.
#[test]
fn drawing_has_no_hidden_state() {
    for (module, SourceFile { name, tokens, .. }) in console_files() {
        let hidden = tokens.windows(3).find(|it| match &*it[1] {
            "RefCell" | "Mutex" | "RwLock" | "thread_local" | "atomic" => true,
            "cell" => it[2] == "::",
            "static" => it[0] != "'",
            _ => false,
        });
        assert!(hidden.is_none() || module == ["console", "terminal"], "{name} has {hidden:?}");
    }
}

#[test]
fn the_scanner_finds_every_form_of_import_and_nothing_else() {
    let source = r##"
        mod child;
        #[cfg(test)] mod tests;
        use crate::{a::{self, B as C}, d::*};
        use super::{super::e::F, g};
        // crate::comment
        const TEXT: (&str, &str, char, char) = ("\" crate::text", r#"" crate::raw"#, '"', '\'');
        struct S<'a> { #[cfg(test)] one: crate::field::T, two: &'a crate::h::I }
        #[cfg(test)] fn test<A, B>() { crate::test_only(); }
        pub(super) fn f() { crate::j::k::<u8>(child::l()); }
        mod inline { use super::super::m; }
    "##;
    let file = ["top".into(), "file".into()];
    let (imports, children) = scan(&without_test_code(&tokenize(source)), &file);
    let found = Vec::from_iter(imports.iter().map(|path| path.join("::"))).join(" ");
    assert_eq!(found, "a a::B d::* e::F top::g h::I j::k top::file::child::l top::m");
    assert_eq!(children, ["child"]);
}
