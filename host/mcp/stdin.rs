//! Stdin, with word of its end.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf, Stdin};
use tokio::sync::oneshot;

pub struct Watched {
    stdin: Stdin,
    /// Dropped at the end.
    open: Option<oneshot::Sender<()>>,
}

pub fn watched() -> (Watched, oneshot::Receiver<()>) {
    let (open, ended) = oneshot::channel();
    (Watched { stdin: tokio::io::stdin(), open: Some(open) }, ended)
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.open.is_none() || buffer.remaining() == 0 {
            return Poll::Ready(Ok(()));
        }
        let before = buffer.filled().len();
        if ready!(Pin::new(&mut self.stdin).poll_read(context, buffer)).is_err() || buffer.filled().len() == before {
            self.open = None;
            // rmcp would drop a last message that has no newline.
            buffer.put_slice(b"\n");
        }
        Poll::Ready(Ok(()))
    }
}
