//! The part of an attempt that is an agent's: the request, the process, and the verdict on its answer.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use crate::adapters::{Cause, Failure, ProcessSpec, Reader};
use crate::process::{Ending, Launch, unwritable};
use crate::run::attempt::Attempt;
use crate::run::attempt::explain::explain;
use crate::run::attempt::transcript::Transcript;
use crate::run::plan::Agent;
use crate::run::record::Stream;
use crate::run::schedule::Outcome;
use crate::run::state::Problem;
use crate::system::make_private;

/// The record keeps this much of an answer; the stdout file has all of it.
const LONGEST_ANSWER: usize = 1 << 20;
/// Some CLIs lose the end of a long answer that does not fit their pipe. This many large ones take half of Linux's quota.
const WIDE_SLOTS: usize = 32;

impl Attempt<'_> {
    pub fn agent(&mut self, agent: &Agent) -> Outcome {
        let run = self.session.run();
        let scratch = run.spec.output_dir.join(format!("~scratch{}", self.row.index));
        let budget_usd = run.peek(|state| self.session.job.rules.budget.cost_left(state));
        let feedback = self.report.follow_up.as_ref().map(|follow_up| follow_up.feedback.as_str());
        let planned = agent.request(&self.row, feedback, &scratch).and_then(|mut request| {
            let follow_up = self.report.follow_up.as_ref().filter(|follow_up| follow_up.folder == self.folder);
            request.conversation = follow_up.and_then(|follow_up| follow_up.conversation.clone());
            request.budget_usd = budget_usd;
            agent.adapter.start(&request)
        });
        let (spec, reader) = match planned {
            Ok(planned) => planned,
            Err(error) => return self.unfit(&error),
        };
        let has_files = !spec.files.is_empty();
        let outcome = match (write_files(&scratch, &spec.files), reader) {
            (Err(error), _) => self.judge(unwritable(&scratch, &error), &[]),
            (Ok(()), Some(reader)) => self.with_reader(agent, spec, reader),
            (Ok(()), None) => self.without_reader(agent, spec),
        };
        if has_files {
            let _ = fs::remove_dir_all(&scratch);
        }
        let cost = self.end.usage.and_then(|usage| usage.cost_usd);
        match outcome {
            Outcome::Ok => self.hold_to_schema(agent),
            // The CLI stopped itself at the run's cap, which is no fault of the item.
            Outcome::Failed if cost.zip(budget_usd).is_some_and(|(cost, left)| cost >= left) => {
                Outcome::Halted(self.session.job.rules.budget.cost_reached())
            }
            other => other,
        }
    }

    fn agent_launch(&self, agent: &Agent, spec: ProcessSpec, stdout: Stream) -> Launch {
        let argv = [spec.program].into_iter().chain(spec.args).map(Into::into).collect();
        // The adapter's come last, as they may be what enforces the access level.
        let configured = agent.config.env.clone().into_iter().map(|(name, value)| (name, Some(value)));
        let env = configured.chain(spec.env).map(|(name, value)| (name.into(), value.map(Into::into))).collect();
        let stderr = Some(self.path(Stream::Stderr).into());
        let wide = self.slot <= WIDE_SLOTS;
        let launch = Launch { stdin: spec.stdin, stderr, wide, ..self.launch(argv, env, stdout) };
        self.session.job.launcher.wrap(self.slot, launch)
    }

    fn without_reader(&mut self, agent: &Agent, spec: ProcessSpec) -> Outcome {
        let ended = self.session.guard.run(self.agent_launch(agent, spec, Stream::Stdout));
        self.take_in(&ended);
        let outcome = self.judge(ended.how, &[Stream::Stderr, Stream::Stdout]);
        let mut answer = Vec::new();
        let read = |file: File| file.take(LONGEST_ANSWER as u64).read_to_end(&mut answer);
        if outcome == Outcome::Ok && File::open(self.path(Stream::Stdout)).and_then(read).is_ok() {
            self.report.answer = Some(String::from_utf8_lossy(&answer).into_owned());
        }
        outcome
    }

    fn with_reader(&mut self, agent: &Agent, spec: ProcessSpec, reader: Reader) -> Outcome {
        let mut transcript = match Transcript::open(self, agent, reader) {
            Ok(transcript) => transcript,
            Err(how) => return self.judge(how, &[]),
        };
        let running = self.session.guard.launch(self.agent_launch(agent, spec, Stream::Events));
        let ended = transcript.follow(self, &running);
        self.take_in(&ended);
        let exit_code = match (ended.how.clone(), transcript.waiting_out) {
            (Ending::Exited(code), _) => Ok(Some(code)),
            (Ending::Signalled(_), _) => Ok(None),
            _ if transcript.done.is_some() => Ok(Some(0)),
            (_, Some(failure)) if transcript.given_up => Err(self.failed(agent, &failure, true)),
            (Ending::TimedOut | Ending::Silent, Some(failure)) => Err(self.failed(agent, &failure, true)),
            (how, _) => Err(self.judge(how, &[Stream::Stderr])),
        };
        self.end.stdout_bytes = transcript.text_bytes;
        match exit_code.map(|code| transcript.reader.and_then(|reader| reader.finish(code))) {
            Ok(Ok(Ok(mut answer))) => {
                answer.truncate(answer.floor_char_boundary(LONGEST_ANSWER));
                self.report.answer = Some(answer);
                Outcome::Ok
            }
            Ok(Ok(Err(failure))) => self.failed(agent, &failure, ended.stdout_bytes > 0),
            // Another attempt would pay for the work again, and break the same way.
            Ok(Err(error)) => self.blame(Outcome::Unfit, "failed in the adapter", &format!("{error:#}")),
            Err(outcome) => outcome,
        }
    }

    fn failed(&mut self, agent: &Agent, failure: &Failure, has_printed: bool) -> Outcome {
        let halt = self.session.account_trouble(agent, self.row.index, failure);
        let (outcome, cause) = match failure.cause {
            Cause::Auth => (halt.map_or(Outcome::Deferred, Outcome::Halted), Problem::AUTH),
            Cause::RateLimit(_) => (halt.map_or(Outcome::Deferred, Outcome::Halted), "met a rate limit"),
            Cause::Transient if !has_printed => (Outcome::Collision, "failed at start-up"),
            Cause::Transient | Cause::Other => (Outcome::Failed, "failed in the agent"),
        };
        let stderr = || explain(&[&self.path(Stream::Stderr)]);
        let line = if failure.message.trim().is_empty() { stderr() } else { failure.message.clone() };
        self.blame(outcome, cause, &line)
    }

    fn hold_to_schema(&mut self, agent: &Agent) -> Outcome {
        let Some(schema) = &agent.schema else { return Outcome::Ok };
        let is_stopping = || self.session.is_stopping();
        match schema.read(self.report.answer.as_deref().unwrap_or_default(), &is_stopping) {
            Ok(json) => {
                self.report.value = serde_json::from_str(&json).ok();
                self.report.answer = Some(json);
                Outcome::Ok
            }
            Err(why) => {
                let why = &why[..why.floor_char_boundary(2000)];
                let outcome = self.reject(format!("The answer does not match the JSON Schema: {why}"));
                self.blame(outcome, "failed the schema", why)
            }
        }
    }
}

fn write_files(scratch: &Path, files: &[(String, String)]) -> std::io::Result<()> {
    files.iter().try_for_each(|(name, text)| make_private(scratch).and_then(|()| fs::write(scratch.join(name), text)))
}
