//! Shared state in a real PostgreSQL server.

mod connecting;
mod moving;
mod runners;
mod server;

pub use server::Server;
