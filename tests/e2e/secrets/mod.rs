//! What the host hides, seals and refuses to leave unseen, whatever the lexicon does.

mod former;
mod keys;
mod review;
mod sealed;
mod site;
