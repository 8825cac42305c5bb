//! Replies about lists. Scripts written for the TypeScript server parse the quoted id and `N items`.

use super::text::{fit, line, plural};
use crate::lists::List;

const FIRST_FEW: usize = 3;

pub fn created(id: &str, list: &List) -> String {
    format!("Created a list of {} items. Its ID is \"{id}\".", list.len())
}

/// What a list that the caller did not type out begins with.
pub fn first_few(list: &List) -> String {
    let mut text = String::new();
    if let Some(item) = list.columns().get(list.item_column()) {
        let columns = line(list.columns().join(" | ").as_bytes(), 600);
        text += &format!("\nColumns: {columns}. The item is {}.", line(item.as_bytes(), 100));
    }
    text.extend((1..=list.len().min(FIRST_FEW)).map(|index| format!("\n{}", entry(list, index, 200))));
    text + if list.len() > FIRST_FEW { "\n…" } else { "" }
}

pub fn page(id: &str, list: &List, offset: usize, limit: Option<usize>, budget: Option<usize>) -> String {
    let columns = if list.columns().is_empty() { String::new() } else { format!(" ({})", list.columns().join(" | ")) };
    let mut text = format!("List \"{id}\" has {} items{}:\n\n", list.len(), line(columns.as_bytes(), 600));
    let room = budget.map_or(usize::MAX, |budget| budget.saturating_sub(text.len() + id.len() + 70));
    let (mut used, mut next) = (0, offset.min(list.len()));
    for index in (next + 1..=list.len()).take(limit.unwrap_or(usize::MAX)) {
        let entry = entry(list, index, room) + "\n";
        used += entry.len();
        if used > room && index > offset + 1 {
            break;
        }
        text += &entry;
        next = index;
    }
    if next < list.len() {
        text += &format!("\n{} more: get_list(list_id=\"{id}\", offset={next})", list.len() - next);
    }
    fit(text, budget)
}

pub fn all(lists: &[(String, usize)], budget: Option<usize>) -> String {
    if lists.is_empty() {
        return "No lists yet.".into();
    }
    let lines: Vec<_> = lists.iter().map(|(id, count)| format!("- \"{id}\": {count} items\n")).collect();
    let (mut room, mut first) = (budget.map_or(usize::MAX, |budget| budget.saturating_sub(60)), lines.len());
    while first > 0 && lines[first - 1].len() <= room {
        first -= 1;
        room -= lines[first].len();
    }
    let older = if first > 0 { format!(", without the oldest {first}") } else { String::new() };
    fit(format!("{}{older}:\n\n{}", plural(lists.len(), "list"), lines[first..].concat()), budget)
}

fn entry(list: &List, index: usize, most: usize) -> String {
    format!("{index}. {}", line(&list.row(index).cells.join(&b" | "[..]), most))
}
