//! Judges one entry: whether reins can supervise its server, and what must change if not.

use std::path::Path;

use super::{
    Diagnosis, Fix, Grade, Note, Setup,
    command_line::redacted,
    entry::{Entry, is_on_this_machine, parse_url},
    launch::{self, Attached, RelayReach},
    recognize::{self, Server},
    rewrite::{self, Rewrite},
};

const ONLY_REFUSES: &str = "can only refuse its calls, and cannot stop the robot";
pub const NO_SEPARATOR: &str = "has no `--` before the command, so reins will not start";
pub const HOOK_ADVICE: &str = "reins must start Node.js itself, to load its hook. Put `reins attach` directly \
                               before `node`, inside the container or on the other machine if there is one.";
const ROSBRIDGE_ADVICE: &str = "--ros must name the robot's rosbridge, and --robots its namespace if it has one. \
                                `reins doctor --fix --ros URL --robots IDS` tries those, and puts them here.";
const LINK_ADVICE: &str = "If it is a ROS 2 robot, `reins attach --ros URL` lets a halt stop it.";

/// Returns `None` if nothing suggests that the entry is for a robot.
pub fn examine(entry: &Entry, setup: &Setup) -> Option<(Server, Diagnosis)> {
    let listener = entry.url().and_then(|(_, url)| launch::listener_at(url, setup));
    let is_listening = listener.is_some();
    let url = entry.url().map(|(_, url)| vec![url.to_owned()]).filter(|_| !entry.is_ambiguous());
    let command = listener.or(url).unwrap_or_else(|| entry.command());
    let commands = launch::simple_commands(&command, &entry.folder, setup);

    // A script may set up other things first, so the last command that matters is the server's.
    let recognized = |words: &[String]| {
        let attached = Attached::find(words, setup);
        recognize::by_command(attached.map_or(words, |it| it.server), &entry.folder, setup)
    };
    let is_attached = |words: &&Vec<String>| Attached::find(words, setup).is_some();
    let main = commands.iter().rfind(is_attached).or_else(|| {
        let known = commands.iter().filter_map(|words| Some((recognized(words)?, words)));
        known.rev().min_by_key(|(server, _)| *server).map(|(_, words)| words)
    });
    let main = main.or(commands.last())?;
    let attached = Attached::find(main, setup);

    let is_asked_for = attached.is_some() || setup.servers.iter().any(|it| it == entry.name());
    // All the commands are read as one, because a `cd` changes what a later path means.
    let without_reins = commands.iter().flat_map(|words| match Attached::find(words, setup) {
        Some(attached) => [attached.outer, attached.server].concat(),
        None => words.clone(),
    });
    let started = recognize::by_command(&Vec::from_iter(without_reins), &entry.folder, setup);
    let known = started.filter(|server| *server != Server::Other);
    let server = known.or(recognize::by_name(entry.name())).or(started);
    let server = server.or(is_asked_for.then_some(Server::Other))?;

    // Only what runs beneath reins can take the hook away.
    let beneath = |words: &Vec<String>| match (Attached::find(words, setup), &attached) {
        (Some(own), _) => launch::drops_node_options(own.server),
        (None, attached) => attached.is_none() && launch::drops_node_options(words),
    };
    let case = Case {
        entry,
        setup,
        server,
        words: attached.as_ref().map_or(main, |it| it.server),
        drops_hook: commands.iter().any(beneath),
        is_listening,
    };
    Some((server, case.diagnose(attached.as_ref())))
}

struct Case<'a> {
    entry: &'a Entry<'a>,
    setup: &'a Setup,
    server: Server,
    /// The server's own command, or its URL.
    words: &'a [String],
    drops_hook: bool,
    /// The entry's URL is that of a running `reins attach --mcp-listen`.
    is_listening: bool,
}

