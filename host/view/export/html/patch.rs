//! A patch for a person to read, where the record's is for git to apply.

use std::io::{self, BufRead};

use crate::view::excerpt::Excerpt;
use crate::view::output::whole_characters;
use crate::view::text::printable;

/// Its first `most` bytes, with binary data left out and each carriage return shown.
pub fn readable(patch: impl BufRead, most: usize) -> io::Result<Excerpt> {
    let (mut text, mut cut, mut is_binary) = (String::new(), 0, false);
    for line in patch.split(b'\n') {
        let mut line = line?;
        is_binary &= !line.starts_with(b"diff --git ");
        if is_binary {
            continue;
        }
        if line == b"GIT binary patch" {
            (is_binary, line) = (true, b"Binary file, not shown".to_vec());
        }
        let room = if cut > 0 { 0 } else { most.saturating_sub(text.len()) };
        let kept = if line.len() > room { whole_characters(&line[..room]) } else { line.len() };
        if room > 0 {
            text += &line[..kept].split(|byte| *byte == b'\r').map(printable).collect::<Vec<_>>().join("␍");
            text.push('\n');
        }
        cut += (line.len() - kept + usize::from(room == 0)) as u64;
    }
    if cut > 0 {
        text += &format!("[{cut} bytes cut]");
    }
    Ok(Excerpt { text, cut, is_gone: false })
}
