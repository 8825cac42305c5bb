//! End-to-end tests: the real binary, over stdio and from a terminal, with real processes.

mod support;

mod command_lines;
mod dist;
mod export;
mod files;
mod items;
mod protocol;
mod transcripts;
