//! One page that needs nothing else. The run goes into it as JSON, and the files in `script/` draw it.

mod item;
mod outputs;
mod overview;
mod patch;

use std::io::Write;

use anyhow::Result;
use serde_json::Value;

use crate::run::History;
use crate::view::View;

const PAGE: &str = include_str!("page.html");
/// They share one scope, and each uses only those before it until `main.js` runs.
const SCRIPT: &str = concat!(
    include_str!("script/basics.js"),
    include_str!("script/outcomes.js"),
    include_str!("script/search.js"),
    include_str!("script/columns.js"),
    include_str!("script/detail.js"),
    include_str!("script/table.js"),
    include_str!("script/filters.js"),
    include_str!("script/timeline.js"),
    include_str!("script/header.js"),
    include_str!("script/summary.js"),
    include_str!("script/main.js"),
);

impl View<'_> {
    pub(super) fn html(&self, out: &mut impl Write) -> Result<()> {
        let (History { turns, attempts: mut history }, (fields, _)) =
            (self.run.history(self.now)?, self.answer_fields()?);
        // A live run has moved on since its state was read.
        for (attempts, (_, item)) in history.iter_mut().zip(self.state.items()) {
            attempts.retain(|attempt| attempt.item.attempts <= item.attempts);
        }
        let page = PAGE.replace("/*STYLE*/", include_str!("page.css")).replace("/*SCRIPT*/", SCRIPT);
        let (before, after) = page.split_once("/*DATA*/").expect("the page has a place for its data");
        write!(out, "{before}{{\"run\":{},\"items\":[", embedded(self.overview(&turns, &fields)))?;
        let most = self.share_of_output(&history);
        for (index, attempts) in (1..).zip(&history) {
            let item = self.page_item(index, attempts, &fields, most)?;
            write!(out, "{}{}", if index > 1 { ",\n" } else { "" }, embedded(item))?;
        }
        Ok(write!(out, "]}}{after}")?)
    }
}

/// With no `<`, nothing can end the script element or open a comment in it.
fn embedded(mut value: Value) -> String {
    drop_nulls(&mut value);
    value.to_string().replace('<', "\\u003c")
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(values) => values.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
