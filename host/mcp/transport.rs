//! Messages on stdin and stdout. rmcp's own transport leaves a request that it cannot parse unanswered, holds one of any
//! number of values in memory, and loses data on a pipe that does not block.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
    ServerResult,
};
use rmcp::transport::Transport;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

use super::clients::is_timeout;
use super::envelope::Envelope;
use crate::lists::MAX_ITEMS;
use crate::system::{lock, start_thread, stdin, stdout};

const MOST_BYTES: usize = 128 << 20;
/// The longest list, and the rest of its call.
const MOST_VALUES: usize = MAX_ITEMS + MAX_ITEMS / 10;
/// A call looks its id up at once, and some clients also cancel calls that have been answered.
const REMEMBERED_TIMEOUTS: usize = 1024;

/// The latest requests that the client cancelled because its own time for them ran out.
pub type TimedOut = Arc<Mutex<VecDeque<RequestId>>>;

/// A line, and who waits until it is written.
type Outgoing = (String, oneshot::Sender<io::Result<()>>);

pub struct Stdio {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: std::sync::mpsc::Sender<Outgoing>,
}

/// With word of the end of stdin.
pub fn open(timed_out: TimedOut) -> Result<(Stdio, oneshot::Receiver<()>)> {
    let (outgoing, lines) = std::sync::mpsc::channel::<Outgoing>();
    start_thread("stdout", move || {
        for (line, written) in lines {
            let _ = written.send(stdout().write_all((line + "\n").as_bytes()).and_then(|()| stdout().flush()));
        }
    })?;
    let ((messages, incoming), (end, ended)) = (mpsc::channel(1), oneshot::channel());
    let refusals = outgoing.clone();
    start_thread("stdin", move || {
        let (mut input, mut last_refusal) = (BufReader::with_capacity(1 << 16, stdin()), None);
        while let Some((line, envelope)) = next_line(&mut input) {
            match receive(&line, envelope) {
                Ok(message) => {
                    note_timeout(&message, &timed_out);
                    let _ = messages.blocking_send(message);
                }
                Err(Some(refusal)) => last_refusal = Some(queue(&refusals, refusal)),
                Err(None) => {}
            }
        }
        let _ = end.send(());
        // The server exits once `messages` is dropped.
        let _ = last_refusal.map(oneshot::Receiver::blocking_recv);
    })?;
    Ok((Stdio { incoming, outgoing }, ended))
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let written = encode(&message).map(|line| queue(&self.outgoing, line));
        async { written?.await.map_err(io::Error::other)? }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn queue(outgoing: &std::sync::mpsc::Sender<Outgoing>, line: String) -> oneshot::Receiver<io::Result<()>> {
    let (written, word) = oneshot::channel();
    let _ = outgoing.send((line, written));
    word
}

/// A result's text stands in for an empty `structuredContent`, since rmcp's `Value` would round long numbers.
fn encode(message: &ServerJsonRpcMessage) -> io::Result<String> {
    let line = serde_json::to_string(message)?;
    if let JsonRpcMessage::Response(response) = message
        && let ServerResult::CallToolResult(result) = &response.result
        && result.structured_content.is_some()
        && let Some(json) = result.content.first().and_then(|content| content.as_text())
    {
        return Ok(line.replacen(r#""structuredContent":{}"#, &format!(r#""structuredContent":{}"#, json.text), 1));
    }
    Ok(line)
}

/// Of a line that is past a limit, only the envelope is kept.
fn next_line(input: &mut impl BufRead) -> Option<(Vec<u8>, Envelope)> {
    let (mut line, mut envelope) = (Vec::new(), Envelope::default());
    loop {
        let bytes = match input.fill_buf() {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Ok([]) | Err(_) => return (envelope.bytes > 0).then_some((line, envelope)),
            Ok(bytes) => bytes,
        };
        let end = memchr::memchr(b'\n', bytes);
        let part = &bytes[..end.unwrap_or(bytes.len())];
        envelope.read(part);
        if envelope.bytes <= MOST_BYTES && envelope.values <= MOST_VALUES {
            line.extend_from_slice(part);
        } else {
            line = Vec::new();
        }
        let length = part.len() + usize::from(end.is_some());
        input.consume(length);
        if end.is_some() {
            return Some((line, envelope));
        }
    }
}

/// The message, or else the line that refuses it, if anyone waits for one.
fn receive(line: &[u8], envelope: Envelope) -> Result<ClientJsonRpcMessage, Option<String>> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    if let Ok(batch) = serde_json::from_slice::<Vec<&RawValue>>(line) {
        let refusals = batch.into_iter().filter_map(|message| {
            let mut envelope = Envelope::default();
            envelope.read(message.get().as_bytes());
            Some(refusal(&envelope.request_id()?, "MCP has no batches. Send each request on a line of its own."))
        });
        let refusals = refusals.collect::<Vec<_>>().join(",");
        return Err((!refusals.is_empty()).then(|| format!("[{refusals}]")));
    }
    match (parse(line, &envelope), envelope.request_id()) {
        (Ok(message @ JsonRpcMessage::Request(_)), _) | (Ok(message), None) => Ok(message),
        (Ok(_), Some(id)) => {
            Err(Some(refusal(&id, "a request needs a method, and a string or whole number as its id.")))
        }
        (Err(why), id) => Err(id.map(|id| refusal(&id, &why.to_string()))),
    }
}

fn parse(line: &[u8], envelope: &Envelope) -> Result<ClientJsonRpcMessage> {
    ensure!(
        envelope.bytes <= MOST_BYTES,
        "a request holds at most 128 MiB. Save the items to a file, and use create_list_from_file."
    );
    ensure!(
        envelope.values <= MOST_VALUES,
        "a request holds at most 1,100,000 values, and a list 1,000,000 items. Split it into several lists."
    );
    let mut json: Value = serde_json::from_slice(line).map_err(|error| {
        anyhow!(
            "the request cannot be read: {error}. It must be JSON with whole characters (no half of a \\ud83d\\ude00 \
             pair), numbers under 1e308 and under 128 levels."
        )
    })?;
    // rmcp would copy the arguments for each kind of request that it tries.
    let is_call = json["method"] == "tools/call";
    let arguments = json.pointer_mut("/params/arguments").and_then(Value::as_object_mut);
    let arguments = arguments.filter(|_| is_call).map(std::mem::take);
    let mut message =
        serde_json::from_value(json).map_err(|_| anyhow!("this is not a JSON-RPC 2.0 request of MCP."))?;
    if let JsonRpcMessage::Request(request) = &mut message
        && let ClientRequest::CallToolRequest(call) = &mut request.request
    {
        call.params.arguments = arguments;
    }
    Ok(message)
}

fn refusal(id: &RawValue, why: &str) -> String {
    let error = serde_json::json!({ "code": -32600, "message": format!("Error: {why}") });
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

/// rmcp tells a call that it is cancelled, and not why.
fn note_timeout(message: &ClientJsonRpcMessage, timed_out: &TimedOut) {
    if let JsonRpcMessage::Notification(notification) = message
        && let ClientNotification::CancelledNotification(cancelled) = &notification.notification
        && cancelled.params.reason.as_deref().is_some_and(is_timeout)
    {
        let mut ids = lock(timed_out);
        ids.truncate(REMEMBERED_TIMEOUTS);
        cancelled.params.request_id.iter().for_each(|id| ids.push_front(id.clone()));
    }
}
