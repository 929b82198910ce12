//! Turns an entry's new command into advice, a diff, and the edits that `--fix` makes.

use serde_json::Value;

use super::{
    Diagnosis,
    change::{Change, Content},
    command_line::{redacted, redaction_note},
    entry::{Entry, parse_url},
    splice::{Edit, EntryEdit},
};

const TOKEN_VARIABLE: &str = "REINS_MCP_TOKEN";
const HIDDEN_TOKEN: &str = "<your token>";
const HEADER_KEYS: [&str; 2] = ["headers", "http_headers"];
const TRANSPORT_KEYS: [&str; 2] = ["type", "transport"];
/// With these fields the agent signs in to the server in a way that cannot be handed to reins.
const SIGN_IN_KEYS: [&str; 9] = [
    "bearer_token_env_var",
    "bearer_token",
    "env_http_headers",
    "headersHelper",
    "oauth",
    "auth",
    "authProviderType",
    "scopes",
    "clientCert",
];

pub struct Rewrite {
    /// The new program and its arguments.
    pub command: Vec<String>,
    /// The same words, without those that may be secrets.
    pub shown: Vec<String>,
}

/// The edits to an entry, with the fields that they remove and add as these may be printed.
#[derive(Default)]
struct Plan {
    edits: Vec<Edit>,
    removed: Vec<(String, Value)>,
    added: Vec<(String, Value)>,
}

impl Rewrite {
    /// Adds the advice to `finding`, and the change if reins can make it.
    pub fn offer(self, mut finding: Diagnosis, entry: &Entry) -> Diagnosis {
        let line = |(key, value): &(String, Value)| entry.format.field(key, value);
        let mut plan = Plan::default();
        let (old, agent) = (entry.command(), entry.agent);
        let sentence = match entry.url() {
            Some((_, url)) if has_other_transport(entry, url) => {
                let advice = "reins speaks only Streamable HTTP to a URL. Give the entry that \
                              address, which often ends in /mcp, and run this again.";
                return finding.advise(advice, &[]);
            }
            Some((key, url)) => {
                plan.edits.push(Edit::rename(&[key], "command"));
                plan.removed.push((key.into(), redacted(&[url.into()]).concat().into()));
                let caveat = redaction_note(&[url.into()]);
                format!("Put these fields in place of the URL's, and restart {agent}{caveat}:")
            }
            None => {
                let shown = redacted(&old);
                plan.removed.push(("command".into(), shown[0].clone().into()));
                plan.removed
                    .extend(entry.fields.get("args").map(|_| ("args".into(), shown[1..].into())));
                format!("Change these two fields, and restart {agent}{}:", redaction_note(&old))
            }
        };
        plan.added.push(("command".into(), self.shown[0].clone().into()));
        plan.added.push(("args".into(), self.shown[1..].into()));
        if old.first() != self.command.first() {
            plan.edits.push(Edit::set(&["command"], &self.command[0]));
        }
        plan.edits.push(Edit::Arguments(self.command[1..].to_vec()));
        let is_whole = entry.url().is_none() || plan.leave_http(entry).is_some();

        let mut lines = Vec::from_iter(plan.added.iter().map(line));
        if entry.format.is_json() {
            lines.iter_mut().rev().skip(1).for_each(|line| line.push(','));
        }
        finding = finding.advise(sentence, &lines);
        if !is_whole {
            let advice = format!(
                "Also take out its headers and other ways of signing in. reins sends only a bearer \
                 token, which it must get in the variable {TOKEN_VARIABLE}."
            );
            return finding.advise(advice, &[]);
        }
        let Plan { edits, removed, added } = plan;
        let marked = |mark: char, fields: &[(String, Value)], others: &[(String, Value)]| {
            let changed = fields.iter().filter(|field| !others.contains(field));
            Vec::from_iter(changed.map(|field| format!("{mark} {}", line(field))))
        };
        let (format, keys, before) = (entry.format, entry.keys.clone(), entry.fields.clone());
        finding.change = Some(Box::new(Change {
            path: entry.file.into(),
            diff: [marked('-', &removed, &added), marked('+', &added, &removed)].concat(),
            caveat: None,
            next: format!("restart {agent}"),
            content: Content::Entry(EntryEdit { format, keys, before, edits }),
        }));
        finding
    }
}

/// Whether the entry has a token for its server, before or after it is put under reins.
pub fn has_token(entry: &Entry) -> bool {
    let mut headers = HEADER_KEYS.iter().filter_map(|key| entry.fields[key].as_object()).flatten();
    entry.fields["env"][TOKEN_VARIABLE].is_string()
        || headers.any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
}

fn has_other_transport(entry: &Entry, url: &str) -> bool {
    let is_old = |url: &str| parse_url(url).is_some_and(|url| url.path().ends_with("/sse"));
    url.starts_with("ws")
        || is_old(url)
        || TRANSPORT_KEYS.iter().any(|key| entry.fields[key] == "sse")
}

impl Plan {
    /// Changes the fields that only a URL can have. Returns `None` if one has no counterpart.
    fn leave_http(&mut self, entry: &Entry) -> Option<()> {
        for key in TRANSPORT_KEYS.into_iter().filter(|key| entry.fields[key].is_string()) {
            self.edits.push(Edit::set(&[key], "stdio"));
            self.removed.push((key.into(), entry.fields[key].clone()));
            self.added.push((key.into(), "stdio".into()));
        }
        if SIGN_IN_KEYS.iter().any(|key| entry.fields.get(key).is_some()) {
            return None;
        }
        let Some(key) = HEADER_KEYS.into_iter().find(|key| entry.fields.get(key).is_some()) else {
            return Some(());
        };
        let headers = entry.fields[key].as_object()?;
        if headers.len() > 1 || entry.fields.get("env").is_some() {
            return None;
        }
        self.edits.push(Edit::rename(&[key], "env"));
        let (mut old, mut new) = (serde_json::Map::new(), serde_json::Map::new());
        for (name, value) in headers {
            let (scheme, token) = value.as_str()?.split_once(' ')?;
            if !(name.eq_ignore_ascii_case("authorization")
                && scheme.eq_ignore_ascii_case("bearer"))
            {
                return None;
            }
            self.edits.push(Edit::rename(&["env", name], TOKEN_VARIABLE));
            self.edits.push(Edit::set(&["env", TOKEN_VARIABLE], token.trim()));
            old.insert(name.clone(), format!("{scheme} {HIDDEN_TOKEN}").into());
            new.insert(TOKEN_VARIABLE.into(), HIDDEN_TOKEN.into());
        }
        self.removed.push((key.into(), old.into()));
        self.added.push(("env".into(), new.into()));
        Some(())
    }
}
