//! The stdio MCP server: it parses a call, asks the engine, and renders the answer.

mod call;
mod clients;
mod list_tools;
mod run_tools;
mod server;
mod slips;
mod stdin;
mod tool;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::lists::MAX_LIST_BYTES;
use crate::process::SHORT_GRACE;
use crate::run::Engine;
use crate::system::start_thread;

/// A list at its limit, with room for JSON's quotes and escapes.
const LONGEST_MESSAGE: usize = MAX_LIST_BYTES + (64 << 20);
/// After the end of stdin, how long the calls that came before it have to be answered.
const LAST_REPLIES: Duration = Duration::from_secs(1);

/// Serves until stdin ends or a signal arrives, then ends every run and exits.
pub fn serve(engine: &Arc<Engine>) -> Result<std::convert::Infallible> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let signalled = engine.clone();
    start_thread("signals", move || {
        signals.forever().next();
        leave(&signalled)
    })?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let (stdin, ended) = stdin::watched();
    let transport = AsyncRwTransport::new_server(stdin, tokio::io::stdout()).with_max_line_length(LONGEST_MESSAGE);
    runtime.block_on(async {
        let serving = async {
            match server::Server::new(engine.clone()).serve(transport).await {
                Ok(service) => drop(service.waiting().await),
                Err(ServerInitializeError::ConnectionClosed(_)) => {}
                Err(error) => tracing::error!("the client did not open the connection as MCP does: {error}"),
            }
        };
        // rmcp alone would let calls go on for five seconds more.
        let closing = async {
            let _ = ended.await;
            engine.interrupt(SHORT_GRACE);
            tokio::time::sleep(LAST_REPLIES).await;
        };
        tokio::select! { () = serving => {}, () = closing => {} }
    });
    leave(engine)
}

/// Exits without unwinding, since a pending read of stdin would block the runtime's shutdown.
fn leave(engine: &Engine) -> ! {
    engine.shut_down(SHORT_GRACE);
    std::process::exit(0)
}
