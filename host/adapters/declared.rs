//! What an adapter says through its optional `declarations`. One that lacks them has declared nothing.

use std::fmt;

use super::Manifest;
use super::vet::excerpt;

#[derive(Clone, Default)]
pub struct Declared {
    pub oldest_version: Option<Version>,
    pub reads_version: bool,
    /// It can offer the model no tool.
    pub has_access_none: bool,
    /// If there are any, its reader is for the agents that have one of these settings.
    pub reader_settings: Vec<String>,
    pub reads_env: Vec<String>,
    pub reads_project: Vec<String>,
    pub reads_config: Vec<String>,
    /// Each is a path, or `VARIABLE=PATH`.
    pub reads_home: Vec<String>,
    /// Names in the scratch folder.
    pub reads_back: Vec<String>,
}

impl Declared {
    /// The error is worded to follow "the adapter".
    pub(super) fn read(pairs: Vec<(String, String)>, manifest: &Manifest) -> Result<Self, String> {
        let mut declared = Self::default();
        for (key, value) in pairs {
            match key.as_str() {
                "oldest-version" => {
                    let unfit = || format!("declares the oldest version `{}`, which is not like 1.2", excerpt(&value));
                    declared.oldest_version = Some(Version::find(&value).ok_or_else(unfit)?);
                }
                "reads-version" => declared.reads_version = value == "true",
                "access-none" => declared.has_access_none = value == "true",
                "reader-setting" => declared.reader_settings.push(value),
                "reads-env" if manifest.sets_env.contains(&value) => declared.reads_env.push(value),
                "reads-env" => return Err(format!("asked to read {}, which it does not set", excerpt(&value))),
                "reads-project" | "reads-config" | "reads-home" | "reads-back" if !is_plain(&value) => {
                    return Err(format!("asked to read `{}`, which is not a plain relative path", excerpt(&value)));
                }
                "reads-project" => declared.reads_project.push(value),
                "reads-config" => declared.reads_config.push(value),
                "reads-home" => declared.reads_home.push(value),
                "reads-back" => declared.reads_back.push(value),
                _ => {}
            }
        }
        Ok(declared)
    }
}

fn is_plain(path: &str) -> bool {
    !path.split(['/', '=']).any(|part| matches!(part, "" | "." | ".."))
}

/// A release's number. Parts that it leaves out are 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u64; 3]);

impl Version {
    /// The first in a text such as `tool v1.2.3-beta (linux)`.
    pub fn find(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut parts = word.split('.').map(|part| part.parse().ok());
            Some(Self([parts.next()??, parts.next()??, parts.next().flatten().unwrap_or(0)]))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}
