//! The stdio MCP server: it parses a call, asks the engine, and renders the answer.

mod call;
mod clients;
mod envelope;
mod list_tools;
mod prompts;
mod query_tool;
mod run_tools;
mod server;
mod tool;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

use crate::process::SHORT_GRACE;
use crate::run::Engine;
use crate::system::on_signals;

/// After the end of stdin, how long the calls that came before it have to be answered.
const LAST_REPLIES: Duration = Duration::from_secs(1);

/// Serves until stdin ends or a signal arrives, then ends every run that is not detached, and exits.
pub fn serve(engine: &Arc<Engine>) -> Result<std::convert::Infallible> {
    let signalled = engine.clone();
    on_signals(false, move |_| leave(&signalled))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let timed_out = transport::TimedOut::default();
    let (transport, ended) = transport::open(timed_out.clone())?;
    runtime.block_on(async {
        let serving = async {
            match server::Server::new(engine.clone(), timed_out).serve(transport).await {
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

/// Exits without unwinding, since calls may still be at work.
fn leave(engine: &Engine) -> ! {
    engine.shut_down(SHORT_GRACE);
    std::process::exit(0)
}
