//! Cancel requests, which stop a connection's statement from a second connection.
//!
//! The driver hangs up as soon as it has sent one, and PgBouncer then drops the request. This waits
//! for the server to hang up, as libpq does. See "Canceling Requests in Progress" in Postgres's manual.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio_postgres::Client;
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::{Endpoint, Socket};

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// The message that cancels one connection's statement: a length, a code, a process id and a secret.
pub(super) struct CancelRequest([u8; 16]);

impl CancelRequest {
    /// Has the driver write the message to memory, since it gives no other access to the secret.
    pub(super) async fn of(client: &Client) -> Option<Self> {
        let recorder = Recorder::default();
        client.cancel_token().cancel_query_raw(recorder.clone(), recorder.clone()).await.ok()?;
        recorder.0.lock().last_chunk().copied().map(Self)
    }

    /// Returns the id of the server's process, or the one that a pooler made up in its place.
    pub(super) fn process_id(&self) -> i32 {
        i32::from_be_bytes([self.0[8], self.0[9], self.0[10], self.0[11]])
    }

    /// Sends the request, as protected as the connection is, and waits until it has been acted on.
    pub(super) async fn send(&self, endpoint: &Endpoint) -> io::Result<()> {
        let (address, name) = match &endpoint.socket {
            Socket::Tcp { address, name } => (address, name),
            #[cfg(unix)]
            Socket::Unix { folder, port } => {
                let path = folder.join(format!(".s.PGSQL.{port}"));
                return self.deliver(tokio::net::UnixStream::connect(path).await?).await;
            }
        };
        let mut stream = TcpStream::connect(address).await?;
        let mode = endpoint.config.get_ssl_mode();
        let mut has_tls = mode != SslMode::Disable;
        if has_tls && endpoint.config.get_ssl_negotiation() != SslNegotiation::Direct {
            stream.write_all(&SSL_REQUEST).await?;
            has_tls = stream.read_u8().await? == b'S';
        }
        if has_tls {
            let tls = <MakeRustlsConnect as MakeTlsConnect<TcpStream>>::make_tls_connect(
                &mut endpoint.tls.clone(),
                name,
            );
            self.deliver(tls.map_err(io::Error::other)?.connect(stream).await?).await
        } else if mode == SslMode::Require {
            Err(io::Error::other("the server does not support TLS"))
        } else {
            self.deliver(stream).await
        }
    }

    async fn deliver(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        stream.write_all(&self.0).await?;
        stream.flush().await?;
        // The server's only answer is to hang up, which under TLS can look like an error.
        let _ = stream.read_u8().await;
        Ok(())
    }
}

/// A stream that agrees to TLS, encrypts nothing, and keeps what is written to it.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<u8>>>);

impl AsyncRead for Recorder {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        buffer.put_slice(&b"S"[..buffer.remaining().min(1)]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Recorder {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.lock().extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for Recorder {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

impl TlsConnect<Self> for Recorder {
    type Stream = Self;
    type Error = Infallible;
    type Future = Ready<Result<Self, Infallible>>;

    fn connect(self, stream: Self) -> Self::Future {
        ready(Ok(stream))
    }
}
