//! A program in a pseudo-terminal, as its controlling terminal.

#![allow(unsafe_code, reason = "std cannot open a pseudo-terminal or give one to a child")]

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use super::until;

pub struct Terminal {
    keyboard: File,
    /// The side that programs use.
    device: File,
    shown: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn new() -> Self {
        let (mut ours, mut theirs) = (0, 0);
        let mut size = libc::winsize { ws_row: 24, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: on success both are new descriptors that nothing else owns.
        let (keyboard, device) = unsafe {
            assert_eq!(libc::openpty(&raw mut ours, &raw mut theirs, null_mut(), null_mut(), &raw mut size), 0);
            (File::from_raw_fd(ours), File::from_raw_fd(theirs))
        };
        // Copies are closed on exec, which the originals are not.
        let (keyboard, device) = (keyboard.try_clone().unwrap(), device.try_clone().unwrap());
        let (mut screen, shown) = (keyboard.try_clone().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let (written, mut buffer) = (shown.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(length @ 1..) = screen.read(&mut buffer) {
                written.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { keyboard, device, shown }
    }

    pub fn spawn(&self, command: &mut Command) -> Child {
        let device = || self.device.try_clone().unwrap();
        let descriptor = self.device.as_raw_fd();
        // SAFETY: the hook makes two system calls and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                libc::setsid();
                #[allow(clippy::cast_lossless, reason = "its type differs by system")]
                libc::ioctl(descriptor, libc::TIOCSCTTY as _, 0);
                Ok(())
            });
        }
        command.env("TERM", "xterm").stdin(device()).stdout(device()).stderr(device()).spawn().unwrap()
    }

    pub fn press_ctrl_c(&mut self) {
        self.keyboard.write_all(b"\x03").unwrap();
    }

    /// All that was ever written, escape codes too.
    pub fn shown(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn until_shown(&self, text: &str) {
        until(&format!("the terminal shows {text:?}"), || self.shown().contains(text));
    }
}
