mod lists;
mod worktree;

fn main() {}
