//! The host's side of `wit/adapter.wit`.
#![allow(unsafe_code, reason = "the generated calls skip a type check that they made at instantiation")]

// The larger world. Its two interfaces are looked up one by one, so that `output` can be absent.
wasmtime::component::bindgen!({
    path: "wit",
    world: "reading-adapter",
    additional_derives: [PartialEq],
});

pub use exports::par5::adapter::{output, planner};

pub const PACKAGE: &str = "par5:adapter";
pub const VERSION: &str = "1.0.0";
