//! Writing bytes so that a POSIX shell reads them back unchanged.

/// How a value is written at one place of a script.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quoting {
    /// Outside quotes, with quotes of its own if it needs them.
    Word,
    InSingleQuotes,
    InDoubleQuotes,
}

impl Quoting {
    pub fn write(self, value: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Word if !needs_quotes(value) => out.extend(value),
            Self::Word => {
                out.push(b'\'');
                Self::InSingleQuotes.write(value, out);
                out.push(b'\'');
            }
            Self::InSingleQuotes => {
                for (at, &byte) in value.iter().enumerate() {
                    match byte {
                        b'\'' => out.extend(br"'\''"),
                        // `find -exec` and `xargs -I{}` would replace `{}` in the script of a shell that they start.
                        b'}' if value[..at].ends_with(b"{") => out.extend(b"''}"),
                        _ => out.push(byte),
                    }
                }
            }
            Self::InDoubleQuotes => {
                for &byte in value {
                    match byte {
                        b'"' | b'$' | b'`' | b'\\' => out.extend([b'\\', byte]),
                        // An interactive shell expands history inside double quotes.
                        b'!' => out.extend(br#""'!'""#),
                        _ => out.push(byte),
                    }
                }
            }
        }
    }
}

fn needs_quotes(word: &[u8]) -> bool {
    word.is_empty() || !word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:@+".contains(byte))
}

/// One shell word for display, quoted only when needed.
pub fn quote(word: &[u8]) -> String {
    let is_option = word.starts_with(b"-") && word.split(|&byte| byte == b'=').all(|half| !needs_quotes(half));
    if is_option {
        return String::from_utf8_lossy(word).into_owned();
    }
    let mut out = Vec::new();
    Quoting::Word.write(word, &mut out);
    spell_out_invalid_bytes(&out)
}

/// Turns a script into text. Bytes that are not UTF-8 must stand within single quotes.
pub fn spell_out_invalid_bytes(script: &[u8]) -> String {
    let mut text = String::new();
    for chunk in script.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            text.push_str(&format!(r#"'"$(printf '\{byte:o}')"'"#));
        }
    }
    text
}
