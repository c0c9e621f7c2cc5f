//! What a lexicon cannot do. Most tests have the rogue lexicon try it through the binary; those that
//! need a manifest of their own or many cases call the broker directly.

mod agent;
mod ambient;
mod built_in_grants;
mod commands;
mod conditions;
#[cfg(target_os = "linux")]
mod confined_in_turn;
#[cfg(target_os = "linux")]
mod confined_processes;
mod confinement;
mod credentials;
mod desk;
mod effects;
mod files;
mod gaps;
mod http;
mod limits;
pub mod mock;
mod properties;
pub mod rogue;
mod scrubbing;
pub mod sshd;
mod stopping;
mod transports;
