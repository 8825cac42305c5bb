//! Processes on a cluster's nodes: the two ends of one, and the hold on the cluster.

mod near;
mod node;
mod tether;

pub use near::{Remote, lacks_cause};
pub use node::{NODE_ARGUMENT, VERSION, serve_node};
pub use tether::Tether;
