//! A temporary `REINS_HOME` that stands in for one machine, and the processes that run in it.

use std::{
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::eventually;

pub const REINS: &str = env!("CARGO_BIN_EXE_reins");

pub struct Machine {
    home: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A child process that is killed when this is dropped.
pub struct Process(pub Child);

impl Machine {
    pub fn new() -> Self {
        Self { home: tempfile::tempdir().unwrap() }
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file in the folder that commands run in, so that they can refer to it as `name`.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(REINS);
        command.args(arguments).current_dir(self.home()).stdin(Stdio::null());
        command.env("REINS_HOME", self.home()).env("HOME", self.home()).env_remove("REINS_TOKEN");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        Finished::of(&mut self.command(arguments))
    }

    /// Runs a command that must succeed, and parses what it prints.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let ran = Finished::of(self.command(arguments).arg("--json"));
        assert_eq!(ran.status, 0, "{ran:?}");
        serde_json::from_str(&ran.stdout).unwrap()
    }

    /// Starts `reins serve --name NAME …`, and waits until it can be reached.
    #[track_caller]
    pub fn serve(&self, name: &str, arguments: &[&str]) -> Process {
        let log = self.write(&format!("{name}.log"), "");
        let mut command = self.command(&["serve", "--name", name]);
        command.args(arguments).stderr(std::fs::File::create(&log).unwrap());
        let mut process = Process(command.spawn().unwrap());
        eventually("the runner", || {
            assert_eq!(process.0.try_wait().unwrap(), None, "{:?}", std::fs::read_to_string(&log));
            (self.run(&["ls", "--runner", name]).status == 0).then_some(())
        });
        process
    }
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().unwrap();
        Self { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}
