//! Installing, pinning, signing and publishing lexicons, and the cache of compiled code.

mod cache;
mod conditions;
mod confinement;
mod consent;
pub mod fixture;
mod lock;
mod names;
mod protocol;
mod refusals;
mod registry;
mod schemas;
pub mod servers;
mod signing;
mod tokens;
mod web;
