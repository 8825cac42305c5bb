//! Some of a run's items: chosen by status or by what they printed, a page at a time.

use anyhow::Result;
use serde::Deserialize;

use super::View;
use super::search::Search;
use super::text::{fit, labelled};
use crate::run::{Item, Status};

#[derive(Debug, Default, Deserialize)]
pub struct Filter {
    pub status: Option<String>,
    #[serde(rename = "match")]
    pub pattern: Option<String>,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

pub struct Page {
    /// Each item's index, with its matching lines if there was a search.
    pub items: Vec<(usize, Option<String>)>,
    pub offset: usize,
    /// How many items pass the filter.
    pub total: usize,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.status.is_none() && self.pattern.is_none() && self.offset.is_none() && self.limit.is_none()
    }

    pub fn passes(&self, item: &Item) -> bool {
        self.status.as_ref().is_none_or(|status| item.is(status))
    }
}

impl Page {
    pub fn offset_after(&self, shown: usize) -> Option<usize> {
        Some(self.offset.saturating_add(shown)).filter(|next| *next < self.total)
    }
}

impl View<'_> {
    /// At most `most` items, whatever the filter's limit.
    pub fn select(&self, filter: &Filter, most: usize) -> Result<Page> {
        let (offset, limit) = (filter.offset.unwrap_or(0), filter.limit.unwrap_or(most).min(most));
        let passing = self.state.items().filter(|(_, item)| filter.passes(item)).map(|(index, _)| index);
        let (items, total) = if let Some(pattern) = &filter.pattern {
            let mut search = Search::new(pattern, self.cancelled)?;
            let (mut items, mut total) = (Vec::new(), 0);
            for index in passing {
                let Some(lines) = search.item(self, index)? else { continue };
                items.extend((total >= offset && items.len() < limit).then_some((index, Some(lines))));
                total += 1;
            }
            (items, total)
        } else {
            let (total, counts) = (self.run.spec.total, &self.state.counts);
            let status = Status::ALL.into_iter().find(|status| filter.status.as_deref() == Some(status.name()));
            let count = match (&filter.status, status) {
                (None, _) => total,
                (_, Some(status)) => counts.of(status),
                (_, None) => self.state.items().filter(|(_, item)| filter.passes(item)).count(),
            };
            // When all pass, a page needs no scan to find.
            let indexes: Vec<_> = if count == total {
                (offset.min(total) + 1..=total).take(limit).collect()
            } else {
                passing.skip(offset).take(limit.min(count.saturating_sub(offset))).collect()
            };
            (indexes.into_iter().map(|index| (index, None)).collect(), count)
        };
        Ok(Page { items, offset, total })
    }

    pub fn page(&self, filter: &Filter) -> Result<String> {
        let page = self.select(filter, self.budget.map_or(usize::MAX, |budget| budget / 10 + 1))?;
        let head = self.verdict();
        let room = self.room(head.len() + filter.pattern.as_ref().map_or(0, String::len));
        let most = (room / page.items.len().max(1)).clamp(400, 4000).min(room / 4);
        let (mut body, mut shown) = (String::new(), 0);
        for (index, matches) in &page.items {
            let label = format!("{index} {}: ", self.name(*index));
            let entry = match matches {
                Some(lines) => labelled(&format!("{label}{}", self.state.item(*index).status.name()), lines),
                None => self.details(*index, &label, most),
            };
            let entry = &entry[2..];
            if shown > 0 && body.len() + entry.len() > room {
                break;
            }
            body += &if entry.len() > room { super::text::clip(entry, room) + "\n" } else { entry.to_owned() };
            shown += 1;
        }
        let which = filter.status.as_ref().map_or("items".into(), |status| format!("{status} items"));
        let which = if filter.pattern.is_some() { format!("matching {which}") } else { which };
        let title = match (shown, page.total) {
            (_, 0) => format!("No {which}.\n"),
            (0, total) => format!("The offset is past the last of {total} {which}.\n"),
            (_, total) => format!("{}-{} of {total} {which}:\n", page.offset + 1, page.offset + shown),
        };
        let more = page.offset_after(shown).map(|offset| {
            format!("More: {}", self.voice.page(self.id(), filter.status.as_deref(), filter.pattern.as_deref(), offset))
        });
        Ok(fit(head + &title + &body + &more.unwrap_or_default(), self.budget))
    }
}
