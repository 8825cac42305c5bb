//! What every reader of a JSON-lines CLI has in common: passing other output through, and the verdict at the end.

use crate::bindings::reading::exports::par5::adapter::output::{Event, Source};
use crate::failure::telling_line;
use crate::reset::Zone;
use crate::{Args, Failure, Flag, Request, Usage, Value};

/// An adapter's memory is capped, and a CLI's output is not.
const KEPT_ANSWER: usize = 8 << 20;
const KEPT_END: usize = 32 << 10;

/// Reads one attempt's output.
pub trait Reader: 'static {
    /// The flag with which the CLI saves no conversation. If the user gives it, none is reported to the host.
    const NO_SESSION: Option<Flag> = None;

    fn new(request: &Request) -> Self;

    /// A JSON object on stdout. Return `false` if it is not one of the CLI's events, and it passes through as text.
    /// Once one event is known, so are all objects with a `type`: a newer CLI may add kinds.
    fn event(&mut self, _event: &Value, _report: &mut Report) -> bool {
        false
    }

    /// A line of stdout as it was printed, for a CLI that has no JSON events. Return `true` to keep it from
    /// [`event`](Self::event) and from passing through.
    fn stdout(&mut self, _line: &str, _report: &mut Report) -> bool {
        false
    }

    /// A line of stderr, without its colours.
    fn stderr(&mut self, _line: &str, _report: &mut Report) {}

    /// A file that is declared with `reads-back`, once the process has ended. Report usage or a conversation from it.
    fn file(&mut self, _name: &str, _text: &str, _report: &mut Report) {}

    /// The last word on the attempt.
    fn finish(&mut self, ending: Ending) -> Result<String, Failure> {
        ending.verdict
    }
}

/// How an attempt ended.
pub struct Ending<'a> {
    /// The last answer or failure reported. With neither, the attempt has failed, unless the CLI printed only plain
    /// text and exited 0: then that text is the answer.
    pub verdict: Result<String, Failure>,
    /// `None` after a signal.
    pub exit_code: Option<i32>,
    /// The end of stdout, events too.
    pub stdout: &'a str,
    /// The end of stderr, without its colours.
    pub stderr: &'a str,
}

/// What a reader tells the host.
#[derive(Default)]
pub struct Report {
    events: Vec<Event>,
    verdict: Option<Result<String, Failure>>,
    mid_line: bool,
    has_output: bool,
    is_unsaved: bool,
}

impl Report {
    /// Readable text, as whole lines.
    pub fn say(&mut self, text: &str) {
        self.write(text);
        self.end_line();
    }

    /// Readable text that arrives in pieces.
    pub fn write(&mut self, text: &str) {
        if !text.is_empty() {
            self.mid_line = !text.ends_with('\n');
            self.events.push(Event::Text(text.into()));
        }
    }

    /// Ends the line that [`write`](Self::write) left open, if it did.
    pub fn end_line(&mut self) {
        if self.mid_line {
            self.write("\n");
        }
    }

    /// This attempt's total so far.
    pub fn usage(&mut self, usage: Usage) {
        self.has_output |= usage.output_tokens > 0;
        self.events.push(Event::Usage(usage));
    }

    /// What a later attempt gets back as `request.conversation`.
    pub fn conversation(&mut self, conversation: &str) {
        if !conversation.is_empty() && !self.is_unsaved {
            self.events.push(Event::Conversation(conversation.into()));
        }
    }

    /// An action that the CLI refused the model, and the file or command that it was about, which may be empty.
    pub fn denied(&mut self, action: &str, subject: &str) {
        let subject: String = subject.lines().next().unwrap_or_default().chars().take(120).collect();
        self.events.push(Event::Denied(format!("{action} {subject}").trim().into()));
    }

    /// The CLI is waiting out a failure by itself.
    pub fn retrying(&mut self, failure: Failure) {
        self.events.push(Event::Retrying(failure));
    }

    /// The answer or the failure, whatever the exit code turns out to be. A later one replaces it.
    pub fn verdict(&mut self, verdict: Result<String, Failure>) {
        self.end_line();
        self.verdict = Some(verdict);
    }