impl Case<'_> {
    fn report(&self, grade: Grade, what: &str) -> Diagnosis {
        grade.report(format!("{} {what}", self.entry.label))
    }

    fn diagnose(&self, attached: Option<&Attached>) -> Diagnosis {
        if self.entry.is_disabled() {
            return self.report(Note, "is disabled");
        }
        if let Some(finding) = self.malformed().or_else(|| self.obstacle(attached.is_some())) {
            return finding;
        }
        match attached {
            Some(attached) => self.under_reins(attached),
            None => self.not_under_reins(),
        }
    }

    fn malformed(&self) -> Option<Diagnosis> {
        let is_one_string =
            |program: &String| program.contains(' ') && !self.entry.folder.join(program).exists();
        let cause = match &self.entry.command()[..] {
            _ if self.entry.is_ambiguous() => "has more than one command or URL: keep only one",
            [] if self.entry.url().is_none() => "has neither a command nor a URL",
            [program] if is_one_string(program) => {
                "has a command that is not a program: put its arguments in `args`"
            }
            _ => return None,
        };
        Some(self.report(Fix, cause))
    }

    /// Finds what `reins attach` in front of the command would not put right.
    fn obstacle(&self, is_attached: bool) -> Option<Diagnosis> {
        let start = if is_attached { "is under reins, but" } else { "is not under reins, and" };
        let blocked = |cause: &str, advice: &str| {
            Some(self.report(Fix, &format!("{start} {cause}")).advise(advice, &[]))
        };
        let no_relay = |cause: &str| {
            format!("{cause}, where it cannot reach the relay, so reins {ONLY_REFUSES}")
        };
        if self.sends_token_in_the_clear() {
            let advice = "Use https://, or a tunnel to a loopback port, and run this again.";
            return blocked("has a token that reins will not send unencrypted", advice);
        }
        let transport = launch::value_of(self.words, "--transport");
        match (self.server, launch::relay_reach(self.words)) {
            (Server::AgenticRos, _) => {
                let dropped = self.drops_hook.then(|| "its script drops NODE_OPTIONS".into());
                let cause = launch::hook_obstacle(self.words).or(dropped)?;
                blocked(&format!("cannot be supervised from here: {cause}"), HOOK_ADVICE)
            }
            (Server::RosMcp, RelayReach::OtherMachine) => blocked(
                &no_relay("it runs on another machine"),
                "Run `reins attach --ros` on that machine, or run ros-mcp on this one.",
            ),
            (Server::RosMcp, RelayReach::OwnNetwork) => blocked(
                &no_relay("it runs in a container's own network"),
                "Add `--network host` after `run`, and run this again.",
            ),
            (Server::RosMcp, _)
                if matches!(transport, Some("http" | "streamable-http" | "sse")) =>
            {
                blocked("it does not speak on standard output", "Give it `--transport stdio`.")
            }
            _ => None,
        }
    }

    fn sends_token_in_the_clear(&self) -> bool {
        let url = self.words.first().and_then(|word| parse_url(word));
        let is_plain =
            url.is_some_and(|url| url.scheme_str() == Some("http") && !is_on_this_machine(&url));
        is_plain && rewrite::has_token(self.entry)
    }

    fn with_doubt_of_relay(&self, finding: Diagnosis) -> Diagnosis {
        if self.setup.is_relay_given { finding } else { finding.caution(ROSBRIDGE_ADVICE) }
    }

    /// Whether the user has given doctor another rosbridge, or other robots, than the entry has.
    fn has_other_relay(&self, attached: &Attached) -> bool {
        let differs = |pair: &[String]| {
            attached.value(&pair[0]).map(|it| it.trim_end_matches('/')) != Some(&pair[1])
        };
        self.setup.is_relay_given
            && attached.has_flag("--ros")
            && self.relay_flags().chunks(2).any(differs)
    }

    fn relay_flags(&self) -> Vec<String> {
        if self.server == Server::RosMcp { self.setup.relay_flags.clone() } else { Vec::new() }
    }

    fn not_under_reins(&self) -> Diagnosis {
        let reins = [self.setup.reins.clone(), "attach".into()];
        let prefix = [&reins[..], &self.relay_flags(), &["--".into()]].concat();
        let own = self.entry.url().map_or(self.entry.command(), |(_, url)| vec![url.into()]);
        let rewrite = Rewrite {
            shown: [prefix.clone(), redacted(&own)].concat(),
            command: [prefix, own].concat(),
        };
        let finding = rewrite.offer(self.report(Fix, "is not under reins"), self.entry);
        match self.server {
            Server::AgenticRos => finding,
            Server::RosMcp => self.with_doubt_of_relay(finding),
            Server::Other => finding.caution(&format!("Then reins {ONLY_REFUSES}. {LINK_ADVICE}")),
        }
    }

    fn under_reins(&self, attached: &Attached) -> Diagnosis {
        let link = attached.value("--ros").filter(|link| *link != "off");
        let lacks_relay = self.server == Server::RosMcp && !attached.has_flag("--ros");
        if !self.is_listening {
            if let Some(cause) = bad_arguments(attached, self.setup) {
                return self.report(Fix, &cause);
            }
            if attached.has_flag("--mcp-listen") {
                let cause = "has --mcp-listen, so reins will not answer the agent that starts it";
                return self.report(Fix, cause).advise("Take that flag out.", &[]);
            }
        }
        let is_lost = !self.is_listening && self.is_reins_lost(attached);
        let has_other_relay = !self.is_listening && self.has_other_relay(attached);
        let faults = [
            (has_other_relay, "has another --ros or --robots than you gave".into()),
            (is_lost, "names a reins that the agent may not find".into()),
            (!attached.has_separator, NO_SEPARATOR.into()),
            (attached.has_flag("--no-mcp"), "has --no-mcp, so reins does not see its calls".into()),
            (lacks_relay, format!("has no --ros, so reins {ONLY_REFUSES}")),
        ];
        let faults: Vec<String> = faults.into_iter().filter(|it| it.0).map(|it| it.1).collect();
        if !faults.is_empty() {
            let finding = self.report(Fix, &faults.join("; it "));
            let finding = self.mend(finding, is_lost, lacks_relay || has_other_relay);
            return if lacks_relay { self.with_doubt_of_relay(finding) } else { finding };
        }
        match (self.server, link) {
            (Server::RosMcp, None | Some("dds")) => self
                .report(Fix, "is under reins, but has no relay, so reins cannot end a call that is moving the robot")
                .advise("Give --ros the ws:// or wss:// URL of the robot's rosbridge.", &[]),
            (Server::RosMcp, _) if launch::relay_reach(self.words) == RelayReach::Unknown => self
                .report(Note, "is under reins, but the relay works only if its container has host networking"),
            (Server::Other, None) => self
                .report(Note, &format!("is under reins, which {ONLY_REFUSES}"))
                .advise(LINK_ADVICE, &[]),
            (Server::RosMcp, _) => self.with_doubt_of_relay(self.report(Grade::Ok, "is under reins")),
            _ => self.report(Grade::Ok, "is under reins"),
        }
    }

    fn is_reins_lost(&self, attached: &Attached) -> bool {
        let own_path = self.entry.fields["env"]["PATH"].as_str();
        // A desktop app does not have the shell's `PATH`, unless it starts a shell.
        let has_no_path =
            self.entry.agent == "Claude Desktop" && own_path.is_none() && attached.outer.is_empty();
        (has_no_path && attached.reins == launch::program_name(attached.reins))
            || is_missing(attached, &self.entry.folder, own_path, self.setup)
    }

    /// Offers the right command, if reins is the entry's own program and not inside a script.
    fn mend(&self, finding: Diagnosis, is_lost: bool, needs_relay: bool) -> Diagnosis {
        let command = self.entry.command();
        let relay = if needs_relay { self.relay_flags() } else { Vec::new() };
        let Some(own) = Attached::find(&command, self.setup).filter(|it| it.outer.is_empty())
        else {
            let words = [&[self.setup.reins.clone(), "attach".into()], &self.relay_flags()[..]];
            let line = format!("{} -- …", words.concat().join(" "));
            return finding.advise("Where reins is started, use this form:", &[line]);
        };
        let is_replaced = |flag: &str| relay.iter().step_by(2).any(|new| new == flag);
        let is_kept = |&at: &usize| {
            let flag = own.flags[at].split('=').next().unwrap_or_default();
            let is_old_value = own.flags[..at].last().is_some_and(|before| is_replaced(before));
            flag != "--no-mcp" && !is_replaced(flag) && !is_old_value
        };
        let mended = |words: &[String]| {
            let reins = if is_lost { &self.setup.reins } else { &words[0] };
            let flags = (0..own.flags.len()).filter(is_kept).map(|at| &words[at + 1]);
            let start = [reins].into_iter().chain(flags).chain(&relay);
            let server = &words[words.len() - own.server.len()..];
            start.cloned().chain(["--".into()]).chain(server.iter().cloned()).collect()
        };
        let rewrite = Rewrite { command: mended(&command), shown: mended(&redacted(&command)) };
        rewrite.offer(finding, self.entry)
    }
}

