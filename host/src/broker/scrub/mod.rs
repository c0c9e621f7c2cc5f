//! Keeps credentials out of replies without changing what the replies say.
//!
//! A [`Scrubber`] divides a reply into keys, values and lines. Its [`Filter`] puts a placeholder where that
//! is harmless, and otherwise withholds the reply and fails the resource. The [`Exposure`] of the lexicon's
//! call remembers what was replaced, so that no placeholder comes back as if it were a value.

mod credential;
mod exposure;
mod filter;
mod fragments;
mod known;
mod scrubber;

pub use credential::BoundCredential;
pub use exposure::Exposure;
pub use filter::Filter;
pub use known::KnownCredentials;
pub use scrubber::Scrubber;
