//! `posix_spawn` into a new session. `std` can do that only from a `pre_exec` hook, which makes it `fork`.

use std::ffi::{CString, OsStr, OsString, c_char, c_int, c_short};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
const SETSID: c_short = libc::POSIX_SPAWN_SETSID as c_short;
#[cfg(not(target_os = "linux"))]
const SETSID: c_short = 0x0400;

unsafe extern "C" {
    fn posix_spawn_file_actions_addchdir_np(
        actions: *mut libc::posix_spawn_file_actions_t,
        path: *const c_char,
    ) -> c_int;
}

/// The guard's environment, encoded once for all its children.
pub struct Inherited {
    variables: Vec<(OsString, CString)>,
    search_path: Vec<PathBuf>,
}

impl Inherited {
    pub fn read() -> Self {
        let encode = |(name, value): (OsString, OsString)| Some((name.clone(), assignment(&name, &value).ok()?));
        let search_path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        Self {
            variables: std::env::vars_os().filter(|(name, _)| name != "PWD").filter_map(encode).collect(),
            search_path: std::env::split_paths(&search_path).collect(),
        }
    }

    /// Always absolute. Up to macOS 15, a relative path is started and then reported as not found.
    fn locate(&self, program: &OsStr, cwd: &Path) -> io::Result<PathBuf> {
        if program.as_bytes().contains(&b'/') {
            return Ok(cwd.join(Path::new(program).strip_prefix(".").unwrap_or(program.as_ref())));
        }
        let mut candidates = self.search_path.iter().map(|folder| cwd.join(folder).join(program));
        let found = candidates.find(|path| rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok());
        found.ok_or_else(|| io::Error::from_raw_os_error(libc::ENOENT))
    }
}

/// Returns the child's id, which is also its session's and its group's.
pub fn spawn(
    argv: &[OsString],
    inherited: &Inherited,
    changes: &[(OsString, Option<OsString>)],
    cwd: &OsStr,
    stdio: [BorrowedFd; 3],
) -> io::Result<i32> {
    let program = inherited.locate(argv.first().ok_or(io::ErrorKind::InvalidInput)?, cwd.as_ref())?;
    let program = c_string(program.as_os_str().as_bytes())?;
    let argv = argv.iter().map(|word| c_string(word.as_bytes())).collect::<io::Result<Vec<_>>>()?;
    let mut added = vec![assignment("PWD".as_ref(), cwd)?];
    for (position, (name, value)) in changes.iter().enumerate() {
        let superseded = name == "PWD" || changes[position + 1..].iter().any(|(later, _)| later == name);
        if let (Some(value), false) = (value, superseded) {
            added.push(assignment(name, value)?);
        }
    }
    let kept = inherited.variables.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    let env = pointers(kept.map(|(_, assignment)| assignment).chain(&added));
    let (arguments, cwd) = (pointers(&argv), c_string(cwd.as_bytes())?);

    let mut pid = 0;
    let mut actions = MaybeUninit::uninit();
    let mut attributes = MaybeUninit::uninit();
    let mut signals = MaybeUninit::uninit();
    let (actions, attributes, signals) = (actions.as_mut_ptr(), attributes.as_mut_ptr(), signals.as_mut_ptr());
    // SAFETY: each of the three is initialised in place before its use and destroyed once. The strings and the
    // null-terminated arrays outlive the call, and the descriptors are borrowed.
    unsafe {
        check(libc::posix_spawn_file_actions_init(actions))?;
        let result = check(libc::posix_spawnattr_init(attributes)).and_then(|()| {
            let result = (|| {
                for (target, source) in (0..).zip(stdio) {
                    check(libc::posix_spawn_file_actions_adddup2(actions, source.as_raw_fd(), target))?;
                }
                check(posix_spawn_file_actions_addchdir_np(actions, cwd.as_ptr()))?;
                // Signals that we ignore or block would stay so in the child.
                libc::sigemptyset(signals);
                check(libc::posix_spawnattr_setsigmask(attributes, signals))?;
                libc::sigfillset(signals);
                check(libc::posix_spawnattr_setsigdefault(attributes, signals))?;
                let flags = (libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF) as c_short | SETSID;
                check(libc::posix_spawnattr_setflags(attributes, flags))?;
                let (program, arguments) = (program.as_ptr(), arguments.as_ptr());
                check(libc::posix_spawn(&raw mut pid, program, actions, attributes, arguments, env.as_ptr()))
            })();
            libc::posix_spawnattr_destroy(attributes);
            result
        });
        libc::posix_spawn_file_actions_destroy(actions);
        result.map(|()| pid)
    }
}

fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}

fn c_string(bytes: impl Into<Vec<u8>>) -> io::Result<CString> {
    CString::new(bytes).map_err(|_| io::Error::other("an argument or variable cannot hold a NUL byte"))
}

fn assignment(name: &OsStr, value: &OsStr) -> io::Result<CString> {
    c_string([name.as_bytes(), b"=", value.as_bytes()].concat())
}

fn pointers<'a>(strings: impl IntoIterator<Item = &'a CString>) -> Vec<*mut c_char> {
    strings.into_iter().map(|string| string.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
}
