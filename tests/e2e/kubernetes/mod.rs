//! The Kubernetes lexicon against a real API server. Results are checked with kubectl.

mod changes;
mod cluster;
mod connecting;
mod manifests;
mod ownership;
mod release;
mod secrets;
mod sharing;
mod waiting;
