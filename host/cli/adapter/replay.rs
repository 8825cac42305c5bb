//! Feeds a CLI's captured output to an adapter's reader, and shows what it makes of it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::check::{Findings, show_stderr};
use crate::adapters::{Cause, Event, Failure, Manifest, Reader, Stream};

const MAX_LINE_MIB: usize = 16;

#[derive(clap::Args)]
pub struct TranscriptOptions {
    /// Feed the reader this capture of the CLI's stdout, such as an item's .events.jsonl
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Then feed it this capture of the CLI's stderr
    #[arg(long, value_name = "FILE")]
    replay_stderr: Option<PathBuf>,
    /// The exit code to end the replay with
    #[arg(long, value_name = "CODE", default_value_t = 0)]
    exit_code: i32,
}

pub struct Transcript<'a> {
    streams: Vec<(Stream, &'a Path, BufReader<File>)>,
    exit_code: i32,
}

impl<'a> Transcript<'a> {
    pub fn open(options: &'a TranscriptOptions) -> Result<Option<Self>> {
        let mut streams = Vec::new();
        for (stream, path) in [(Stream::Stdout, &options.replay), (Stream::Stderr, &options.replay_stderr)] {
            if let Some(path) = path {
                let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
                streams.push((stream, path.as_path(), BufReader::new(file)));
            }
        }
        Ok((!streams.is_empty()).then_some(Self { streams, exit_code: options.exit_code }))
    }

    pub fn replay(
        self,
        mut reader: Reader,
        manifest: &Manifest,
        findings: &mut Findings,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut usage = None;
        let mut at_fault = String::new();
        'streams: for (stream, path, mut file) in self.streams {
            writeln!(out, "\nEvents from {}, by line:", path.display())?;
            for number in 1.. {
                let place = || format!("line {number} of {}", path.display());
                let Some(line) = next_line(&mut file).with_context(|| format!("cannot read {}", place()))? else {
                    break;
                };
                let line = if number == 1 { line.trim_start_matches('\u{feff}') } else { &line };
                // `finish` repeats the error.
                let Ok(events) = reader.line(stream, line) else {
                    at_fault = format!(" (at {})", place());
                    break 'streams;
                };
                for event in events {
                    writeln!(out, "  {number:>4}  {}", describe(&event))?;
                    if let Event::Usage(latest) = event {
                        usage = Some(latest);
                    }
                }
            }
        }
        for event in reader.read_back() {
            writeln!(out, "  file  {}", describe(&event))?;
            if let Event::Usage(latest) = event {
                usage = Some(latest);
            }
        }
        let mut stderr = String::new();
        let verdict = reader.finish_traced(Some(self.exit_code), &mut |text| stderr.push_str(text));
        writeln!(out, "\nAfter exit code {}:", self.exit_code)?;
        show_stderr(&stderr, out)?;
        match verdict {
            Ok(Ok(answer)) => {
                writeln!(out, "  answer {answer:?}")?;
                let lacks_cost = usage.is_none_or(|usage| usage.cost_usd.is_none());
                if (manifest.reports_tokens && usage.is_none()) || (manifest.reports_cost && lacks_cost) {
                    findings
                        .warnings
                        .push("no usage event has what the manifest promises, so caps cannot be kept".into());
                }
            }
            Ok(Err(failure)) => writeln!(out, "  failure {}", describe_failure(&failure))?,
            Err(fault) => {
                writeln!(out, "  failed")?;
                findings.problems.push(format!("{fault:#}{at_fault}"));
            }
        }
        Ok(())
    }
}

fn next_line(file: &mut BufReader<File>) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    file.take((MAX_LINE_MIB << 20) as u64 + 2).read_until(b'\n', &mut bytes)?;
    let line = bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(&bytes);
    ensure!(line.len() <= MAX_LINE_MIB << 20, "it is longer than the limit of {MAX_LINE_MIB} MiB");
    Ok((!bytes.is_empty()).then(|| String::from_utf8_lossy(line).into_owned()))
}

fn describe(event: &Event) -> String {
    match event {
        Event::Text(text) => format!("text {text:?}"),
        Event::Usage(usage) => format!(
            "usage {} input ({} cached), {} output, {}",
            usage.input_tokens,
            usage.cached_tokens,
            usage.output_tokens,
            usage.cost_usd.map_or("cost unknown".into(), |cost| format!("${cost}")),
        ),
        Event::Conversation(id) => format!("conversation {id:?}"),
        Event::Denied(action) => format!("denied {action:?}"),
        Event::Retrying(failure) => format!("retrying {}", describe_failure(failure)),
        Event::Done => "done".into(),
    }
}

fn describe_failure(failure: &Failure) -> String {
    let cause = match failure.cause {
        Cause::Auth => "auth".into(),
        Cause::RateLimit(None) => "rate-limit".into(),
        Cause::RateLimit(Some(seconds)) => format!("rate-limit, {seconds} s"),
        Cause::Transient => "transient".into(),
        Cause::Other => "other".into(),
    };
    format!("({cause}) {:?}", failure.message)
}
