//! One connection to one server.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::cancel::CancelRequest;
use super::failure::Fault;
use super::statement::{Statement, values};

/// Asks what kind of server this is, and has it end by itself a statement that no cancel request
/// reaches, as when this process is killed. The setting is made only if the process at the other end
/// is the one that logged us in: behind a pooler it would pass to other clients.
const GREETING: &str = "
    SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on',
        CASE WHEN pg_backend_pid() = $1
            AND current_setting('statement_timeout')::interval NOT BETWEEN '1 ms' AND $2::interval
        THEN set_config('statement_timeout', $2, false) END";

/// The outcome of a statement.
pub(super) type Answer = Result<Vec<Row>, tokio_postgres::Error>;
/// A statement in flight, which borrows nothing so that it can outlive its call.
pub(super) type InFlight = Pin<Box<dyn Future<Output = Answer> + Send>>;

/// A resolved address of a server.
pub(super) enum Socket {
    Tcp {
        address: SocketAddr,
        /// The name that the certificate must have.
        name: String,
    },
    #[cfg(unix)]
    Unix { folder: std::path::PathBuf, port: u16 },
}

/// All that it takes to reach one server.
pub(super) struct Endpoint {
    pub(super) socket: Socket,
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

/// An open connection. Dropping it closes the socket.
pub(super) struct Connection {
    client: Arc<Client>,
    driver: AbortHandle,
    endpoint: Endpoint,
    cancel_request: Option<CancelRequest>,
    pub(super) is_standby: bool,
    pub(super) is_read_only: bool,
}

impl Endpoint {
    /// Creates an endpoint from a config that names no host.
    pub(super) fn new(socket: Socket, mut config: Config, tls: MakeRustlsConnect) -> Self {
        match &socket {
            Socket::Tcp { address, name } => {
                config.host(name).hostaddr(address.ip()).port(address.port());
            }
            // As in libpq, `sslmode` does not apply to a Unix socket.
            #[cfg(unix)]
            Socket::Unix { folder, port } => {
                config.host_path(folder).port(*port);
                config.ssl_mode(SslMode::Disable).ssl_negotiation(SslNegotiation::Postgres);
            }
        }
        Self { socket, config, tls }
    }
}

impl Connection {
    /// Logs in, for statements that may each take up to `timeout`.
    pub(super) async fn open(
        endpoint: Endpoint,
        timeout: Duration,
        tls_advice: &str,
    ) -> Result<Self, Fault> {
        let opened = endpoint.config.connect(endpoint.tls.clone()).await;
        let (client, driver) = opened.map_err(|error| Fault::of_login(&error, tls_advice))?;
        let cancel_request = CancelRequest::of(&client).await;
        let process = cancel_request.as_ref().map(|request| i64::from(request.process_id()));
        let mut connection = Self {
            client: Arc::new(client),
            driver: tokio::spawn(driver).abort_handle(),
            endpoint,
            cancel_request,
            is_standby: false,
            is_read_only: false,
        };
        let values = values![process, format!("{} ms", timeout.as_millis())];
        let answer = Statement::Query(GREETING, values).send(&connection.client).await;
        let rows = answer.map_err(|error| Fault::of_statement(&error))?;
        let says = |index| rows.first().is_some_and(|row| row.try_get(index).unwrap_or(false));
        (connection.is_standby, connection.is_read_only) = (says(0), says(1));
        Ok(connection)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub(super) fn send(&self, statement: &Arc<Statement>) -> InFlight {
        let (client, statement) = (Arc::clone(&self.client), Arc::clone(statement));
        Box::pin(async move { statement.send(&client).await })
    }

    /// Asks the server to stop the running statement, and returns whether the request was delivered.
    pub(super) async fn cancel(&self) -> bool {
        let Some(request) = &self.cancel_request else { return false };
        request.send(&self.endpoint).await.is_ok()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Left alone, the driver would wait for the answer to a statement in flight.
        self.driver.abort();
    }
}
