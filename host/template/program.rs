//! Where a hole stands in the text of an awk, sed, Python, JavaScript, Perl or Ruby program, and so what may fill it.
//! Whatever these patterns are unsure of counts as code, where next to nothing is allowed.

use std::sync::{LazyLock, OnceLock};

use Interpreter::{Awk, Node, Perl, Python, Ruby, Sed};
use regex::Regex;

use super::holes::is_reserved;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interpreter {
    Awk,
    Sed,
    Python,
    Node,
    Perl,
    Ruby,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// In a string or pattern, which these bytes could end or alter.
    Text(String),
    /// A whole operand, as in `print($item)`.
    Operand,
    Code,
}

/// For each, in order: the options whose value is a program, a program's file, and something else.
static OPTIONS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [
        ("-e|--source=?", "-[fE]|--file=?", "-[vFi]|--(assign|field-separator|include)=?"),
        ("-[nrEsuz]*e|--expression=?", "-[nrEsuz]*f|--file=?", "-l|--line-length=?"),
        ("-[bBdEiIOPqsSuvx]*c", "-[bBdEiIOPqsSuvx]*m", "-[WX]"),
        ("-pe|-[ep]|--(eval|print)=?", "--run=?", "-r|--(require|import|input-type)=?"),
        ("-[0-9acglnpstTuwW]*[eE]", "-S", "-I"),
        ("-[0-9acdlnpsvw]*e", "-S", "-[rICE]"),
    ]
    .map(|(code, file, value)| Regex::new(&format!("^((?<code>{code})|(?<file>{file})|(?<value>{value}))")))
    .map(|regex| regex.expect("the pattern is valid"))
});

static LITERALS: [OnceLock<Regex>; 6] = [const { OnceLock::new() }; 6];

