//! What the host tells an adapter of the user's variables and files, if it has declared that it reads them.

use crate::Request;

/// A file that was found. For a folder, the text is the names in it, one on each line.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub path: &'a str,
    /// The path without the declared name.
    pub folder: &'a str,
    pub text: &'a str,
}

impl Request {
    /// The user's value of a variable that is declared with `reads-env`.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.setting(&format!("par5.env.{name}"))
    }

    /// The files of a name that is declared with `reads-project`, from the outermost folder to the run's own.
    pub fn project_files(&self, name: &str) -> Vec<Found<'_>> {
        self.files("par5.project.", name)
    }

    /// The file, if there is one, of a name that is declared with `reads-config`.
    pub fn config_files(&self, name: &str) -> Vec<Found<'_>> {
        self.files("par5.config.", name)
    }

    /// The text, if there is any, of what is declared with `reads-home`.
    pub fn home_file(&self, declared: &str) -> Option<&str> {
        self.setting(&format!("par5.home.{declared}"))
    }

    /// Whether the file is in the run's own folder, and not in one above it.
    pub fn is_here(&self, file: &Found) -> bool {
        self.setting("par5.cwd") == Some(file.folder)
    }

    fn files(&self, kind: &str, name: &str) -> Vec<Found<'_>> {
        let (start, end) = (format!("{kind}{name}:"), format!("/{name}"));
        let found = self.settings.iter().filter_map(|(key, text)| {
            let path = key.strip_prefix(&start)?;
            Some(Found { path, folder: path.strip_suffix(&end)?, text })
        });
        found.collect()
    }
}

impl Found<'_> {
    /// A refusal on account of this file. `why` follows its path.
    pub fn refusal(&self, why: &str) -> String {
        format!("{} {why}. Change that file, or use another agent or access \"full\".", self.path)
    }
}

/// The declarations of one key for several values.
pub fn each(key: &'static str, values: &[&'static str]) -> Vec<(&'static str, &'static str)> {
    values.iter().map(|value| (key, *value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_found_by_their_whole_name_in_a_folder_with_a_colon() {
        let settings = [
            ("par5.cwd", "/a:b/c"),
            ("par5.project.x.json:/a:b/x.json", "outer"),
            ("par5.project.x.jsonc:/a:b/x.jsonc", "another name"),
            ("par5.config.x.json:/config/x.json", "the user's"),
            ("par5.project.x.json:/a:b/c/x.json", "inner"),
        ];
        let request = Request::sample("", &settings);
        let files = request.project_files("x.json");
        let found: Vec<_> = files.iter().map(|file| (file.folder, file.text, request.is_here(file))).collect();
        assert_eq!(found, [("/a:b", "outer", false), ("/a:b/c", "inner", true)]);
    }
}
