//! The lexicon for Render.
//!
//! A kind is a table of [`field`]s and a [`resource::Resource`] with whatever it does differently.
//! [`plan`] and [`apply`] are the same for all of them.

mod access;
mod api;
mod apply;
mod blueprint;
mod compare;
mod declared;
mod discover;
mod draft;
mod field;
mod form;
mod kinds;
mod ownership;
mod plan;
mod record;
mod resource;
mod variables;
mod waiting;

use lectern_sdk::Lexicon;

fn lexicon() -> Lexicon {
    let about = "Services, datastores and their surroundings on Render";
    kinds::add_all(Lexicon::new("render", env!("CARGO_PKG_VERSION"), about))
        .config::<api::Config>()
        .access(access::access)
        .discover(discover::discover)
        .convert("a Blueprint (render.yaml)", blueprint::convert)
}

lectern_sdk::export!(lexicon);
