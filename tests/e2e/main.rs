//! End-to-end tests: the real binary, real components and real servers on loopback.

mod support;

mod ansible;
mod approval;
mod authoring;
mod compat;
mod connections;
mod docs;
mod engine;
mod fleets;
mod install;
mod kubernetes;
mod machine;
mod model;
mod project;
mod recovery;
mod render;
mod review;
mod sandbox;
mod secrets;
mod snapshots;
mod state;
mod team;
mod terraform;
#[cfg(target_os = "linux")]
mod untrusted;
