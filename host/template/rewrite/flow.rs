//! Judges a command as a whole: what text may hold the item, and what a place that reads text as code then demands.
//!
//! Text that we cannot trace, such as a function's argument or what `read` got, may hold every field that the command
//! mentions anywhere. A command is rewritten twice, and so the second time all of those are known.

use std::collections::{BTreeSet, HashMap};

use super::names::Piece;
use super::{Level, PASSED_ON};
use crate::template::code::{Reading, among, program_name};
use crate::template::field::Value;
use crate::template::guard::{Guard, PLAIN, Rule, WORDS};
use crate::template::holes::Hole;
use crate::template::shell::{Parameter, Part, Simple, name_length};

const EVALUATED: &str = "bash could run as code in arithmetic or in a variable's name. Move that part into a script.";

/// Each value that some text may hold, and whether it surely has all of it.
pub type Held = BTreeSet<(Value, bool)>;

#[derive(Default)]
pub struct Flow {
    pub mentioned: Held,
    /// What goes into a group, a loop, a function or an inner shell, where any command may read it.
    input: Held,
    /// The values that are whole arguments of a function or an inner shell.
    pub arguments: Held,
    pub variables: HashMap<String, Held>,
    pub functions: BTreeSet<String>,
    pub guards: BTreeSet<Guard>,
}

impl Flow {
    pub fn demand(&mut self, rule: &Rule, danger: &'static str, held: Held) {
        self.guards.extend(held.into_iter().map(|(value, is_whole)| match rule {
            // What was worked out from a path, such as its last part, seldom keeps the slashes.
            Rule::Without(bytes) if !is_whole => Guard { value, rule: Rule::Without(bytes.replace('/', "")), danger },
            _ => Guard { value, rule: rule.clone(), danger },
        }));
    }

    /// bash runs the substitution in `a[$(…)]`, and looks up any variable that a value names, so this binds all fields.
    pub fn evaluates(&mut self) {
        self.demand(&Rule::Without("$`".into()), EVALUATED, self.mentioned.clone());
    }
}

impl Level<'_, '_> {
    pub fn demand(&mut self, rule: &Rule, danger: &'static str, parts: &[Part]) {
        let held = self.carried(parts);
        self.shared.flow.demand(rule, danger, held);
    }

