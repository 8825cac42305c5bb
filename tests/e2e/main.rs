//! End-to-end tests: the real binary, over stdio and from a terminal, with real processes.

mod support;

mod adapter_cache;
mod adapter_kit;
mod agents;
mod answers;
mod calls;
mod checks;
mod command_lines;
mod dist;
mod doctor;
mod dropped_adapters;
mod export;
mod faults;
mod files;
mod item_as_code;
mod item_properties;
mod items;
mod launchers;
mod lists;
mod printing;
mod protocol;
mod records;
mod replies;
mod running;
mod settings;
mod shells;
mod slurm;
mod spending;
mod stopping;
mod terminal;
mod transcripts;
mod unruly_adapters;
mod worktrees;