    /// The CLI has gone on after an answer, which therefore was not its last word. A failure stands.
    pub fn goes_on(&mut self) {
        self.verdict.take_if(|verdict| verdict.is_ok());
    }

    /// The model has spoken again, so neither an earlier answer nor an earlier failure stands.
    pub fn recovers(&mut self) {
        self.verdict = None;
    }

    /// The work is over: the host ends a CLI that does not exit soon after.
    pub fn done(&mut self) {
        self.events.push(Event::Done);
    }
}

/// Forgiving reads of an event: a field that is missing, or has changed type, is empty or zero.
pub trait Json {
    fn text(&self) -> &str;
    fn count(&self) -> u64;
    fn list(&self) -> &[Value];

    /// The first of these fields that has text.
    fn first_text(&self, keys: &[&str]) -> &str;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn count(&self) -> u64 {
        self.as_f64().unwrap_or_default() as u64
    }

    fn list(&self) -> &[Value] {
        self.as_array().map(Vec::as_slice).unwrap_or_default()
    }

    fn first_text(&self, keys: &[&str]) -> &str {
        keys.iter().map(|key| self[key].text()).find(|text| !text.is_empty()).unwrap_or_default()
    }
}

pub(crate) struct Session<R> {
    reader: R,
    report: Report,
    zone: Zone,
    saw_event: bool,
    plain: String,
    stdout: String,
    stderr: String,
}

impl<R: Reader> Session<R> {
    pub fn new(request: &Request) -> Self {
        let (reader, zone) = (R::new(request), Zone::of(request));
        let [plain, stdout, stderr] = Default::default();
        let is_unsaved = R::NO_SESSION.is_some_and(|flag| Args::new(&request.args).has(flag));
        Self {
            reader,
            report: Report { is_unsaved, ..Report::default() },
            zone,
            saw_event: false,
            plain,
            stdout,
            stderr,
        }
    }

    pub fn line(&mut self, source: Source, text: &str) -> Vec<Event> {
        match (source, text.split_once('\n')) {
            (Source::Stdout, Some((name, text))) => self.reader.file(name, text, &mut self.report),
            (Source::Stdout, None) => self.read_stdout(text),
            (Source::Stderr, _) => {
                let text = without_colours(text);
                keep_end(&mut self.stderr, &text, KEPT_END);
                self.reader.stderr(&text, &mut self.report);
            }
        }
        let timed = |event| match event {
            Event::Retrying(failure) => Event::Retrying(failure.timed(&self.zone)),
            other => other,
        };
        self.report.events.drain(..).map(timed).collect()
    }

    fn read_stdout(&mut self, line: &str) {
        keep_end(&mut self.stdout, line, KEPT_END);
        if self.reader.stdout(line, &mut self.report) {
            return;
        }
        if self.read_events(line) {
            self.saw_event = true;
        } else {
            keep_end(&mut self.plain, line, KEPT_ANSWER);
            self.report.end_line();
            self.report.write(&format!("{line}\n"));
        }
    }

    fn read_events(&mut self, line: &str) -> bool {
        let mut read = |event: &Value| {
            event.is_object()
                && (self.reader.event(event, &mut self.report) || self.saw_event && event["type"].is_string())
        };
        match parse_line(line) {
            // Some output formats hold all the events in one array.
            Some(Value::Array(events)) => events.iter().filter(|event| read(event)).count() > 0,
            Some(event) => read(&event),
            None => false,
        }
    }

    pub fn finish(&mut self, exit_code: Option<i32>) -> Result<String, Failure> {
        let verdict = self.report.verdict.take().unwrap_or_else(|| self.verdict_from_exit(exit_code));
        match self.reader.finish(Ending { verdict, exit_code, stdout: &self.stdout, stderr: &self.stderr }) {
            // A model that has worked may have nothing to add.
            Ok(answer) if answer.trim().is_empty() && !self.report.has_output => {
                Err(Failure::other("reported success, but the model gave no answer and wrote no token"))
            }
            verdict => verdict.map_err(|failure| failure.timed(&self.zone)),
        }
    }

