//! A task for an agent or a judge: the request, the process, and the verdict on its answer.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use super::explain::explain;
use super::transcript::Transcript;
use super::{Attempt, setback};
use crate::adapters::{Cause, Failure, ProcessSpec, Reader};
use crate::process::{Ended, Ending, Launch, unwritable};
use crate::run::plan::{Agent, Letter};
use crate::run::record::{Stream, keep_answer, keep_answer_file};
use crate::run::schedule::{Facts, Outcome};
use crate::run::state::{Conversation, ProblemKind, Report};
use crate::system::make_private;
use crate::worktree::Mapping;

const LONGEST_FEEDBACK: usize = 2000;
const LONGEST_REASON: usize = 6000;
const LONGEST_SEARCHED: u64 = 64 << 20;

impl Attempt<'_> {
    /// `give_up` is set when what the CLI waits for will not come.
    pub(super) fn run_agent(&self, agent: &Agent, give_up: &AtomicBool) -> Facts {
        let task = self.task;
        let earlier = task.conversation.clone().filter(|conversation| conversation.folder == self.folder);
        let letter = self.prepare_work().and_then(|()| self.work_letter(earlier.is_some()));
        let (mut facts, reply) = self.converse(agent, letter, earlier.as_deref(), give_up);
        if let Some(text) = reply {
            self.take_answer(agent, (task.index, task.attempt), &mut facts, text);
        }
        facts.has_continued = earlier.is_some();
        // When the CLI fails, the conversation itself may be the cause.
        let has_failed = facts.end.error.as_ref().is_some_and(|problem| problem.kind == ProblemKind::Agent);
        facts.end.conversation = facts.end.conversation.or(earlier).filter(|_| !has_failed);
        facts
    }

    pub(super) fn run_judge(&self, agent: &Agent, give_up: &AtomicBool) -> Facts {
        let (mut facts, reply) = self.converse(agent, self.judge_letter(), None, give_up);
        if let Some(text) = reply {
            self.take_verdict(agent, &mut facts, &text);
        }
        (facts.end.conversation, facts.end.report) = (None, None);
        facts
    }

    /// Gives the final answer of a process that went well, unless that is in the facts already.
    pub(super) fn converse(
        &self,
        agent: &Agent,
        letter: Result<Letter>,
        earlier: Option<&Conversation>,
        give_up: &AtomicBool,
    ) -> (Facts, Option<String>) {
        let scratch = self.site.record.spec.output_dir.join(format!("~scratch{}", self.task.index));
        let planned = letter.and_then(|letter| {
            let mut request = agent.request(letter, &scratch, self.mapping.map(|mapping| mapping.cwd.as_path()))?;
            (request.conversation, request.budget_usd) = (earlier.map(|it| it.id.clone()), self.task.budget_usd);
            agent.adapter.start(&request)
        });
        let (spec, reader) = match planned {
            Ok(planned) => planned,
            Err(error) => return (self.unfit(&error), None),
        };
        let has_files = !spec.files.is_empty();
        let (facts, reply) = match (write_files(&scratch, &spec.files), reader) {
            (Err(error), _) => (Facts::unstarted(setback(unwritable(&scratch, &error))), None),
            (Ok(()), Some(reader)) => self.with_reader(agent, spec, reader, give_up),
            (Ok(()), None) => self.without_reader(agent, spec),
        };
        if has_files {
            let _ = fs::remove_dir_all(&scratch);
        }
        if facts.outcome != Outcome::Passed
            || reply.as_ref().is_some_and(|text| agent.secrets().iter().any(|it| text.contains(it)))
        {
            for stream in [Stream::Stdout, Stream::Events] {
                self.hide_secrets(agent, stream);
            }
        }
        (facts, reply)
    }

    fn agent_launch(&self, agent: &Agent, spec: ProcessSpec, stdout: Stream) -> Launch {
        let argv = [spec.program].into_iter().chain(spec.args).map(Into::into).collect();
        // The adapter's come last, as they may be what enforces the access level.
        let pointed = |value: &String| self.mapping.map_or_else(|| value.clone(), |mapping| mapping.point_text(value));
        let configured = agent.config.env.iter().map(|(name, value)| (name.clone(), Some(pointed(value))));
        let env = configured.chain(spec.env).map(|(name, value)| (name.into(), value.map(Into::into)));
        let env = self.mapping.into_iter().flat_map(Mapping::variables).chain(env).collect();
        // Programs on Node lose the end of a long answer that does not fit their pipe.
        let (stdin, unpiped) = (spec.stdin.map(String::into_bytes), stdout == Stream::Events);
        self.site.plan.launcher.wrap(self.task.seat, Launch { stdin, unpiped, ..self.launch(argv, env, stdout) })
    }

    fn without_reader(&self, agent: &Agent, spec: ProcessSpec) -> (Facts, Option<String>) {
        let ended = self.site.guard.run(self.agent_launch(agent, spec, Stream::Stdout));
        self.hide_secrets(agent, Stream::Stderr);
        if ended.how != Ending::Exited(0) {
            self.hide_secrets(agent, Stream::Stdout);
        }
        let (mut facts, path) = (self.facts(ended, &[Stream::Stderr, Stream::Stdout]), self.path(Stream::Stdout));
        let is_to_be_read = agent.schema.is_some() || !self.task.mates.is_empty();
        let reply = match facts.outcome {
            Outcome::Passed if facts.end.stdout_bytes == 0 => Ok(Some(String::new())),
            Outcome::Passed if is_to_be_read => {
                fs::read(&path).map(|bytes| Some(String::from_utf8_lossy(&bytes).into()))
            }
            Outcome::Passed => keep_answer_file(&self.site.record.folder, (self.task.index, self.task.attempt), &path)
                .map(|answer| {
                    facts.end.report = Some(Arc::new(Report { answer: Some(answer), denied: Vec::new() }));
                    None
                }),
            _ => Ok(None),
        };
        if let Err(error) = &reply {
            facts.outcome =
                setback(Ending::Unwritable(format!("cannot keep the answer in {}: {error}", path.display())));
        }
        (facts, reply.ok().flatten())
    }

    fn with_reader(
        &self,
        agent: &Agent,
        spec: ProcessSpec,
        reader: Reader,
        give_up: &AtomicBool,
    ) -> (Facts, Option<String>) {
        let mut transcript = match Transcript::open(self, agent, reader) {
            Ok(transcript) => transcript,
            Err(how) => return (Facts::unstarted(setback(how)), None),
        };
        let ended = transcript.follow(&self.site.guard.launch(self.agent_launch(agent, spec, Stream::Events)), give_up);
        self.hide_secrets(agent, Stream::Stderr);
        let Transcript { reader, heard, .. } = transcript;
        let said = Ended { how: ended.how.clone(), stdout_bytes: heard.text_bytes, ..ended };
        let mut facts = Facts { has_printed: ended.stdout_bytes > 0, ..self.facts(said, &[Stream::Stderr]) };
        facts.end.usage = heard.usage;
        facts.end.conversation = heard.conversation.map(|id| Arc::new(Conversation { id, folder: self.folder.into() }));
        facts.end.report = (!heard.denied.is_empty()).then(|| Arc::new(Report { answer: None, denied: heard.denied }));
        let finish = |exit_code| reader.and_then(|reader| reader.finish(exit_code));
        let verdict = match (&ended.how, heard.waiting_out) {
            (Ending::Exited(code), _) => finish(Some(*code)),
            (Ending::Signalled(_), _) => finish(None),
            _ if heard.is_done => finish(Some(0)),
            (Ending::TimedOut | Ending::Silent, Some(failure)) => Ok(Err(failure)),
            (_, Some(failure)) if heard.has_given_up => Ok(Err(failure)),
            _ => return (facts, None),
        };
        match verdict {
            Ok(Ok(answer)) => {
                (facts.outcome, facts.end.error) = (Outcome::Passed, None);
                return (facts, Some(answer));
            }
            Ok(Err(failure)) => self.take_failure(&mut facts, &failure),
            Err(error) => self.blame(&mut facts, ProblemKind::Adapter, &format!("{error:#}")),
        }
        (facts, None)
    }

    fn take_failure(&self, facts: &mut Facts, failure: &Failure) {
        let has_reported = facts.end.stdout_bytes > 0 || facts.end.usage.is_some() || facts.end.conversation.is_some();
        let kind = match failure.cause {
            Cause::Auth => ProblemKind::Auth,
            Cause::RateLimit(_) => ProblemKind::RateLimit,
            Cause::Transient if !has_reported => ProblemKind::Collision,
            Cause::Transient | Cause::Other => ProblemKind::Agent,
        };
        let stderr = || explain(&[&self.path(Stream::Stderr)]);
        self.blame(facts, kind, &if failure.message.trim().is_empty() { stderr() } else { failure.message.clone() });
        if let Cause::RateLimit(wait_seconds) = failure.cause {
            facts.outcome = Outcome::Limited(wait_seconds);
        }
    }

    /// Holds it to the schema, and keeps it either way.
    pub(super) fn take_answer(&self, agent: &Agent, item: (usize, u32), facts: &mut Facts, text: String) {
        let text = if self.mapping.is_some() { self.restored(&text) } else { text };
        let (text, structured) = match self.read(agent, &text) {
            None => (text, false),
            Some(Ok(json)) => (json, true),
            Some(Err(why)) => {
                let why = &why[..why.floor_char_boundary(LONGEST_FEEDBACK)];
                self.blame(facts, ProblemKind::Schema, why);
                facts.end.feedback = Some(Arc::new(format!("The answer does not match the JSON Schema: {why}")));
                (text, false)
            }
        };
        let answer = keep_answer(&self.site.record.folder, item, text, structured);
        Arc::make_mut(facts.end.report.get_or_insert_default()).answer = Some(answer);
    }

    /// `None` without a schema.
    fn read(&self, agent: &Agent, text: &str) -> Option<Result<String, String>> {
        agent.schema.as_ref().map(|schema| schema.read(text, &|| self.site.is_stopping.load(Ordering::Relaxed)))
    }

    fn take_verdict(&self, agent: &Agent, facts: &mut Facts, text: &str) {
        #[derive(serde::Deserialize)]
        struct Verdict {
            pass: bool,
            reason: String,
        }
        let json = self.read(agent, text).expect("a judge has a schema");
        match json.and_then(|json| serde_json::from_str(&json).map_err(|error| error.to_string())) {
            Ok(Verdict { pass, reason }) => {
                let reason = self.restored(&reason[..reason.floor_char_boundary(LONGEST_REASON)]);
                if !pass {
                    self.blame(facts, ProblemKind::Refused, &reason);
                    facts.end.feedback = Some(Arc::new(format!("A judge turned the work down:\n{reason}")));
                }
                facts.end.verdict = Some(Arc::new(reason));
            }
            Err(why) => self.blame(facts, ProblemKind::Schema, &why),
        }
    }

    /// A CLI that fails may repeat its arguments, and replies show what it printed.
    fn hide_secrets(&self, agent: &Agent, stream: Stream) {
        let (secrets, path) = (agent.secrets(), self.path(stream));
        if secrets.is_empty() || path.metadata().is_ok_and(|file| file.len() > LONGEST_SEARCHED) {
            return;
        }
        let pattern = secrets.iter().map(|secret| regex::escape(secret)).collect::<Vec<_>>().join("|");
        if let (Ok(secret), Ok(bytes)) = (regex::bytes::Regex::new(&pattern), fs::read(&path))
            && secret.is_match(&bytes)
        {
            let _ = fs::write(path, secret.replace_all(&bytes, b"[hidden]"));
        }
    }

    pub(super) fn blame(&self, facts: &mut Facts, kind: ProblemKind, line: &str) {
        (facts.outcome, facts.end.error) = (Outcome::Failed, Some(self.problem(kind, line)));
    }
}

fn write_files(scratch: &Path, files: &[(String, String)]) -> std::io::Result<()> {
    files.iter().try_for_each(|(name, text)| make_private(scratch).and_then(|()| fs::write(scratch.join(name), text)))
}
