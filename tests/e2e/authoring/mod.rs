//! Writing a lexicon: `lexicon new`, `build`, `test` and `docs`, and the three SDKs.

mod kit;
mod languages;
mod reference;
mod scaffold;
pub mod tools;
