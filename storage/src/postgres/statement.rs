//! Statements, each of which is one round trip and leaves nothing behind on its connection.
//!
//! None is prepared under a name, because a pooler may give every transaction another server.

use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

/// Bound values with their types, owned so that a call can finish after its caller has gone.
pub(super) type Values = Vec<(Box<dyn ToSql + Send + Sync>, Type)>;

macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::postgres::statement::bind($value)),*] };
}
pub(super) use values;

/// What one call sends.
pub(super) enum Statement {
    Query(&'static str, Values),
    /// Commands without values or an answer. Several of them make one transaction.
    Script(String),
}

impl Statement {
    pub(super) async fn send(&self, client: &Client) -> Result<Vec<Row>, tokio_postgres::Error> {
        match self {
            Self::Query(text, values) => {
                let values = values.iter().map(|(value, kind)| (&**value as _, kind.clone()));
                client.query_typed(text, &values.collect::<Vec<_>>()).await
            }
            Self::Script(text) => client.batch_execute(text).await.map(|()| Vec::new()),
        }
    }
}

/// A value whose SQL type is known, so that the server need not be asked for it first.
pub(super) trait Typed: ToSql + Send + Sync + 'static {
    const TYPE: Type;
}

macro_rules! typed {
    ($($rust:ty => $sql:ident,)*) => {$(
        impl Typed for $rust {
            const TYPE: Type = Type::$sql;
        }
    )*};
}

typed! {
    i64 => INT8,
    f64 => FLOAT8,
    String => TEXT,
    Vec<u8> => BYTEA,
    Vec<Option<i64>> => INT8_ARRAY,
    Vec<Option<String>> => TEXT_ARRAY,
    Vec<Vec<u8>> => BYTEA_ARRAY,
}

impl<T: Typed> Typed for Option<T> {
    const TYPE: Type = T::TYPE;
}

pub(super) fn bind<T: Typed>(value: T) -> (Box<dyn ToSql + Send + Sync>, Type) {
    (Box::new(value), T::TYPE)
}
