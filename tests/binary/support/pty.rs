//! The real binary in a pseudo-terminal.

use std::{
    io::{Read, Write},
    path::Path,
    sync::mpsc::{self, Receiver},
    time::Instant,
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::TIMEOUT;

pub struct Console {
    pub terminal: vt100::Parser,
    pub master: Box<dyn MasterPty + Send>,
    /// The terminal's modes before the console started.
    pub modes_before: String,
    /// Every byte that the terminal has been sent.
    pub received: Vec<u8>,
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    pub home: tempfile::TempDir,
}

impl Console {
    pub fn start(arguments: &[&str], editor: &str) -> Self {
        Self::start_with(|command, _| {
            command.args(arguments);
            command.env("VISUAL", editor);
        })
    }

    /// `prepare` is given the command, and its `REINS_HOME`, which is also its current folder.
    pub fn start_with(prepare: impl FnOnce(&mut CommandBuilder, &Path)) -> Self {
        let home = tempfile::tempdir().unwrap();
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let modes_before = modes(&*pty.master);
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_reins"));
        command.cwd(home.path());
        command.env_remove("NO_COLOR");
        command.env("LC_ALL", "C.UTF-8");
        command.env("REINS_HOME", home.path());
        command.env("REINS_TOKEN", "a-token-for-the-console-tests");
        prepare(&mut command, home.path());
        let child = pty.slave.spawn_command(command).unwrap();
        let mut reader = pty.master.try_clone_reader().unwrap();
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut bytes) {
                drop(sender.send(bytes[..count].to_vec()));
            }
        });
        let (terminal, keyboard) =
            (vt100::Parser::new(cells(24), cells(80), 0), pty.master.take_writer().unwrap());
        let (master, received) = (pty.master, Vec::new());
        Self { terminal, master, modes_before, received, child, keyboard, output, home }
    }

    /// Opens the console with the configuration and the local runners of `machine`.
    pub fn on(machine: &super::machine::Machine) -> Self {
        Self::start_with(|command, _| command.env("REINS_HOME", machine.home()))
    }

    fn receive(&mut self, bytes: &[u8]) {
        self.terminal.process(bytes);
        self.received.extend(bytes);
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Presses a key that confirms a dialog, and again whenever the console takes it for a paste.
    #[track_caller]
    pub fn confirm(&mut self, key: &str, text: &str) -> &mut Self {
        super::eventually(text, || {
            let deadline = Instant::now() + std::time::Duration::from_millis(400);
            while self.read(deadline) {}
            let is_shown = self.terminal.screen().contents().contains(text);
            is_shown
                .then_some(())
                .or_else(|| self.keyboard.write_all(key.as_bytes()).ok().and(None))
        });
        self
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(text, |console| console.terminal.screen().contents().contains(text))
    }

    #[track_caller]
    pub fn wait_until(&mut self, text: &str, is_so: impl Fn(&Self) -> bool) -> &mut Self {
        let deadline = Instant::now() + TIMEOUT;
        while !is_so(self) {
            assert!(self.read(deadline), "no `{text}` in:\n{}", self.terminal.screen().contents());
        }
        self
    }

    /// Processes the console's next output. Returns false if the deadline passes first.
    pub fn read(&mut self, deadline: Instant) -> bool {
        let timeout = deadline.checked_duration_since(Instant::now());
        let bytes = timeout.and_then(|timeout| self.output.recv_timeout(timeout).ok());
        bytes.map(|bytes| self.receive(&bytes)).is_some()
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_raw(self.pid() as i32);
        rustix::process::kill_process(pid.unwrap(), signal).unwrap();
    }

    /// Reads the console's output until it exits, and returns its exit status.
    pub fn finish(&mut self) -> u32 {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match self.output.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(bytes) => self.receive(&bytes),
                Err(mpsc::RecvTimeoutError::Timeout) => panic!("the console did not end"),
                Err(_) => return self.child.wait().unwrap().exit_code(),
            }
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            drop(self.child.kill());
        }
    }
}

pub fn modes(master: &dyn MasterPty) -> String {
    let modes = master.get_termios().unwrap();
    format!("{:?}", (modes.input_flags, modes.output_flags, modes.local_flags))
}

pub fn cells(count: u16) -> std::num::NonZeroU16 {
    count.try_into().unwrap()
}
