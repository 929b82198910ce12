//! `reins attach`: makes a runner of an unmodified AgenticROS host.
//!
//! reins sits on the server's MCP stdio, and a hook inside the server gates its ROS transport.

mod calls;
mod hook_files;
mod hooks;
mod mcp;
mod pipes;
mod process;
mod stopping;
mod supervisor;
mod tools;

use std::{
    collections::HashMap,
    ffi::OsString,
    io::{self, Write},
    time::Duration,
};

use hook_files::HookFiles;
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
    control::source::{Profile, Report},
    host::{Host, Port},
    protocol::{RunnerState, RunnerUpdated},
    signals, text,
};

const MOST_HOOKS: usize = 32;
const LINE_QUEUE: usize = 16;
/// For the answers to cancelled calls to reach an agent that is still listening.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub struct Options {
    pub command: Vec<OsString>,
    /// The text and cap of the agent's budget, unless one is stored.
    pub budget: Option<(String, u64)>,
}

pub fn profile() -> Profile {
    let first_state = RunnerUpdated {
        state: RunnerState::NotSupervised,
        detail: Some(supervisor::WAITING_FOR_HOOK.into()),
    };
    Profile { agenticros: true, has_agent: true, first_state, ..Profile::running("attach") }
}

/// Runs until the agent's input ends, a signal comes or the command exits. Then it stops the
/// robots, and only after that the command. An error if the command failed.
pub async fn run(host: Host, port: Port, options: Options) -> io::Result<()> {
    let signal = signals::termination()?;
    let (files, listener) = HookFiles::install()?;
    if let Some((objective, max_rounds)) = options.budget {
        let _ = port.reports.send(Report::Budget { objective, max_rounds }).await;
    }
    let mut process = Process::start(&options.command, files.node_options())?;

    let (line_sender, lines) = mpsc::channel(LINE_QUEUE);
    let (ending, ended) = oneshot::channel();
    let mut wiring = Wiring {
        supervisor: Supervisor::new(files.secret(), Now::read().mono_ms),
        port,
        line_sender,
        lines,
        writers: HashMap::new(),
        tasks: JoinSet::new(),
        ending: Some(ending),
    };
    let agent_writing = wiring.join(Peer::Agent, tokio::io::stdin(), tokio::io::stdout());
    let agent_writing = tokio::spawn(agent_writing);
    if let (Some(stdout), Some(stdin)) = (process.child.stdout.take(), process.child.stdin.take()) {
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
    }
    let failure = process.child.try_wait()?.filter(|status| !status.success());
    // The hook takes the end of its link for the loss of reins, so the link outlasts the process.
    tokio::select! {
        () = process.end() => {}
        () = wiring.run(&listener) => {}
    }
    drop(wiring);
    let _ = tokio::time::timeout(LAST_WORDS, agent_writing).await;
    failure.map_or(Ok(()), |status| {
        Err(io::Error::other(format!("the attached command failed ({status})")))
    })
}

struct Wiring {
    supervisor: Supervisor,
    port: Port,
    line_sender: mpsc::Sender<(Peer, Option<Bytes>)>,
    lines: mpsc::Receiver<(Peer, Option<Bytes>)>,
    writers: HashMap<Peer, mpsc::Sender<Bytes>>,
    tasks: JoinSet<()>,
    ending: Option<oneshot::Sender<String>>,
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
        let (now, mut last_hook) = (|| Now::read().mono_ms, 0);
        loop {
            self.carry_out().await;
            tokio::select! {
                biased;
                Some(order) = self.port.orders.recv() => self.supervisor.order(order, now()),
                _ = ticks.tick() => self.supervisor.tick(now()),
                Ok((stream, _)) = listener.accept(), if self.writers.len() < MOST_HOOKS => {
                    last_hook += 1;
                    let (input, output) = stream.into_split();
                    let writing = self.join(Peer::Hook(last_hook), input, output);
                    self.tasks.spawn(writing);
                    self.supervisor.hook_connected(last_hook);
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
                Output::Report(report) => drop(self.port.reports.send(report).await),
                // Never awaited: a peer that does not read must not hold up a stop.
                Output::Line(peer, line) => {
                    if self.writers.get(&peer).is_some_and(|writer| writer.try_send(line).is_err())
                    {
                        self.part(peer, "stopped reading");
                    }
                }
                Output::Complaint(message) if !self.port.reports.is_closed() => {
                    let line = format!("reins: {}\n", text::clean(&message));
                    self.tasks
                        .spawn_blocking(move || drop(io::stderr().write_all(line.as_bytes())));
                }
                Output::Complaint(_) => {}
            }
        }
    }
}
