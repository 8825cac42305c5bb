//! A loaded adapter, and the instance of it that serves one attempt.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use wasmtime::component::ResourceAny;

use super::bindings::{declarations, output, planner};
use super::compile::{Compiled, compile, mismatch};
use super::sandbox::{Cell, Sandbox};
use super::{Declared, Event, Failure, Manifest, ProcessSpec, Request, Stream, vet};

const MAX_READ_BACK: u64 = 4 << 20;

#[derive(Clone)]
pub struct Adapter {
    pub manifest: Manifest,
    pub declared: Declared,
    /// "built in", or the file's path.
    pub origin: String,
    template: Arc<Template>,
    secrets: Secrets,
    reads_output: bool,
}

/// The error of a sound adapter that will not serve a request, in its own words.
#[derive(Debug)]
pub struct Refusal(String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

#[derive(Clone, Default)]
struct Secrets(Arc<[String]>);

impl Secrets {
    fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "[hidden]"))
    }
}

/// What instances are made from.
struct Template {
    sandbox: Arc<Sandbox>,
    compiled: Compiled,
    label: Arc<str>,
}

struct Interfaces {
    planner: planner::Guest,
    output: Option<output::Guest>,
    declarations: Option<declarations::Guest>,
}

impl Template {
    fn instantiate(&self) -> Result<(Cell, Interfaces)> {
        let Compiled { component, planner, output, declarations } = &self.compiled;
        let mut cell = Cell::new(&self.sandbox, &self.label);
        let interfaces = cell.call("while starting", |store| {
            let instance = component.instantiate(&mut *store)?;
            let output = output.as_ref().map(|it| it.load(&mut *store, &instance)).transpose();
            let declarations = declarations.as_ref().map(|it| it.load(&mut *store, &instance)).transpose();
            let planner = planner.load(store, &instance);
            Ok(planner.and_then(|planner| Ok(Interfaces { planner, output: output?, declarations: declarations? })))
        })?;
        Ok((cell, interfaces.map_err(|error| mismatch(&self.label, &error))?))
    }

    fn blame(&self, fault: &str) -> anyhow::Error {
        anyhow!("the adapter {} {fault}", self.label)
    }
}

impl Adapter {
    /// `label` is what errors call it.
    pub(super) fn new(sandbox: Arc<Sandbox>, label: &str, origin: String, bytes: &[u8]) -> Result<Self> {
        let template = Template { compiled: compile(&sandbox, label, bytes)?, sandbox, label: label.into() };
        let (mut cell, Interfaces { planner, declarations, .. }) = template.instantiate()?;
        let mut manifest = cell.call("while describing itself", |store| planner.call_describe(store))?;
        vet::manifest(&manifest).map_err(|fault| template.blame(&fault))?;
        manifest.title = vet::excerpt(&manifest.title);
        let pairs = declarations.map(|it| cell.call("while describing itself", |store| it.call_declare(store)));
        let declared = Declared::read(pairs.transpose()?.unwrap_or_default(), &manifest);
        let declared = declared.map_err(|fault| template.blame(&fault))?;
        let reads_output = template.compiled.output.is_some();
        Ok(Self { manifest, declared, origin, template: Arc::new(template), secrets: Secrets::default(), reads_output })
    }

    /// The same adapter as it serves an agent with these settings: without its reader, if that needs one of the others.
    pub fn given(&self, has_setting: impl Fn(&str) -> bool) -> Self {
        let keys = &self.declared.reader_settings;
        let is_wanted = keys.is_empty() || keys.iter().any(|key| has_setting(key));
        Self { reads_output: self.reads_output && is_wanted, ..self.clone() }
    }

    /// The same adapter, whose refusals and failures leave out these texts. A CLI may repeat an argument in an error.
    pub fn hiding(&self, secrets: Vec<String>) -> Self {
        Self { secrets: Secrets(secrets.into()), ..self.clone() }
    }

    pub fn reads_output(&self) -> bool {
        self.reads_output
    }

    /// Plans one attempt in a fresh instance. The spec is safe to spawn as it is.
    pub fn start(&self, request: &Request) -> Result<(ProcessSpec, Option<Reader>)> {
        self.start_traced(request, &mut |_| {})
    }

    /// As `start`, and hands `trace` what the guest wrote to its stderr while it planned.
    pub fn start_traced(
        &self,
        request: &Request,
        trace: &mut dyn FnMut(&str),
    ) -> Result<(ProcessSpec, Option<Reader>)> {
        let (mut cell, Interfaces { planner, output, .. }) = self.template.instantiate()?;
        let plan = cell.call("while planning", |store| planner.call_plan(store, request));
        trace(&cell.take_stderr());
        let spec = plan?.map_err(|refusal| Refusal(vet::excerpt(&self.secrets.hide(&refusal))))?;
        vet::spec(&spec, &self.manifest, request).map_err(|fault| self.template.blame(&fault))?;
        let Some(output) = output.filter(|_| self.reads_output) else { return Ok((spec, None)) };
        let reader = cell.call("while making its reader", |store| output.reader().call_constructor(store, request))?;
        let written = spec.files.iter().map(|(name, _)| name).filter(|name| self.declared.reads_back.contains(name));
        let files = written.map(|name| (name.clone(), Path::new(&request.scratch_dir).join(name))).collect();
        Ok((spec, Some(Reader { cell, output, handle: reader, files, secrets: self.secrets.clone() })))
    }
}

/// Follows one process's output. An `Err` is the adapter's own fault, and every later call repeats it.
pub struct Reader {
    cell: Cell,
    output: output::Guest,
    handle: ResourceAny,
    /// The name and the path of each that it reads back.
    files: Vec<(String, PathBuf)>,
    secrets: Secrets,
}

impl Reader {
    pub fn line(&mut self, stream: Stream, text: &str) -> Result<Vec<Event>> {
        let reader = self.output.reader();
        let mut events =
            self.cell.call("while reading output", |store| reader.call_line(store, self.handle, stream, text))?;
        for event in &mut events {
            vet::event(event);
            if let Event::Retrying(failure) = event {
                failure.message = self.secrets.hide(&failure.message);
            }
        }
        Ok(events)
    }

    /// What it makes of the files that the process has filled. If it breaks, `finish` says so.
    pub fn read_back(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for (name, path) in std::mem::take(&mut self.files) {
            let fits = path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_READ_BACK);
            let Some(text) = fits.then(|| fs::read_to_string(path).ok()).flatten() else { continue };
            events.extend(self.line(Stream::Stdout, &format!("{name}\n{text}")).unwrap_or_default());
        }
        events.retain(|event| matches!(event, Event::Usage(_) | Event::Conversation(_)));
        events
    }

    pub fn finish(self, exit_code: Option<i32>) -> Result<Result<String, Failure>> {
        self.finish_traced(exit_code, &mut |_| {})
    }

    /// As `finish`, and hands `trace` what the reader wrote to its stderr.
    pub fn finish_traced(
        mut self,
        exit_code: Option<i32>,
        trace: &mut dyn FnMut(&str),
    ) -> Result<Result<String, Failure>> {
        let reader = self.output.reader();
        let answer = self.cell.call("while finishing", |store| reader.call_finish(store, self.handle, exit_code));
        trace(&self.cell.take_stderr());
        Ok(answer?.map_err(|failure| Failure { message: self.secrets.hide(&failure.message), ..failure }))
    }
}
