//! The HTTP capability: requests to the endpoints that a grant names.

mod access;
mod auth;
mod body;
mod check;
mod connection;
mod endpoint;
mod fault;
mod graphql;
mod kubeconfig;
mod network;
mod only_declared;
mod pace;
mod pem;
mod readings;
mod send;
mod user_files;

pub use access::{HttpAccess, refuse_url};
pub use body::is_approved_read;
pub use check::{RuleMatch, check, show, steers, summary};
pub use endpoint::parse_base;
pub(crate) use fault::{ReadFault, ReadFaults};
pub use network::{Network, is_private, is_private_literal};
pub use only_declared::Condition;
pub(super) use send::send;
