//! Adapters: WASI components that turn a request into a process, and that process's output into events.

mod adapter;
mod bindings;
mod cache;
mod compile;
mod declared;
mod guest;
mod registry;
mod sandbox;
#[cfg(test)]
mod tests;
mod ticker;
mod vet;

pub use adapter::{Adapter, Reader, Refusal};
pub use bindings::output::{Cause, Event, Failure, Source as Stream, Usage};
pub use bindings::planner::{Access, Manifest, ProcessSpec, Request};
pub use declared::{Declared, Version};
pub use registry::{Registry, Source};
