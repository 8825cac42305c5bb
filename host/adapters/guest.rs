//! All that one instance can reach: clocks, random bytes, a stderr that we keep, and a ration of memory.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use wasmtime::ResourceLimiter;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, OutputStream, Pollable, StreamError, StreamResult};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

const MEMORY_MIB: usize = 256;
const STDERR_KEPT: usize = 16 << 10;

/// A rule of the sandbox that the guest broke.
#[derive(Debug)]
pub struct Breach {
    /// Worded to follow "the adapter".
    pub deed: &'static str,
    pub rule: String,
}

impl Breach {
    pub fn trap(deed: &'static str, rule: impl Into<String>) -> wasmtime::Error {
        wasmtime::Error::new(Self { deed, rule: rule.into() })
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.deed)
    }
}

impl std::error::Error for Breach {}

pub struct Guest {
    wasi: WasiCtx,
    resources: ResourceTable,
    stderr: Stderr,
    born: Instant,
    /// Over all its memories and tables, since a component may have several of each.
    bytes: usize,
}

impl Guest {
    pub fn new() -> Self {
        let stderr = Stderr::default();
        let wasi = WasiCtx::builder()
            .stdout(Printer::Stdout)
            .stderr(Printer::Stderr(stderr.clone()))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            // The clock cannot interrupt a call into the host, so each must be short.
            .max_random_size(1 << 20)
            .build();
        Self { wasi, resources: ResourceTable::new(), stderr, born: Instant::now(), bytes: 0 }
    }

    pub fn link(linker: &mut Linker<Self>) -> wasmtime::Result<()> {
        wasmtime_wasi::p2::add_to_linker_sync(linker)?;
        linker.allow_shadowing(true);
        monotonic_clock::add_to_linker::<Self, HasSelf<Self>>(linker, |guest| guest)
    }

    /// The end of what it wrote to stderr since this was last asked.
    pub fn take_stderr(&self) -> String {
        let kept = std::mem::take(&mut *self.stderr.lock().unwrap_or_else(PoisonError::into_inner));
        String::from_utf8_lossy(&Vec::from(kept)).into_owned()
    }

    /// Traps rather than refuses: a guest's allocator would turn a refusal into a crash that hides the cause.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MEMORY_MIB << 20 {
            return Err(Breach::trap("ran out of memory", format!("the limit is {MEMORY_MIB} MiB")));
        }
        Ok(true)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    /// Each reserves address space, however little it holds.
    fn memories(&self) -> usize {
        16
    }
}

/// With no files, sockets or stdin, a timer is the only thing that a guest could block on, and a blocked guest
/// cannot be interrupted. So it gets none.
impl monotonic_clock::Host for Guest {
    fn now(&mut self) -> wasmtime::Result<u64> {
        Ok(self.born.elapsed().as_nanos() as u64)
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, _: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.subscribe_duration(0)
    }

    fn subscribe_duration(&mut self, _: u64) -> wasmtime::Result<Resource<DynPollable>> {
        Err(Breach::trap("tried to sleep", "an adapter may not wait"))
    }
}

type Stderr = Arc<Mutex<VecDeque<u8>>>;

#[derive(Clone)]
enum Printer {
    /// An error and not a sink: an author who prints there expects the text to arrive somewhere.
    Stdout,
    Stderr(Stderr),
}

impl IsTerminal for Printer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printer {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 uses this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Printer {
    async fn ready(&mut self) {}
}

impl OutputStream for Printer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        match self {
            Self::Stdout if bytes.is_empty() => {}
            Self::Stdout => {
                return Err(StreamError::Trap(Breach::trap(
                    "printed to stdout",
                    "an adapter may print only to stderr",
                )));
            }
            Self::Stderr(kept) => {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&bytes[bytes.len().saturating_sub(STDERR_KEPT)..]);
                let excess = kept.len().saturating_sub(STDERR_KEPT);
                kept.drain(..excess);
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(STDERR_KEPT)
    }
}
