//! The process's environment, read once, and the folders that follow from it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

#[derive(Debug, Clone)]
pub struct Environment {
    variables: HashMap<OsString, OsString>,
    /// The folder that we were started in, or the project that stands in for it.
    pub cwd: PathBuf,
    /// The settings file, which need not exist unless it was named.
    pub config_file: Option<PathBuf>,
    pub config_named: bool,
}

impl Environment {
    pub fn read(config_flag: Option<PathBuf>) -> Self {
        let cwd = std::env::current_dir().unwrap_or_else(|_| "/".into());
        let mut this = Self { variables: std::env::vars_os().collect(), cwd, config_file: None, config_named: false };
        let named = config_flag.or_else(|| this.get("PAR5_CONFIG").map(PathBuf::from));
        this.config_named = named.is_some();
        this.config_file = match named {
            Some(path) => Some(this.resolve(&path, &this.cwd)),
            None => this.xdg("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("par5.toml")),
        };
        this
    }

    /// For the server. A desktop client starts it in the home folder or in `/`, and names the project in a variable.
    pub fn in_project(mut self) -> Self {
        let folders = self.text("WORKSPACE_FOLDER_PATHS").unwrap_or_default();
        // Cursor joins them with commas, which a name may hold too.
        let first = folders.match_indices(',').map(|(at, _)| &folders[..at]).chain([folders.as_str()]);
        let named = self.get("CLAUDE_PROJECT_DIR").map(Path::new).into_iter().chain(first.map(Path::new));
        let paths = named.filter(|path| !path.as_os_str().is_empty()).map(|path| self.resolve(path, &self.cwd));
        let project = paths.filter_map(|path| path.canonicalize().ok()).find(|it| it.is_dir() && self.is_project(it));
        if let Some(project) = project.filter(|_| !self.is_project(&self.cwd)) {
            self.cwd = project;
        }
        self
    }

    /// Any folder but the home folder and `/`. The path must be canonical.
    pub fn is_project(&self, folder: &Path) -> bool {
        let home = self.get("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        folder.parent().is_some() && home.and_then(|home| home.canonicalize().ok()).is_none_or(|home| home != folder)
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.to_string_lossy().into_owned())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().filter_map(|name| name.to_str())
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.variables.contains_key(OsStr::new(name))
    }

    pub fn search_path(&self) -> &OsStr {
        self.get("PATH").unwrap_or(OsStr::new("/usr/bin:/bin"))
    }

    /// Makes a path absolute: `~` is the home folder, and a relative path starts at `base`.
    pub fn resolve(&self, path: &Path, base: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => base.join(path),
        }
    }

    pub fn temp_dir(&self) -> PathBuf {
        let named = ["TMPDIR", "TMP", "TEMP"].into_iter().find_map(|name| self.get(name));
        self.cwd.join(named.unwrap_or(OsStr::new("/tmp")))
    }

    pub fn state_dir(&self) -> Option<PathBuf> {
        self.xdg("XDG_STATE_HOME", ".local/state")
    }

    pub fn cache_dir(&self) -> Option<PathBuf> {
        self.xdg("XDG_CACHE_HOME", ".cache")
    }

    pub fn adapters_dir(&self) -> Option<PathBuf> {
        Some(self.config_file.as_ref()?.with_file_name("adapters"))
    }

    /// A sentence on a `par5.toml` in the working folder that is not the one in use.
    pub fn unread_config(&self) -> Option<String> {
        let local = self.cwd.join("par5.toml").canonicalize().ok()?;
        let in_use = self.config_file.as_ref().and_then(|path| path.canonicalize().ok());
        (in_use.as_ref() != Some(&local))
            .then(|| format!("{} is not read unless --config or PAR5_CONFIG names it.", local.display()))
    }

    fn xdg(&self, variable: &str, under_home: &str) -> Option<PathBuf> {
        let named = self.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        Some(named.or_else(|| Some(self.cwd.join(self.get("HOME")?).join(under_home)))?.join("par5"))
    }
}
