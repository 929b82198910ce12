//! A real sshd on loopback, with keys and configuration of the test's own.

use std::{
    io::Write,
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{
    eventually,
    machine::{Machine, Process, REINS},
};

const SSHD: &str = "/usr/sbin/sshd";
const SYSTEM_PATH: &str = "/usr/bin:/bin";

/// An sshd for the machine `robot`, where reins is in `~/.cargo/bin` and not on the `PATH`.
pub struct Sshd {
    pub port: u16,
    folder: PathBuf,
    _process: Process,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn make_key(path: &Path) {
    let mut keygen = Command::new("ssh-keygen");
    assert!(
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(path).status().unwrap().success()
    );
}

impl Sshd {
    /// Prints a notice and returns `None` if sshd is not installed.
    pub fn start(robot: &Machine) -> Option<Self> {
        if !Path::new(SSHD).exists() {
            assert!(std::env::var_os("CI").is_none(), "CI must test ssh: install openssh-server");
            writeln!(std::io::stderr(), "LEFT OUT: the tests of ssh need {SSHD}").unwrap();
            return None;
        }
        let (folder, port) = (robot.home().to_owned(), free_port());
        ["host_key", "user_key", "stranger_key"].iter().for_each(|key| make_key(&folder.join(key)));
        std::fs::create_dir_all(folder.join(".cargo/bin")).unwrap();
        std::os::unix::fs::symlink(REINS, folder.join(".cargo/bin/reins")).unwrap();
        let home = folder.display();
        let configuration = robot.write(
            "sshd_config",
            format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey {home}/host_key\nPidFile none\n\
                 AuthorizedKeysFile {home}/user_key.pub\nStrictModes no\nUsePAM no\nPermitUserRC no\n\
                 PasswordAuthentication no\nKbdInteractiveAuthentication no\n\
                 PermitOpen 127.0.0.1:*\nSetEnv HOME={home} REINS_HOME={home} PATH={SYSTEM_PATH}\n"
            ),
        );
        let mut sshd = Command::new(SSHD);
        sshd.args(["-D", "-E"]).arg(folder.join("sshd.log")).arg("-f").arg(configuration);
        let _process = Process(sshd.stdin(Stdio::null()).spawn().unwrap());
        eventually("sshd", || TcpStream::connect(("127.0.0.1", port)).ok());
        Some(Self { port, folder, _process })
    }

    /// Installs an `ssh` wrapper on `laptop` that reaches the host `robot` at `port` and ignores
    /// the user's ssh files. `first` goes at the top of its configuration. Returns the `PATH` to
    /// use.
    pub fn install_client(&self, laptop: &Machine, port: u16, first: &str) -> String {
        let key = std::fs::read_to_string(self.folder.join("host_key.pub")).unwrap();
        let (known, keys) = (laptop.write("known_hosts", format!("robot {key}")), &self.folder);
        let first = first.replace("KEYS", &keys.display().to_string());
        let configuration = laptop.write(
            "ssh_config",
            format!(
                "{first}\nHost * !stranger\nIdentityFile {}/user_key\n\
                 Host *\nHostName 127.0.0.1\nPort {port}\nHostKeyAlias robot\nIdentitiesOnly yes\n\
                 IdentityAgent none\nUserKnownHostsFile {}\nGlobalKnownHostsFile /dev/null\n",
                keys.display(),
                known.display()
            ),
        );
        let script =
            format!("#!/bin/sh\nexec /usr/bin/ssh -F {} \"$@\"\n", configuration.display());
        let ssh = laptop.write("bin/ssh", script);
        std::fs::set_permissions(ssh, std::fs::Permissions::from_mode(0o755)).unwrap();
        format!("{}/bin:{SYSTEM_PATH}", laptop.home().display())
    }
}