    fn verdict_from_exit(&self, exit_code: Option<i32>) -> Result<String, Failure> {
        let plain = self.plain.trim_end();
        match exit_code {
            Some(0) if self.saw_event => Err(Failure::other("exited 0 in the middle of its turn, with no answer")),
            Some(0) if plain.is_empty() => Err(Failure::other("exited 0 but printed no answer")),
            Some(0) => Ok(plain.into()),
            Some(code) => Err(telling_line(&self.stderr).or_else(|| telling_line(plain)).map_or_else(
                || Failure::other(format!("exited {code} with no answer")),
                |line| Failure::classify(None, line),
            )),
            None => Err(Failure::other("ended by a signal, with no answer")),
        }
    }
}

/// A JSON object or array. JavaScript CLIs cut text in the middle of a surrogate pair, and the half that is left is
/// kept as its escape, so that it does not cost the whole value.
pub fn parse_line(line: &str) -> Option<Value> {
    if !line.trim_start().starts_with(['{', '[']) {
        return None;
    }
    serde_json::from_str(line).ok().or_else(|| serde_json::from_str(&line.replace("\\ud", "\\\\ud")).ok())
}

fn keep_end(kept: &mut String, line: &str, limit: usize) {
    kept.push_str(&line[line.ceil_char_boundary(line.len().saturating_sub(limit))..]);
    kept.push('\n');
    if kept.len() > 2 * limit {
        kept.drain(..kept.ceil_char_boundary(kept.len() - limit));
    }
}

fn without_colours(line: &str) -> String {
    let mut pieces = line.split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    plain.extend(pieces.filter_map(|piece| Some(piece.split_once(|c: char| c.is_ascii_alphabetic())?.1)));
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Events;

    impl Reader for Events {
        fn new(_: &Request) -> Self {
            Self
        }

        fn event(&mut self, event: &Value, report: &mut Report) -> bool {
            match event["type"].text() {
                "start" => {}
                "answer" => report.verdict(Ok(event["text"].text().into())),
                _ => return false,
            }
            true
        }
    }

    fn verdict(stdout: &str, stderr: &str, exit_code: i32) -> Result<String, String> {
        let mut session = Session::<Events>::new(&Request::sample("", &[]));
        stdout.lines().for_each(|line| drop(session.line(Source::Stdout, line)));
        session.line(Source::Stderr, stderr);
        session.finish(Some(exit_code)).map_err(|failure| failure.message)
    }

    #[test]
    fn a_reported_verdict_outranks_the_exit_code() {
        assert_eq!(verdict(r#"[{"type":"start"},{"type":"answer","text":"yes"}]"#, "error: late", 1), Ok("yes".into()));
        assert!(verdict(r#"{"type":"answer"}"#, "", 0).is_err_and(|why| why.contains("no answer")));
    }

    #[test]
    fn plain_text_is_an_answer_only_from_a_cli_that_printed_no_event() {
        assert_eq!(verdict("one\n{\"type\":\"cat\"}", "", 0), Ok("one\n{\"type\":\"cat\"}".into()));
        assert!(verdict("one\n{\"type\":\"start\"}", "", 0).is_err_and(|why| why.contains("middle of its turn")));
        assert_eq!(verdict("one", "\x1b[1;31merror:\x1b[0m no", 2), Err("error: no".into()));
    }

    #[test]
    fn half_a_surrogate_pair_does_not_cost_the_line() {
        assert_eq!(parse_line(r#"["\ud83d\ude00"]"#).unwrap()[0], "😀");
        assert_eq!(parse_line(r#"["cut \ud83d"]"#).unwrap()[0], r"cut \ud83d");
        assert_eq!(parse_line("42"), None);
    }

    #[test]
    fn the_end_that_is_kept_is_bounded_and_of_whole_characters() {
        let mut kept = String::new();
        for _ in 0..10 {
            keep_end(&mut kept, "éééééz", 6);
            assert!(kept.len() <= 12 && kept.ends_with("ééz\n"), "{kept}");
        }
    }
}
