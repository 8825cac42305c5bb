//! The host's side of `wit/adapter.wit`.
#![allow(unsafe_code, reason = "the generated calls skip a type check that they made at instantiation")]

// The interfaces are looked up one by one, so that all but `planner` can be absent.
wasmtime::component::bindgen!({
    path: "wit",
    inline: "package par5:host;
        world host { include par5:adapter/reading-adapter@1.0.0; include par5:adapter/declaring@1.0.0; }",
    world: "par5:host/host",
    additional_derives: [PartialEq],
});

pub use exports::par5::adapter::{declarations, output, planner};

pub const PACKAGE: &str = "par5:adapter";
pub const VERSION: &str = "1.0.0";
