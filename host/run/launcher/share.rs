//! Sharing out an allocation: a seat for each task, with its part of its node's GPUs and other generic resources.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

/// As `scontrol --details` prints them: `gpu:a100:2(IDX:0,2)`, or `nic(CNT:4)`.
static RESOURCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\w+)[^(,]*?(?::(\d+)\(IDX:[^)]*\)|\(CNT:(\d+)\))").expect("valid"));

#[derive(Debug, PartialEq)]
pub struct Seat {
    pub node: String,
    /// For `--gres`. A step that does not say takes all that the job has on its node.
    pub resources: Option<String>,
}

/// The nodes take turns. `tasks` is as in "4(x2),1", and `resources` is by node. Where the job has any, a node has no more
/// seats than it has of each.
pub fn seats(nodes: &[String], tasks: &str, resources: &HashMap<String, String>) -> Vec<Seat> {
    let tasks = tasks.split(',').flat_map(|group| {
        let (count, times) = group.trim_end_matches(')').split_once("(x").unwrap_or((group, "1"));
        std::iter::repeat_n(count.parse().unwrap_or(0), times.parse().unwrap_or(0))
    });
    let has_resources = resources.values().any(|text| !counts(text).is_empty());
    let mut seats = Vec::new();
    for (node, tasks) in nodes.iter().zip(tasks) {
        let counts = resources.get(node).map(|text| counts(text)).unwrap_or_default();
        let scarcest = counts.iter().map(|(_, count)| *count).min();
        let number = scarcest.unwrap_or(if has_resources { 0 } else { tasks }).min(tasks);
        let share =
            || counts.iter().map(|(name, count)| format!("{name}:{}", count / number)).reduce(|a, b| a + "," + &b);
        seats.extend((0..number).map(|turn| (turn, Seat { node: node.clone(), resources: share() })));
    }
    seats.sort_by_key(|(turn, _)| *turn);
    seats.into_iter().map(|(_, seat)| seat).collect()
}

/// A name's types are added up.
fn counts(text: &str) -> Vec<(&str, usize)> {
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for found in RESOURCE.captures_iter(text) {
        let count = found.get(2).or(found.get(3)).and_then(|count| count.as_str().parse().ok()).unwrap_or(0);
        let name = found.get(1).map_or("", |name| name.as_str());
        match counts.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += count,
            None => counts.push((name, count)),
        }
    }
    counts.retain(|(_, count)| *count > 0);
    counts
}

#[cfg(test)]
mod tests {
    fn seats(tasks: &str, resources: &[(&str, &str)]) -> Vec<String> {
        let resources = resources.iter().map(|(node, text)| ((*node).into(), (*text).into())).collect();
        let seats = super::seats(&["a", "b", "c"].map(String::from), tasks, &resources).into_iter();
        seats.map(|seat| format!("{} {}", seat.node, seat.resources.unwrap_or_default()).trim().into()).collect()
    }

    #[test]
    fn tasks_are_spread_as_slurm_counts_them() {
        assert_eq!(seats("2(x2),3", &[]), ["a", "b", "c", "a", "b", "c", "c"]);
        assert_eq!(seats("1", &[]), ["a"]);
        assert!(seats("", &[]).is_empty());
    }

    #[test]
    fn a_nodes_resources_are_shared_among_its_seats() {
        let resources = [("a", "gpu:a100:3(IDX:0,2-3),gpu:v100:1(IDX:4),nic(CNT:2)"), ("b", "gpu:1(IDX:0)")];
        assert_eq!(seats("2(x3)", &resources), ["a gpu:2,nic:1", "b gpu:1", "a gpu:2,nic:1"]);
    }
}
