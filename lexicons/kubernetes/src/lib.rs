//! The lexicon for Kubernetes.
//!
//! Both [`kinds`] come down to a list of [`declared`] objects, and share [`plan`] and [`apply`]. The host remembers
//! which resource made each object, and [`ownership`] labels say so in the cluster.

mod access;
mod api;
mod apply;
mod declared;
mod difference;
mod discover;
mod fields;
mod files;
mod id;
mod kinds;
mod live;
mod ownership;
mod plan;
mod readiness;
mod record;
mod secret;
mod sharing;
mod types;
mod waiting;
mod yaml;

use lectern_sdk::Lexicon;

fn lexicon() -> Lexicon {
    Lexicon::new("kubernetes", env!("CARGO_PKG_VERSION"), "Objects in a Kubernetes cluster, by server-side apply")
        .kind::<kinds::Object>()
        .kind::<kinds::Manifests>()
        .config::<kinds::Config>()
        .access(access::access)
        .discover(discover::discover)
}

lectern_sdk::export!(lexicon);
