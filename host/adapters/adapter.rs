//! A loaded adapter, and the instance of it that serves one attempt.

use std::fmt;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use wasmtime::component::ResourceAny;

use super::bindings::{output, planner};
use super::compile::{Compiled, compile, mismatch};
use super::sandbox::{Cell, Sandbox};
use super::{Event, Failure, Manifest, ProcessSpec, Request, Stream, vet};

pub struct Adapter {
    pub manifest: Manifest,
    /// "built in", or the file's path.
    pub origin: String,
    template: Template,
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

/// What instances are made from.
struct Template {
    sandbox: Arc<Sandbox>,
    compiled: Compiled,
    label: Arc<str>,
}

impl Template {
    fn instantiate(&self) -> Result<(Cell, planner::Guest, Option<output::Guest>)> {
        let Compiled { component, planner, output } = &self.compiled;
        let mut cell = Cell::new(&self.sandbox, &self.label);
        let interfaces = cell.call("while starting", |store| {
            let instance = component.instantiate(&mut *store)?;
            let output = output.as_ref().map(|output| output.load(&mut *store, &instance)).transpose();
            Ok(planner.load(store, &instance).and_then(|planner| Ok((planner, output?))))
        })?;
        let (planner, output) = interfaces.map_err(|error| mismatch(&self.label, &error))?;
        Ok((cell, planner, output))
    }

    fn blame(&self, fault: &str) -> anyhow::Error {
        anyhow!("the adapter {} {fault}", self.label)
    }
}

impl Adapter {
    /// `label` is what errors call it.
    pub(super) fn new(sandbox: Arc<Sandbox>, label: &str, origin: String, bytes: &[u8]) -> Result<Self> {
        let template = Template { compiled: compile(&sandbox, label, bytes)?, sandbox, label: label.into() };
        let (mut cell, planner, _) = template.instantiate()?;
        let mut manifest = cell.call("while describing itself", |store| planner.call_describe(store))?;
        vet::manifest(&manifest).map_err(|fault| template.blame(&fault))?;
        manifest.title = vet::excerpt(&manifest.title);
        Ok(Self { manifest, origin, template })
    }

    pub fn reads_output(&self) -> bool {
        self.template.compiled.output.is_some()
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
        let (mut cell, planner, output) = self.template.instantiate()?;
        let plan = cell.call("while planning", |store| planner.call_plan(store, request));
        trace(&cell.take_stderr());
        let spec = plan?.map_err(|refusal| Refusal(vet::excerpt(&refusal)))?;
        vet::spec(&spec, &self.manifest, request).map_err(|fault| self.template.blame(&fault))?;
        let Some(output) = output else { return Ok((spec, None)) };
        let reader = cell.call("while making its reader", |store| output.reader().call_constructor(store, request))?;
        Ok((spec, Some(Reader { cell, output, handle: reader })))
    }
}

/// Follows one process's output. An `Err` is the adapter's own fault, and every later call repeats it.
pub struct Reader {
    cell: Cell,
    output: output::Guest,
    handle: ResourceAny,
}

impl Reader {
    pub fn line(&mut self, stream: Stream, text: &str) -> Result<Vec<Event>> {
        let reader = self.output.reader();
        let mut events =
            self.cell.call("while reading output", |store| reader.call_line(store, self.handle, stream, text))?;
        events.iter_mut().for_each(vet::event);
        Ok(events)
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
        answer
    }
}
