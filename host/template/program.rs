//! Where a hole stands in the text of an awk, sed, Python, JavaScript, Perl or Ruby program, and so what may fill it.
//! Whatever these small lexers are unsure of counts as code, where next to nothing is allowed.

use super::guard::{PLAIN, Rule};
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

/// Signs that a program runs strings, so that staying within one is not enough.
const RUNS_STRINGS: [&str; 10] =
    ["system(", "system \"", "system '", "popen", "shell=True", "getoutput", "execSync", "exec(", "eval(", "| getline"];

/// These only look like such a sign.
const HARMLESS: [&str; 3] = ["literal_eval(", "platform.system(", "/.exec("];

impl Interpreter {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "awk" | "gawk" | "mawk" | "nawk" => Self::Awk,
            "sed" | "gsed" => Self::Sed,
            "python" | "pypy" => Self::Python,
            "node" | "nodejs" | "bun" => Self::Node,
            "perl" => Self::Perl,
            "ruby" => Self::Ruby,
            _ => return None,
        })
    }

    pub fn danger(self) -> String {
        let (name, example) = match self {
            Self::Awk => ("awk", r#"V=$item awk '… ENVIRON["V"] …'"#),
            Self::Sed => ("sed", r"V=$item perl -pe 's/…/$ENV{V}/'"),
            Self::Python => ("python", "python3 -c '… sys.argv[1] …' $item"),
            Self::Node => ("node", "node -e '… process.argv[1] …' $item"),
            Self::Perl => ("perl", "perl -e '… $ARGV[0] …' $item"),
            Self::Ruby => ("ruby", "ruby -e '… ARGV[0] …' $item"),
        };
        format!("{name} could read as code. Pass it as an argument or a variable: {example}")
    }

    /// The quote for a string literal of ours.
    pub fn quote(self) -> u8 {
        if matches!(self, Self::Perl | Self::Ruby) { b'\'' } else { b'"' }
    }

    pub fn rules(self, program: &str, place: &Place) -> Vec<Rule> {
        let mut rules = vec![match place {
            Place::Text(bytes) => Rule::Without(bytes.clone()),
            Place::Operand => Rule::Without(format!("{}\\\n\r", char::from(self.quote()))),
            Place::Code if self == Self::Sed => Rule::Digits(","),
            Place::Code => Rule::Only("_.-"),
        }];
        let program = HARMLESS.iter().fold(program.to_owned(), |program, call| program.replace(call, ""));
        if self != Self::Sed && RUNS_STRINGS.iter().any(|sign| program.contains(sign)) {
            rules.push(PLAIN);
        }
        rules
    }

    /// One for each hole, in order.
    pub fn places(self, program: &str) -> Vec<Place> {
        let text: Vec<char> = program.chars().collect();
        let mut lexer = Lexer { language: self, places: vec![Place::Code; text.len()], text, at: 0 };
        while lexer.at < lexer.text.len() && if self == Self::Sed { lexer.sed_token() } else { lexer.token() } {}
        lexer.text.into_iter().zip(lexer.places).filter(|(c, _)| is_reserved(*c)).map(|(_, place)| place).collect()
    }
}

struct Lexer {
    language: Interpreter,
    text: Vec<char>,
    places: Vec<Place>,
    at: usize,
}

impl Lexer {
    fn has(&self, text: &str) -> bool {
        text.chars().enumerate().all(|(ahead, c)| self.text.get(self.at + ahead) == Some(&c))
    }

    fn next(&mut self) -> Option<char> {
        self.text.get(self.at).copied().inspect(|_| self.at += 1)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        let taken: String = self.text[self.at..].iter().take_while(|&&c| wanted(c)).collect();
        self.at += taken.chars().count();
        taken
    }

    /// Reads past `end`. What stands between `code` and `}` is interpolated code. False if unsure of the end.
    fn text_until(&mut self, end: &str, special: &str, code: Option<&str>) -> bool {
        let breaks = if end.len() == 3 || end == "`" { "\r" } else { "\n\r" };
        let place = Place::Text(format!("{end}\\{breaks}{special}"));
        let is_pattern = special.contains('[');
        let (mut nesting, mut in_class) = (0, false);
        while in_class || !self.has(end) {
            nesting += usize::from(code.is_some_and(|code| self.has(code)));
            match self.next() {
                None => return end == "\n",
                Some('\\') => _ = self.next(),
                Some('[') if is_pattern && self.language != Interpreter::Perl => in_class = true,
                Some(']') => in_class = false,
                Some('}') => nesting = nesting.saturating_sub(1),
                Some(c) if is_reserved(c) && nesting == 0 && !in_class => self.places[self.at - 1] = place.clone(),
                Some(_) => {}
            }
        }
        self.at += end.chars().count();
        nesting == 0
    }