impl Interpreter {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "awk" | "gawk" | "mawk" | "nawk" => Awk,
            "sed" | "gsed" => Sed,
            "python" | "pypy" => Python,
            "node" | "nodejs" | "bun" | "tsx" | "ts-node" => Node,
            "perl" => Perl,
            "ruby" => Ruby,
            _ => return None,
        })
    }

    pub fn options(self) -> &'static Regex {
        &OPTIONS[self as usize]
    }

    pub fn danger(self) -> &'static str {
        match self {
            Awk => r#"awk could read as code. Pass it as an argument or a variable: V=$item awk '… ENVIRON["V"] …'"#,
            Sed => r"sed could read as code. Pass it as an argument or a variable: V=$item perl -pe 's/…/$ENV{V}/'",
            Python => "python could read as code. Pass it as an argument: python3 -c '… sys.argv[1] …' $item",
            Node => "node could read as code. Pass it as an argument: node -e '… process.argv[1] …' $item",
            Perl => "perl could read as code. Pass it as an argument: perl -e '… $ARGV[0] …' $item",
            Ruby => "ruby could read as code. Pass it as an argument: ruby -e '… ARGV[0] …' $item",
        }
    }

    /// One for each hole, in order.
    pub fn places(self, program: &str) -> Vec<Place> {
        let (mut places, mut read) = (Vec::new(), 0);
        let code = |places: &mut Vec<Place>, from: usize, to: usize| {
            places.extend(program[from..to].match_indices(is_reserved).map(|(at, hole)| {
                let (before, after) =
                    (program[..from + at].trim_end(), program[from + at + hole.len()..].trim_start_matches(' '));
                let is_alone =
                    before.ends_with(['(', '[', ',', '=']) && after.chars().next().is_none_or(|c| ")],;\n".contains(c));
                if is_alone && self != Sed { Place::Operand } else { Place::Code }
            }));
        };
        for token in LITERALS[self as usize].get_or_init(|| self.literals()).captures_iter(program) {
            let (whole, unsure) = (token.get_match(), token.name("unsure").is_some());
            code(&mut places, read, whole.start());
            read = whole.end();
            let text = whole.as_str();
            let ends = &text.trim_end_matches(char::is_alphanumeric);
            let is_pattern = token.name("pattern").is_some();
            // With the flag `e`, a replacement is run.
            let runs = unsure || is_pattern && text[ends.len()..].split('w').next().is_some_and(|it| it.contains('e'));
            let (mut nesting, mut last) = (0_usize, ' ');
            let end = ends.chars().last().unwrap_or('/');
            for (at, c) in text.char_indices() {
                let opens = token.name("formats").is_some() || "$#@".contains(last) && !text.starts_with('\'');
                match c {
                    '{' if opens && self != Sed || nesting > 0 => nesting += 1,
                    '}' => nesting = nesting.saturating_sub(1),
                    _ if !is_reserved(c) => {}
                    _ if runs || nesting > 0 || self == Perl && last == '[' => places.push(Place::Code),
                    _ => places.push(Place::Text(match (self, is_pattern) {
                        (Sed, true) if text.starts_with('s') && text[at..].matches(end).nth(1).is_none() => {
                            format!("{end}&\\\n\r")
                        }
                        (Sed, true) if text.starts_with('s') => format!("{end}[&\\\n\r"),
                        (_, true) => format!("{end}[\\\n\r{}", if self == Perl { "@" } else { "" }),
                        (Perl, _) if !text.starts_with('\'') => "@".into(),
                        _ => "\\\n\r".into(),
                    })),
                }
                last = c;
            }
            // A quote within interpolated code has ended this too early.
            if nesting > 0 {
                return [places, vec![Place::Code; program[read..].matches(is_reserved).count()]].concat();
            }
        }
        code(&mut places, read, program.len());
        places
    }

    /// Matches comments, strings and patterns, and all the rest of a program from what is `unsure`.
    fn literals(self) -> Regex {
        let until = |end: char| format!(r"(\\.|[^\\\x{0:x}])*\x{0:x}", u32::from(end));
        // In a pattern, a delimiter between brackets ends nothing.
        let classes = |form: String| form.replacen(r"(\\.|", r"(\\.|\[[^\]\n]+\]|", usize::from(self == Sed));
        let each = |ends: &str, halves: usize| {
            let forms =
                ends.chars().map(|end| format!(r"\x{:x}{}", u32::from(end), classes(until(end).repeat(halves))));
            forms.collect::<Vec<_>>().join("|")
        };
        let (strings, one, two) = (each("\"'", 1), each("/|#!,:~", 1), each("/|#!,:~@%+=_^;", 2));
        let slashes = format!(r"(^|[(,=~!&|;{{}}\n:?]|\b(return|split|if|unless)) */{}", until('/'));
        let pattern = match self {
            Awk => format!(r#"#[^\n]*|"{}|(?<pattern>{slashes})"#, until('"')),
            Sed => format!(
                r"(?<pattern>[sy]({two})\w*|/{}|\\({one}))|[aicrRwW#][^\n]*|[:btT][^;\n]*|(?<unsure>[sye\\].*)",
                until('/')
            ),
            Python => format!(r#"#[^\n]*|(?<formats>\b[rR]?[fFtT][rR]?)?(""".*?"""|'''.*?'''|{strings})"#),
            Node => format!(r"\s*//[^\n]*|/\*.*?\*/|{strings}|`{}|(?<pattern>{slashes})", until('`')),
            Perl | Ruby => format!(
                r"\$[\w#\x22'/]\w*|#[^\n]*|{strings}|(?<pattern>{slashes}|\b(s|y|tr)({two})\w*|\b(m|q[qrw]?)({one}))|(?<unsure>(`|<<\S| /\S|%[qQwrx]?[(\[{{]|\b(s|y|tr|m|q[qrwx]?)[^\w\s=,.)|]).*)"
            ),
        };
        Regex::new(&format!("(?s){pattern}").replace(r"\b", r"(?-u:\b)").replace(r"\w*", "[[:word:]]*"))
            .expect("the pattern is valid")
    }
}
