//! The Rust side of `wit/lexicon.wit`.

use crate::broker::Child;

wasmtime::component::bindgen!({
    path: "wit",
    world: "lexicon",
    imports: { default: async | trappable },
    exports: { default: async },
    with: {
        "lectern:lexicon/broker.subject": SubjectHandle,
        "lectern:lexicon/broker.child": ChildHandle,
    },
});

pub use self::exports::lectern::lexicon::reconciler;
pub use self::lectern::lexicon::{broker, types};

/// The handle's number is the subject's position in the call.
pub struct SubjectHandle;

pub struct ChildHandle {
    /// The position of the subject that started it.
    pub position: usize,
    pub child: Child,
}
