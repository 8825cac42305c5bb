mod lists;

fn main() {}