    pub fn carried<'p>(&self, parts: impl IntoIterator<Item = &'p Part>) -> Held {
        let mut held = Held::new();
        for part in parts {
            match part {
                Part::Escaped(_) | Part::Arithmetic { .. } => {}
                Part::Double(parts) => held.extend(self.carried(parts)),
                Part::Parameter(parameter) => held.extend(self.carried_by(parameter)),
                Part::Substitution { syntax, .. } => {
                    held.extend(syntax.commands.iter().flat_map(|it| self.printed(it)));
                }
                Part::Text(text) | Part::Single(text) | Part::Ansi(text) => {
                    for hole in text.chars().filter_map(|c| self.shared.holes.get(c)) {
                        held.extend(if let Hole::Expansion { carries, .. } = hole {
                            carries.clone()
                        } else {
                            Held::new()
                        });
                    }
                    for piece in self.pieces(text) {
                        held.extend(if let Piece::Mention(it) = piece {
                            self.carried_by(&it.parameter)
                        } else {
                            Held::new()
                        });
                    }
                }
            }
        }
        held
    }

    fn carried_by(&self, parameter: &Parameter) -> Held {
        let (flow, name, mention) = (&self.shared.flow, &*parameter.name, self.mention(parameter));
        let is_the_shells = among("_ REPLY MAPFILE OPTARG OLDPWD", name) || name.starts_with("BASH_");
        let mut held = match (parameter.prefix, &mention) {
            ("#", _) => return Held::new(),
            (_, Some(it)) if let Some(value) = &it.value => return [(value.clone(), true)].into(),
            (prefix, _) if prefix == "!" || is_the_shells || parameter.is_argument() => flow.mentioned.clone(),
            _ => flow.variables.get(name).cloned().unwrap_or_default(),
        };
        held.extend(mention.map(|mention| (mention.field.into(), true)));
        held.extend(self.carried(parameter.operation.iter().flatten()));
        held.into_iter().map(|(value, is_whole)| (value, is_whole && parameter.operation_text() != "##*/")).collect()
    }

    /// A program is taken to print its words and what they name, unless it is known to print a file.
    fn printed(&self, command: &Simple) -> Held {
        let (flow, texts) = (&self.shared.flow, command.texts());
        let words = command.words.iter().filter(|word| !command.runs("cat") || word.text() == "<(");
        let is_whole = !command.runs("basename head tail jq");
        let held = self.carried(words.flat_map(|word| &word.parts)).into_iter();
        let mut held: Held = held.map(|(value, was)| (value, was && is_whole)).chain(self.fed(command)).collect();
        let names = texts.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)));
        held.extend(names.filter_map(|name| flow.variables.get(name)).flatten().map(|it| (it.0.clone(), false)));
        if command.runs("} fi done esac env printenv set pwd") || command.closes() && command.is_piped() {
            held.extend(flow.mentioned.clone());
        } else if command.runs("cat head tail tr sed awk cut grep sort xargs tee jq dd ") {
            held.extend(flow.input.clone());
        }
        held
    }

    fn fed(&self, command: &Simple) -> Held {
        let words = command.redirected("<<<").chain(command.redirected("<").filter(|word| word.text() == "<("));
        self.carried(words.flat_map(|word| &word.parts).chain(command.here_documents.iter().flat_map(|it| &it.body)))
    }

    /// Gives what it may print. With `is_rewritten`, its here-documents are code that holds the item safely.
    pub fn follow(&mut self, command: &Simple, reading: &Reading, mut input: Held, is_rewritten: bool) -> Held {
        let (texts, mentioned) = (command.texts(), self.shared.flow.mentioned.clone());
        let is_rewritten = is_rewritten && command.redirections.iter().any(|(it, _)| it.starts_with("<<"));
        let [fed, printed] =
            [self.fed(command), self.printed(command)].map(|it| if is_rewritten { Held::new() } else { it });
        input.extend(fed);
        let flow = &mut self.shared.flow;
        let is_group = command.start() > 0 || command.closes() || command.runs("exec for select case ");
        if is_group
            || !reading.code.is_empty()
            || texts.iter().any(|it| it.ends_with('$') || flow.functions.contains(it))
        {
            flow.input.extend(input.iter().map(|(value, _)| (value.clone(), false)));
        }
        if command.runs("coproc") || command.all_words().any(|word| word.text() == ">(") {
            flow.input.extend(mentioned.clone());
        }
        // `xargs` and `find` put what they read or find into code: at a mark, or after its words.
        let runs = |programs: &str| texts.iter().any(|text| among(programs, &program_name(text)));
        let mut code = reading.code.iter().flat_map(|code| &texts[code.words.clone()]);
        let has_mark = texts.iter().any(|text| ["-I", "-J", "--replace="].iter().any(|it| text.starts_with(it)));
        let is_anywhere = runs("ssh") || has_mark && !texts.iter().any(|text| text.ends_with("{}"));
        let is_filled = runs("xargs find") && code.any(|text| is_anywhere || text.contains("{}"));
        if is_filled || reading.input.is_some() && !is_rewritten {
            let is_untraced = runs("find") || command.redirected("<").any(|word| word.text() != "/dev/null");
            let held = if is_untraced { mentioned } else { &input | &flow.input };
            flow.demand(&PLAIN, PASSED_ON, held);
        }
        self.follow_variables(command, &texts);
        &printed | &input
    }

    /// Assignments, and the places where bash evaluates what is only meant as a name or a number.
    fn follow_variables(&mut self, command: &Simple, texts: &[String]) {
        let (start, declares) = (command.start(), command.runs("declare typeset local export readonly"));
        let options: String = texts.iter().filter(|text| declares && text.starts_with('-')).cloned().collect();
        for (at, (word, text)) in command.words.iter().zip(texts).enumerate() {
            let (name, rest) = text.split_at(name_length(text));
            let has_subscript = rest.starts_with('[') && (at <= start || declares) && rest.contains('=');
            let assigns = !name.is_empty() && (rest.starts_with('=') || rest.starts_with("+=") || has_subscript);
            let is_split = word.parts.iter().any(|it| matches!(it, Part::Parameter(it) if self.mention(it).is_none()));
            let is_name = match () {
                () if at <= start => false,
                () if command.runs("test [ [[") => texts[at - 1] == "-v" || is_split && !command.runs("[["),
                () if command.runs("printf") => texts[at - 1] == "-v" || at == start + 1 && at + 1 < texts.len(),
                () => declares && !assigns || command.runs("read mapfile readarray getopts unset wait"),
            };
            let (mut held, flow) = (self.carried(&word.parts), &mut self.shared.flow);
            let is_special = assigns && among("BASH_ENV ENV PS4 RANDOM SRANDOM OPTIND HISTCMD", name);
            if (is_name || is_special) && !held.is_empty() || has_subscript || options.contains('i') {
                flow.evaluates();
            }
            // A value is parsed anew as an array or a function, or is another name for some variable.
            if options.contains(['a', 'A']) || text.starts_with("BASH_FUNC_") {
                flow.demand(&WORDS, EVALUATED, held.clone());
            } else if options.contains('n') && !command.runs("export") {
                flow.demand(&PLAIN, EVALUATED, flow.mentioned.clone());
            }
            let loops = command.runs("for select") && at > start + 2;
            let target = command.array.as_deref().or(loops.then(|| &*texts[start + 1])).or(assigns.then_some(name));
            if let Some(name) = target.or(command.runs("cd pushd").then_some("PWD")) {
                // A loop may have given that other variable more by the time this is reached again.
                held.extend(
                    flow.mentioned
                        .iter()
                        .filter(|_| rest.split('$').any(|it| self.names.contains_key(&it[..name_length(it)])))
                        .cloned(),
                );
                flow.variables.entry(name.to_owned()).or_default().extend(held);
            }
        }
        // bash expands such a target twice.
        for word in command.redirected(">&") {
            self.demand(&WORDS, "bash could run as code after >&. Write &> there.", &word.parts);
        }
    }
}
