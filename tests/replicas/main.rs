//! Hosts that share one storage: the gateway example as real processes, and what a turn costs.
//!
//! The tests in `postgres` need the server that `tests/postgres.sh` starts.

#[path = "../../examples/gateway.rs"]
mod gateway;

mod calls;
#[cfg(all(unix, feature = "postgres"))]
mod echo;
mod files;
#[cfg(all(unix, feature = "postgres"))]
mod postgres;
mod process;
mod product;
