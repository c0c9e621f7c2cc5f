//! Requests to the endpoints that a grant names.

mod check;
mod network;
mod pace;
mod send;
mod target;

pub use check::{Verdict, check, show, steers, summary};
pub use network::{Network, is_private_literal};
pub use send::send;
pub use target::{Target, parse_base};
