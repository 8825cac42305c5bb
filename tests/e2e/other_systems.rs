//! What macOS does differently, staged on Linux.

#![allow(unsafe_code, reason = "a system call is made to fail with a seccomp filter")]

use std::os::unix::process::CommandExt;

use crate::support::{BINARY, Sandbox, Server, json, until};

/// A server for which every `prctl` fails, so that no guard can adopt orphans.
fn server_without_subreaper(sandbox: &Sandbox) -> Server {
    let instruction = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_prctl as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EINVAL as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let mut command = sandbox.command(BINARY);
    // SAFETY: the hook makes two system calls and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
            let is_set = libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
                && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) == 0;
            if is_set { Ok(()) } else { Err(std::io::Error::last_os_error()) }
        });
    }
    Server::spawn(sandbox, command).initialize("test")
}

#[test]
fn with_no_subreaper_what_is_left_in_the_background_still_ends() {
    let sandbox = Sandbox::new().fake_claude("sleep 600 >/dev/null 2>&1 & answer ok");
    let mut server = server_without_subreaper(&sandbox);
    server.agent("claude", "{{item}}", ["a"], json!({})).assert_all_ok();
    assert_eq!(sandbox.named(&["sleep"]).len(), 0);
    server.shell("sleep 600 >/dev/null 2>&1 & echo $item", ["a"]).assert_all_ok();
    until("the daemon runs", || sandbox.named(&["sleep"]).len() == 1);
    drop(server);
    until("nothing is left", || sandbox.processes().is_empty());
}

/// Up to macOS 15, `posix_spawnp` starts a relative path and then reports that it was not found.
#[test]
fn a_program_is_spawned_by_its_absolute_path() {
    let sandbox = Sandbox::new().env("PATH", "tools:/usr/bin:/bin");
    sandbox.sh("mkdir tools; printf '#!/bin/sh\\necho $0' > tools/job; chmod +x tools/job");
    for command in ["./tools/job $item", "job $item"] {
        assert_eq!(
            sandbox.server().shell(command, ["a"]).stdouts(),
            [format!("{}\n", sandbox.path("tools/job").display())]
        );
    }
}

#[test]
fn a_helper_closes_a_descriptor_that_it_was_not_meant_to_have() {
    let sandbox = Sandbox::new();
    let script = format!("mkfifo line; '{BINARY}' --guard-process 8 <>line 7>stray 8>given >/dev/null 2>&1 & echo $!");
    let guard: u32 = sandbox.sh(&script).trim().parse().unwrap();
    let holds = |name: &str| {
        let open = std::fs::read_dir(format!("/proc/{guard}/fd")).unwrap().flatten();
        open.filter_map(|descriptor| descriptor.path().read_link().ok()).any(|path| path == sandbox.path(name))
    };
    until("it has the one and not the other", || holds("given") && !holds("stray"));
    crate::support::signal(guard, crate::support::Signal::KILL);
}
