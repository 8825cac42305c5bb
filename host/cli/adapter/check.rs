//! `adapter check`: asks an adapter what the host would ask, and shows the answers.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::replay::{Transcript, TranscriptOptions};
use crate::adapters::{Access, Adapter, ProcessSpec, Reader, Refusal, Registry, Request, Source};
use crate::template::quote;

#[derive(clap::Args)]
pub struct Options {
    /// A .wasm file, or the name of a built-in or dropped adapter
    file: PathBuf,
    /// The sample request's prompt
    #[arg(long, default_value = "Say hello.")]
    prompt: String,
    /// The sample request's model
    #[arg(long)]
    model: Option<String>,
    /// An entry of the agent's `settings` table; repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    setting: Vec<(String, String)>,
    /// The sample request's scratch folder, from which a replay reads back files
    #[arg(long, value_name = "FOLDER", default_value = "/SCRATCH")]
    scratch: String,
    #[command(flatten)]
    transcript: TranscriptOptions,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

/// What the check has found, to be listed at its end.
#[derive(Default)]
pub struct Findings {
    /// These would fail an item.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn run(options: &Options, registry: &Registry, out: &mut dyn Write) -> Result<ExitCode> {
    let transcript = Transcript::open(&options.transcript)?;
    let source = match options.file.to_str() {
        Some(name) if !options.file.is_file() && (name == "command" || registry.names().iter().any(|n| n == name)) => {
            Source::Name(name.into())
        }
        _ => Source::File(options.file.clone()),
    };
    let mut findings = Findings::default();
    match registry.load(&source) {
        Ok(adapter) => {
            let adapter = adapter.given(|key| options.setting.iter().any(|(given, _)| given == key));
            show_manifest(&adapter, out)?;
            let reader = show_plans(&adapter, &sample(&adapter, options), &mut findings, out)?;
            match (transcript, reader) {
                (Some(transcript), Some(reader)) => transcript.replay(reader, &adapter.manifest, &mut findings, out)?,
                (Some(_), None) if !adapter.reads_output() => {
                    let fix = match &adapter.declared.reader_settings[..] {
                        [] => "export the `output` interface".into(),
                        keys => format!("give --setting with {}", printable(keys, " or ")),
                    };
                    findings.problems.push(format!("there is no reader to replay to; {fix}"));
                }
                _ => {}
            }
            writeln!(out)?;
        }
        Err(error) => findings.problems.push(format!("{error:#}")),
    }
    findings.problems.dedup();
    for (kind, found) in [("Warning", &findings.warnings), ("Problem", &findings.problems)] {
        found.iter().try_for_each(|finding| writeln!(out, "{kind}: {finding}"))?;
    }
    if !findings.problems.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    writeln!(out, "The host accepts this adapter.")?;
    Ok(ExitCode::SUCCESS)
}

fn sample(adapter: &Adapter, options: &Options) -> Request {
    Request {
        program: adapter.manifest.program.clone().unwrap_or_else(|| "PROGRAM".into()),
        prompt: options.prompt.clone(),
        model: options.model.clone(),
        args: Vec::new(),
        access: Access::Full,
        output_schema: None,
        conversation: None,
        budget_usd: None,
        scratch_dir: options.scratch.clone(),
        settings: options.setting.clone(),
    }
}

fn show_manifest(adapter: &Adapter, out: &mut dyn Write) -> Result<()> {
    let manifest = &adapter.manifest;
    let program =
        manifest.program.as_ref().map_or("none; par5.toml must name one".into(), |name| quote(name.as_bytes()));
    let reports = [(manifest.reports_tokens, "tokens"), (manifest.reports_cost, "cost")];
    let reports: Vec<&str> = reports.into_iter().filter_map(|(does, what)| does.then_some(what)).collect();
    let or_nothing = |list: String| if list.is_empty() { "nothing".into() } else { list };
    writeln!(out, "{} ({})", manifest.title, adapter.origin)?;
    writeln!(out, "  program    {program}")?;
    writeln!(out, "  may set    {}", or_nothing(manifest.sets_env.join(", ")))?;
    writeln!(out, "  start gap  {} ms", manifest.start_gap_ms)?;
    let declared = &adapter.declared;
    let reader = match &declared.reader_settings[..] {
        _ if adapter.reads_output() => "yes".into(),
        [] => "no; stdout is the answer".into(),
        keys => format!("only with the setting {}", printable(keys, " or ")),
    };
    writeln!(out, "  reader     {reader}")?;
    writeln!(out, "  reports    {}", or_nothing(reports.join(", ")))?;
    let reads =
        [&declared.reads_env[..], &declared.reads_project, &declared.reads_config, &declared.reads_home].concat();
    writeln!(out, "  reads      {}", or_nothing(printable(&reads, ", ")))?;
    if let Some(oldest) = declared.oldest_version {
        writeln!(out, "  needs      version {oldest} or newer")?;
    }
    Ok(())
}

fn printable(words: &[String], between: &str) -> String {
    words.join(between).replace(char::is_control, " ")
}

/// Plans at every access level, and returns the reader of the first that is accepted.
fn show_plans(
    adapter: &Adapter,
    sample: &Request,
    findings: &mut Findings,
    out: &mut dyn Write,
) -> Result<Option<Reader>> {
    let mut first: Option<(&str, Request, ProcessSpec, Option<Reader>)> = None;
    let mut last = None;
    let levels =
        [("full", Access::Full), ("edit", Access::Edit), ("read_only", Access::ReadOnly), ("none", Access::ReadOnly)];
    for (name, access) in levels {
        writeln!(out, "\nWith access {name}:")?;
        let mut request = Request { access, ..sample.clone() };
        if name == "none" {
            if !adapter.declared.has_access_none {
                writeln!(out, "  refused: it does not declare access-none")?;
                continue;
            }
            request.settings.push(("par5.no_tools".into(), "true".into()));
        }
        let mut stderr = String::new();
        let plan = adapter.start_traced(&request, &mut |text| stderr.push_str(text));
        show_stderr(&stderr, out)?;
        let before = std::mem::replace(&mut last, plan.as_ref().ok().map(|(spec, _)| spec.clone()));
        if name == "none" && last.is_some() && last == before {
            findings.warnings.push("it declares access-none, but plans the same process as for read_only".into());
        }
        match (plan, &first) {
            (Ok((spec, _)), Some((earlier, _, same, _))) if spec == *same => writeln!(out, "  the same as {earlier}")?,
            (Ok((spec, reader)), _) => {
                show_spec(&spec, out)?;
                first.get_or_insert((name, request, spec, reader));
            }
            (Err(refusal), _) if refusal.is::<Refusal>() => writeln!(out, "  refused: {refusal}")?,
            (Err(fault), _) => {
                writeln!(out, "  failed")?;
                findings.problems.push(format!("{fault:#}"));
            }
        }
    }
    let Some((_, request, _, reader)) = first else {
        if findings.problems.is_empty() {
            findings.problems.push("it refuses the sample at every access level; try --model or --setting".into());
        }
        return Ok(None);
    };
    look_for_omissions(adapter, &request, findings);
    Ok(reader)
}

/// A part of the request that an adapter drops costs its user a whole run of wrong answers.
fn look_for_omissions(adapter: &Adapter, accepted: &Request, findings: &mut Findings) {
    const MARK: &str = "par5sample";
    let base = || accepted.clone();
    let mut probes = vec![
        ("prompt", Request { prompt: MARK.into(), ..base() }),
        ("model", Request { model: Some(MARK.into()), ..base() }),
        ("args", Request { args: vec![format!("--{MARK}")], ..base() }),
    ];
    if adapter.reads_output() {
        let schema = serde_json::json!({ "type": "object", "properties": { MARK: { "type": "string" } } });
        probes.push(("output-schema", Request { output_schema: Some(schema.to_string()), ..base() }));
    } else if adapter.manifest.reports_tokens || adapter.manifest.reports_cost {
        findings.warnings.push("the manifest promises tokens or cost, but only a reader can report them".into());
    }
    for (field, request) in probes {
        match adapter.start(&request) {
            Ok((spec, _)) if format!("{spec:?}").contains(MARK) => {}
            Ok(_) => {
                findings.warnings.push(format!("the request's {field} does not reach the process; pass it or refuse"));
            }
            Err(refusal) if refusal.is::<Refusal>() => {}
            Err(fault) => findings.problems.push(format!("{fault:#} (given the request's {field})")),
        }
    }
}

fn show_spec(spec: &ProcessSpec, out: &mut dyn Write) -> Result<()> {
    let words: Vec<String> =
        std::iter::once(&spec.program).chain(&spec.args).map(|word| quote(word.as_bytes())).collect();
    writeln!(out, "  run    {}", words.join(" "))?;
    for (name, value) in &spec.env {
        match value {
            Some(value) => writeln!(out, "  set    {name}={}", quote(value.as_bytes()))?,
            None => writeln!(out, "  unset  {name}")?,
        }
    }
    if let Some(stdin) = &spec.stdin {
        writeln!(out, "  stdin  {stdin:?}")?;
    }
    for (name, text) in &spec.files {
        writeln!(out, "  file   {}: {text:?}", quote(name.as_bytes()))?;
    }
    Ok(())
}

pub fn show_stderr(text: &str, out: &mut dyn Write) -> Result<()> {
    for line in text.lines().filter(|line| !line.is_empty()) {
        writeln!(out, "  stderr {}", line.replace(char::is_control, " "))?;
    }
    Ok(())
}