/// Says why `reins attach` would refuse to start with these arguments, apart from a missing `--`.
pub fn bad_arguments(attached: &Attached, setup: &Setup) -> Option<String> {
    let policy = attached.value("--policy").map(Path::new).filter(|_| !attached.is_elsewhere());
    let cause = match (setup.check_attach)(attached.flags) {
        Err(cause) => cause,
        Ok(()) if attached.server.is_empty() => "it is given no command".into(),
        Ok(()) if policy.is_some_and(|path| path.is_absolute() && !path.exists()) => {
            "the file of --policy is not there".into()
        }
        Ok(()) => return None,
    };
    Some(format!("runs a reins that will not start: {cause}"))
}

/// Whether the reins that a command names is absent. `path` is the command's own `PATH`, if any.
pub fn is_missing(attached: &Attached, folder: &Path, path: Option<&str>, setup: &Setup) -> bool {
    let reins = attached.reins;
    // The agent, the shell or systemd fills in variables, with values that are not known here.
    if attached.is_elsewhere()
        || reins.contains(['$', '%'])
        || path.is_some_and(|it| it.contains('$'))
    {
        return false;
    }
    match (reins.contains('/'), attached.outer.is_empty()) {
        (true, true) => !folder.join(reins).is_file(),
        (true, false) => reins.starts_with(['/', '~']) && !setup.expand(reins).is_file(),
        // A shell may set a `PATH` of its own.
        (false, false) => false,
        (false, true) => {
            let path = path.map(Into::into).or(std::env::var_os("PATH")).unwrap_or_default();
            !std::env::split_paths(&path).any(|folder| folder.join(reins).is_file())
        }
    }
}
