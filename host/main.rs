mod adapters;
mod lists;
mod template;
mod worktree;

fn main() {}
