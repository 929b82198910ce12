//! `reins attach`: makes a runner of an unmodified AgenticROS host.
//!
//! A hook inside the host gates its ROS transport. If the host is an MCP server, reins also sits on
//! its stdio.

mod call_ends;
mod call_missions;
mod calls;
mod hook_files;
mod hooks;
mod internal_calls;
mod mcp;
mod motion;
mod pipes;
pub mod probe;
mod process;
mod stopping;
mod supervisor;
mod tools;

use std::{
    collections::HashMap,
    ffi::OsString,
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    time::Duration,
};

use hook_files::HookFiles;
pub use motion::LinkChoice;
use process::Process;
use supervisor::{Output, Peer, Supervisor};
use tokio::{
    net::UnixListener,
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::MissedTickBehavior,
};
use tokio_util::bytes::Bytes;

use crate::{
    clock::Now,
    control::source::{Profile, SourceEvent},
    host::{Host, Port},
    protocol::{RunnerState, RunnerUpdated},
    signals, text,
};

const MAX_HOOKS: usize = 32;
const LINE_QUEUE: usize = 16;
/// For the answers to cancelled calls to reach an agent that is still listening.
const LAST_WORDS: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Mcp,
    /// The command keeps its stdio, and the hook is the only way in.
    HookOnly,
}

pub struct Options {
    pub mode: Mode,
    pub command: Vec<OsString>,
    /// The text and cap of the agent's budget, unless one is stored.
    pub budget: Option<(String, u64)>,
    pub link_choice: LinkChoice,
}

pub fn profile() -> Profile {
    let first_state =
        RunnerUpdated::new(RunnerState::NotSupervised, Some(supervisor::WAITING_FOR_HOOK.into()));
    Profile { agenticros: true, has_agent: true, first_state, ..Profile::running("attach") }
}

/// Runs until the agent's input ends, a signal comes or the command exits. Then it stops the
/// robots, and only after that the command. A server that failed is an error; any other host's
/// exit status is passed on, as a shell would give it, for a service manager to read.
pub async fn run(host: Host, port: Port, options: Options) -> io::Result<u8> {
    let signal = signals::termination()?;
    let (files, listener) = HookFiles::install()?;
    if let Some((objective, max_rounds)) = options.budget {
        let _ = port.events.send(SourceEvent::Budget { objective, max_rounds }).await;
    }
    let mut process = Process::start(&options.command, options.mode, files.node_options())?;

    let (line_sender, lines) = mpsc::channel(LINE_QUEUE);
    let (ending, ended) = oneshot::channel();
    let mut wiring = Wiring {
        supervisor: Supervisor::new(
            options.mode,
            files.secret(),
            options.link_choice,
            Now::read().mono_ms,
        ),
        port,
        line_sender,
        lines,
        writers: HashMap::new(),
        tasks: JoinSet::new(),
        ending: Some(ending),
        last_hook: 0,
    };
    let mut agent_writing = JoinSet::new();
    if let (Some(stdout), Some(stdin)) = (process.child.stdout.take(), process.child.stdin.take()) {
        agent_writing.spawn(wiring.join(Peer::Agent, tokio::io::stdin(), tokio::io::stdout()));
        let writing = wiring.join(Peer::Server, stdout, stdin);
        wiring.tasks.spawn(writing);
    }
    let until = async {
        tokio::select! {
            reason = signal => reason,
            Ok(reason) = ended => reason,
            Ok(status) = process.child.wait() => format!("its command ended ({status})"),
        }
    };
    tokio::select! {
        () = host.serve(until) => {}
        () = wiring.run(&listener) => {}
        () = files.keep_fresh() => {}
    }
    wiring.supervisor.close_hooks();
    let failure = process.child.try_wait()?.filter(|status| !status.success());
    // The hook takes the end of its link for the loss of reins, so the link outlasts the process.
    let status = tokio::select! {
        status = process.end() => Some(status?),
        () = wiring.run(&listener) => None,
    };
    drop(wiring);
    let _ = tokio::time::timeout(LAST_WORDS, agent_writing.join_next()).await;
    match (options.mode, failure) {
        (Mode::Mcp, None) => Ok(0),
        (Mode::Mcp, Some(status)) => {
            Err(io::Error::other(format!("the attached command failed ({status})")))
        }
        (Mode::HookOnly, _) => {
            let code = status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n)));
            Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(1))
        }
    }
}

struct Wiring {
    supervisor: Supervisor,
    port: Port,
    line_sender: mpsc::Sender<(Peer, Option<Bytes>)>,
    lines: mpsc::Receiver<(Peer, Option<Bytes>)>,
    writers: HashMap<Peer, mpsc::Sender<Bytes>>,
    tasks: JoinSet<()>,
    ending: Option<oneshot::Sender<String>>,
    last_hook: u64,
}

impl Wiring {
    /// Starts reading from a peer, and returns the task that writes to it.
    fn join<R, W>(
        &mut self,
        peer: Peer,
        input: R,
        output: W,
    ) -> impl Future<Output = ()> + use<R, W>
    where
        R: tokio::io::AsyncRead + Send + Unpin + 'static,
        W: tokio::io::AsyncWrite + Unpin,
    {
        self.tasks.spawn(pipes::read(peer, input, self.line_sender.clone()));
        let (writer, writing) = pipes::writer(output);
        self.writers.insert(peer, writer);
        writing
    }

    /// Never returns.
    async fn run(&mut self, listener: &UnixListener) {
        let mut ticks = tokio::time::interval(Duration::from_millis(supervisor::TICK_MS));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let now = || Now::read().mono_ms;
        loop {
            self.carry_out().await;
            tokio::select! {
                biased;
                Some(order) = self.port.instructions.recv() => self.supervisor.order(order, now()),
                _ = ticks.tick() => self.supervisor.tick(now()),
                Ok((stream, _)) = listener.accept(), if self.writers.len() < MAX_HOOKS => {
                    self.last_hook += 1;
                    let (input, output) = stream.into_split();
                    let writing = self.join(Peer::Hook(self.last_hook), input, output);
                    self.tasks.spawn(writing);
                    self.supervisor.hook_connected(self.last_hook);
                }
                Some((peer, line)) = self.lines.recv() => match line {
                    Some(line) => self.supervisor.line(peer, line, now()),
                    None => self.part(peer, "closed its output"),
                },
                Some(_) = self.tasks.join_next() => {}
            }
        }
    }

    fn part(&mut self, peer: Peer, how: &str) {
        let reason = match peer {
            Peer::Agent => format!("its agent {how}"),
            Peer::Server => {
                self.supervisor.server_ended();
                format!("its command {how}")
            }
            Peer::Hook(hook) => {
                self.writers.remove(&peer);
                return self.supervisor.hook_closed(hook);
            }
        };
        self.ending.take().map(|ending| ending.send(reason));
    }

    async fn carry_out(&mut self) {
        for output in self.supervisor.take_outputs() {
            match output {
                Output::Report(report) => drop(self.port.events.send(report).await),
                Output::Link(input) => self.port.send_to_robot_link(input),
                // Never awaited: a peer that does not read must not hold up a stop.
                Output::Line(peer, line) => {
                    if self.writers.get(&peer).is_some_and(|writer| writer.try_send(line).is_err())
                    {
                        self.part(peer, "stopped reading");
                    }
                }
                Output::Complaint(message) if !self.port.events.is_closed() => {
                    let line = format!("reins: {}\n", text::clean(&message));
                    self.tasks
                        .spawn_blocking(move || drop(io::stderr().write_all(line.as_bytes())));
                }
                Output::Complaint(_) => {}
            }
        }
    }
}