    /// False when the rest of the program is beyond this lexer.
    fn token(&mut self) -> bool {
        use Interpreter::{Awk, Node, Perl, Python, Ruby};
        let before = self.text[..self.at].iter().rev().copied().find(|&c| c != ' ');
        let word = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
        let Some(c) = self.next() else { return true };
        let after_operand = !(word.is_empty() || matches!(&*word, "return" | "split" | "if"))
            || word.is_empty() && before.is_some_and(|c| c.is_alphanumeric() || ")]\"'".contains(c) || is_reserved(c));
        match (self.language, c) {
            (Perl, _) if matches!(&*word, "s" | "y" | "tr" | "m" | "q" | "qq" | "qr" | "qw" | "qx") => {
                before.is_some_and(|c| "$@%".contains(c)) || self.perl_operator(&word, c)
            }
            (Python, '"' | '\'') => {
                let triple = self.has(&c.to_string().repeat(2));
                self.at += if triple { 2 } else { 0 };
                let formats = word.len() <= 2 && word.contains(['f', 'F', 't', 'T']);
                let end = c.to_string().repeat(if triple { 3 } else { 1 });
                self.text_until(&end, if formats { "{}" } else { "" }, formats.then_some("{"))
            }
            (Perl, '"') => self.text_until("\"", "$@[{", Some("{[")),
            (Ruby, '"') => self.text_until("\"", "#{", Some("#{")),
            (Node, '`') => self.text_until("`", "${", Some("${")),
            (Awk | Node, '"') | (Node | Perl | Ruby, '\'') => self.text_until(&c.to_string(), "", None),
            (Node, '/') if self.has("*") => false,
            (Node, '/') if self.has("/") => self.comment(),
            (Perl | Ruby, '$') if self.text.get(self.at).is_some_and(|c| "#\"'/".contains(*c)) => self.next().is_some(),
            (Awk | Python | Perl | Ruby, '#') => self.comment(),
            (Awk | Node, '/') if !after_operand => self.text_until("/", "[", None),
            (Perl | Ruby, '/') if !after_operand => self.text_until("/", "[{$@#", Some("#{")),
            // After a name and a space, this may start a pattern as well as divide.
            (Perl | Ruby, '/') => !word.is_empty() || self.has(" "),
            (Perl | Ruby, '`') => false,
            (Perl | Ruby, '<') => !self.has("<") || self.has("< "),
            (Ruby, '%') => self.has(" "),
            _ => {
                let after = self.text[self.at..].iter().copied().find(|&c| c != ' ');
                let opens = word.is_empty() && before.is_some_and(|c| "([,=".contains(c));
                if is_reserved(c) && opens && after.is_none_or(|c| ")],;\n".contains(c)) {
                    self.places[self.at - 1] = Place::Operand;
                }
                true
            }
        }
    }

    fn comment(&mut self) -> bool {
        self.text_until("\n", "", None)
    }

    fn perl_operator(&mut self, operator: &str, delimiter: char) -> bool {
        if operator == "qx" || !"/|#!,:~".contains(delimiter) {
            return false;
        }
        let (start, end) = (self.at, delimiter.to_string());
        let halves = if matches!(operator, "s" | "y" | "tr") { 2 } else { 1 };
        let closed = (0..halves).all(|_| self.text_until(&end, "$@[{", Some("{[")));
        self.flags(start);
        closed
    }

    /// With the flag `e`, the replacement is run.
    fn flags(&mut self, start: usize) {
        if self.take_while(|c| c.is_ascii_alphanumeric() && c != 'w').contains('e') {
            self.places[start..self.at].fill(Place::Code);
        }
    }

    fn sed_token(&mut self) -> bool {
        match self.next() {
            Some('/') => self.text_until("/", "[", None),
            Some('\\') => self.next().is_some_and(|delimiter| self.text_until(&delimiter.to_string(), "[", None)),
            Some(command @ ('s' | 'y')) => {
                let start = self.at;
                let Some(end) = self.next().filter(char::is_ascii).map(String::from) else { return false };
                let (pattern, replacement) = if command == 's' { ("[", "&") } else { ("", "") };
                let closed = self.text_until(&end, pattern, None) && self.text_until(&end, replacement, None);
                self.flags(start);
                closed
            }
            Some('a' | 'i' | 'c' | 'r' | 'R' | 'w' | 'W' | '#') => self.text_until("\n", "", None),
            Some(':' | 'b' | 't' | 'T') => {
                self.take_while(|c| c != ';' && c != '\n');
                true
            }
            command => command != Some('e'),
        }
    }
}
