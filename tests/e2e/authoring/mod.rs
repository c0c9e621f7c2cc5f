//! Writing a lexicon: `lexicon new`, `build`, `test` and `docs`, and the SDKs.

mod functions;
mod gitea;
mod kit;
mod kit_built_in;
mod languages;
mod openapi;
mod reference;
mod rest;
mod scaffold;
mod second_format;
pub mod tools;
mod vault;
