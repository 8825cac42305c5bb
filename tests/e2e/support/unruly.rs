//! The misbehaving adapter of `tests/unruly`, and ways to install it.

use std::path::PathBuf;

use super::Sandbox;

pub const UNRULY: &[u8] = include_bytes!("../../unruly/unruly.wasm");

/// Another real component: the fixture with every `old` replaced by a `new` of the same length.
pub fn unruly_with(old: &str, new: &str) -> Vec<u8> {
    let mut bytes = UNRULY.to_vec();
    let places: Vec<usize> = memchr::memmem::find_iter(UNRULY, old).collect();
    assert!(!places.is_empty(), "{old:?} is not in unruly.wasm");
    for at in places {
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
    bytes
}

impl Sandbox {
    pub fn adapter_path(&self, name: &str) -> PathBuf {
        self.root.join(format!("home/.config/par5/adapters/{name}.wasm"))
    }

    pub fn drop_in(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.adapter_path(name), bytes).unwrap();
    }
}
