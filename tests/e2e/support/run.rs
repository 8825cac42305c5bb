//! A run, as `format: "json"` gives it.

use super::Value;

#[derive(Debug)]
pub struct Run(pub Value);

impl std::ops::Deref for Run {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Run {
    pub fn id(&self) -> &str {
        self["run_id"].as_str().unwrap()
    }

    pub fn is_active(&self) -> bool {
        self["state"] == "running" || self["state"] == "merging"
    }

    pub fn count(&self, status: &str) -> u64 {
        self["counts"][status].as_u64().unwrap()
    }

    /// Indexes start at 1.
    pub fn item(&self, index: usize) -> &Value {
        &self["items"][index - 1]
    }

    /// One field of each item on this page, as text; empty for null.
    pub fn column(&self, field: &str) -> Vec<String> {
        let text = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        };
        self["items"].as_array().unwrap().iter().map(|item| text(&item[field])).collect()
    }

    pub fn statuses(&self) -> Vec<String> {
        self.column("status")
    }

    pub fn stdouts(&self) -> Vec<String> {
        self.column("stdout_path").iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
    }

    pub fn stderrs(&self) -> Vec<String> {
        self.column("stderr_path").iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
    }

    #[track_caller]
    pub fn assert_all_ok(&self) {
        assert!(self["state"] == "finished" && self.count("ok") == self.count("total"), "{:#}", self.0);
    }
}
