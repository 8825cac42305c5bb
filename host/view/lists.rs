//! Replies about lists. Scripts written for the TypeScript server parse the quoted id and `N items`.

use super::Voice;
use super::rows::sql_name;
use super::text::{fit, line, plural};
use crate::lists::List;

const FIRST_FEW: usize = 3;

pub fn created(id: &str, list: &List, remark: &str) -> String {
    let repeats = list.distinct().map(|distinct| {
        let others = (0..own(list).len()).filter(|column| *column != list.item_column());
        let wordiest = others.max_by_key(|column| list.cell(1, *column).split(|byte| *byte == b' ').count());
        let gathered = wordiest.map_or("count(*) AS n".into(), |column| {
            format!("group_concat({0}, char(10)) AS {0}", sql_name(&list.columns()[column]))
        });
        let call = Voice::Tools(None).query(&format!("SELECT item, {gathered} FROM \"{id}\" GROUP BY 1"));
        format!("\nItems repeat: only {distinct} differ. For each once: {call}")
    });
    format!("Created a list of {} items. Its ID is \"{id}\".{remark}{}", list.len(), repeats.unwrap_or_default())
}

/// What a list that the caller did not type out begins with.
pub fn first_few(list: &List) -> String {
    let mut text = String::new();
    if let Some(item) = list.columns().get(list.item_column()) {
        text += &format!("\nColumns: {}. The item is {}.", heading(list.columns()), line(item.as_bytes(), 100));
    }
    text.extend((1..=list.len().min(FIRST_FEW)).map(|index| format!("\n{}", entry(list, index, 200))));
    text + if list.len() > FIRST_FEW { "\n…" } else { "" }
}

/// The reply to a query: its list, and all the rows that fit.
pub fn found(id: &str, list: &List, remark: &str, budget: Option<usize>) -> String {
    rows(format!("{}\n{}\n", created(id, list, remark), heading(list.columns())), id, list, 0, None, budget)
}

pub fn page(id: &str, list: &List, offset: usize, limit: Option<usize>, budget: Option<usize>) -> String {
    let columns = if own(list).is_empty() { String::new() } else { format!(" ({})", heading(own(list))) };
    rows(format!("List \"{id}\" has {} items{columns}:\n\n", list.len()), id, list, offset, limit, budget)
}

fn rows(mut text: String, id: &str, list: &List, offset: usize, limit: Option<usize>, budget: Option<usize>) -> String {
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
    format!("{index}. {}", line(&list.row(index).cells[..own(list).len().max(1)].join(&b" | "[..]), most))
}

fn heading(columns: &[String]) -> String {
    line(columns.join(" | ").as_bytes(), 600)
}

/// Without an earlier run's results, which the caller has seen.
fn own(list: &List) -> &[String] {
    &list.columns()[..list.columns().len() - list.lent]
}
