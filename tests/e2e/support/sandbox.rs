//! A scratch home, temp folder, working folder and PATH, with nothing of the tester's own environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use super::{Server, until};

pub const BINARY: &str = env!("CARGO_BIN_EXE_par5-mcp");

#[derive(Clone)]
pub struct Sandbox {
    /// It holds `home`, `tmp`, `bin` and `work`.
    pub root: PathBuf,
    env: BTreeMap<OsString, OsString>,
    _folder: Arc<tempfile::TempDir>,
}

/// As under `nohup`, or in the background of a script. A child inherits that a signal is ignored, but no handler.
#[allow(unsafe_code)]
fn pass_on_no_ignored_signal() {
    extern "C" fn nothing(_: libc::c_int) {}
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
            // SAFETY: the handler does nothing, and the other disposition is the one that was there.
            unsafe {
                let before = libc::signal(signal, nothing as extern "C" fn(libc::c_int) as libc::sighandler_t);
                if before != libc::SIG_IGN {
                    libc::signal(signal, before);
                }
            }
        }
    });
}

impl Sandbox {
    pub fn new() -> Self {
        pass_on_no_ignored_signal();
        let folder = tempfile::Builder::new().prefix("par5-").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["home/.config/par5/adapters", "tmp", "bin", "work"] {
            fs::create_dir_all(root.join(name)).unwrap();
        }
        // The tester's PATH may hold real agents, which no test here may start. Only its git is wanted.
        let path = std::env::var_os("PATH").unwrap();
        let git = std::env::split_paths(&path).map(|dir| dir.join("git")).find(|git| git.is_file());
        std::os::unix::fs::symlink(git.expect("the tests need git"), root.join("bin/git")).unwrap();
        // Folders with GNU's tools, where the system's own are others.
        let tools = std::env::var("PAR5_TEST_TOOLS").map(|folders| folders + ":").unwrap_or_default();
        Self { root: root.clone(), env: BTreeMap::new(), _folder: Arc::new(folder) }
            .env("HOME", root.join("home"))
            .env("TMPDIR", root.join("tmp"))
            .env("PATH", format!("{}/bin:{tools}/usr/bin:/bin", root.display()))
            .env("PAR5_TEST_SANDBOX", &root)
            // Shared, since a debug build takes seconds to compile an adapter.
            .env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"))
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.env.remove(OsStr::new(name));
        self
    }

    /// Writes `par5.toml`.
    pub fn config(self, text: impl AsRef<[u8]>) -> Self {
        fs::write(self.root.join("home/.config/par5/par5.toml"), text).unwrap();
        self
    }

    /// Puts a shell script on PATH.
    pub fn script(self, name: &str, body: &str) -> Self {
        let path = self.root.join("bin").join(name);
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// The folder that the server starts in.
    pub fn work(&self) -> PathBuf {
        self.root.join("work")
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.work().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Empty if the file is not there.
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn until_lines(&self, name: &str, count: usize) {
        until(&format!("{name} has {count} lines"), || self.read(name).lines().count() >= count);
    }

    pub fn record(&self, run_id: &str) -> PathBuf {
        self.root.join("home/.local/state/par5/runs").join(run_id)
    }

    /// Any program, in the sandbox.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.work()).stdin(Stdio::null());
        command
    }

    pub fn cli(&self, args: &[&str]) -> Output {
        self.command(BINARY).args(args).output().unwrap()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn server(&self) -> Server {
        Server::spawn(self, self.command(BINARY)).initialize("test")
    }

    /// A server that a shell starts after `prelude`, such as a `ulimit`.
    pub fn server_after(&self, prelude: &str) -> Server {
        let mut shell = self.command("sh");
        shell.args(["-c", &format!("{prelude}; exec \"$0\""), BINARY]);
        Server::spawn(self, shell).initialize("test")
    }
}
