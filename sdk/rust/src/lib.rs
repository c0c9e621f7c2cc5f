//! Write a Lectern lexicon in Rust.
//!
//! Implement [`Kind`] for each kind of resource, list the kinds in a [`Lexicon`], and
//! [`export!`] it. A kind's functions handle one resource and are `async`: the SDK runs a whole
//! batch together and sends the calls that they are waiting on to the host in one go.

mod batch;
mod call;
mod change;
mod guest;
mod lexicon;
pub mod manifest;
pub mod objects;
mod problem;
mod rest;
mod subject;
mod value;

pub use batch::Gather;
pub use call::{Command, Effect, FilePart, Reply, Request};
pub use change::{Change, Entry, Outcome, Plan};
pub use futures::future::{join, join_all, try_join_all};
#[doc(hidden)]
pub use guest::{Adapter, Definition};
pub use lexicon::{Inspection, Kind, Lexicon, Owned};
pub use problem::{Problem, Result};
pub use rest::{Paging, Polling, Rest, RestKind};
pub use serde_json::{Value as Json, json};
pub use subject::{Child, Context, Import, ImportSource, Machine, Operation, Options, Subject};
pub use value::{Input, Value, is_unknown, sensitive, unknown};
pub use wit::lectern::lexicon::broker::{File, FileKind, Intent, log};
pub use wit::lectern::lexicon::types::{Action, ProblemKind};

/// The generated bindings, for a lexicon that needs the interface itself.
#[allow(clippy::too_many_arguments)]
pub mod wit {
    wit_bindgen::generate!({
        path: "wit",
        world: "lexicon",
        pub_export_macro: true,
        export_macro_name: "export_bindings",
        default_bindings_module: "::lectern_sdk::wit",
        additional_derives: [PartialEq],
    });
}

/// Makes this crate a lexicon, given a `fn() -> Lexicon`.
#[macro_export]
macro_rules! export {
    ($define:path) => {
        const _: () = {
            #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]
            struct Defined;
            impl $crate::Definition for Defined {
                fn lexicon() -> $crate::Lexicon {
                    $define()
                }
            }
            // Natively there is nothing to export, but unit tests still build.
            const _: fn() -> $crate::Lexicon = <Defined as $crate::Definition>::lexicon;
            #[cfg(target_arch = "wasm32")]
            type Exported = $crate::Adapter<Defined>;
            #[cfg(target_arch = "wasm32")]
            $crate::wit::export_bindings!(Exported);
        };
    };
}
