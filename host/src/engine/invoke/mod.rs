//! Asks lexicons about resources, in batches and under deadlines.

pub(super) mod calls;
pub(super) mod deadline;
pub(super) mod former_secrets;
pub(super) mod observed;
pub(super) mod originals;
pub(super) mod question;
pub(super) mod real_paths;
pub(super) mod resource;
pub(super) mod sealing;
pub(super) mod value_difference;
