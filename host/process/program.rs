//! Finding a program, and saying why it cannot run, before any item pays to find out.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rustix::fs::{Access, access};

/// The absolute path of `program`. `setting` names where the user can give one.
pub fn find_program(program: &Path, search_path: &OsStr, setting: &str) -> Result<PathBuf> {
    let name = program.display();
    let found = if program.is_absolute() {
        ensure!(program.exists(), "{name} does not exist. Correct {setting}.");
        ensure!(is_executable(program), "{name} is not an executable file. Run chmod +x on it, or correct {setting}.");
        program.to_owned()
    } else if let Some(found) = search(program, search_path) {
        found
    } else {
        bail!("`{name}` is not on PATH ({}). Install it, or give its full path in {setting}.", search_path.display());
    };
    if let Some(interpreter) = missing_interpreter(&found, search_path) {
        bail!(
            "{} exists, but the interpreter on its #! line, {interpreter:?}, was not found. Install it, or add its \
             folder to the server's PATH ({}).",
            found.display(),
            search_path.display()
        );
    }
    Ok(found)
}

fn search(name: &Path, search_path: &OsStr) -> Option<PathBuf> {
    let candidates = std::env::split_paths(search_path).filter_map(|dir| std::path::absolute(dir.join(name)).ok());
    candidates.into_iter().find(|path| is_executable(path))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

fn missing_interpreter(script: &Path, search_path: &OsStr) -> Option<String> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?);
    // A carriage return stays part of the name, as it does for the kernel.
    let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
    let interpreter = words.next()?;
    if !Path::new(interpreter).exists() {
        return Some(interpreter.to_owned());
    }
    let through_env = words.find(|word| *word != "-S").filter(|_| interpreter.ends_with("/env"))?;
    let is_program = !through_env.starts_with('-') && !through_env.contains('=');
    (is_program && search(through_env.as_ref(), search_path).is_none()).then(|| through_env.to_owned())
}
