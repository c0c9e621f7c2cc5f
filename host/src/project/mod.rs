//! The project file. Each folder imports only those before it:
//!
//! - `ansible` renders Jinja as Ansible does.
//! - `syntax` parses YAML and expressions, and knows where everything was written.
//! - `definitions` holds what a project defines, as data.
//! - `evaluate` computes values, instances and machines from the definitions.
//! - `load` reads the files into definitions.
//! - `check` compares them with the lexicons' manifests, and builds the graph.
//!
//! [`Draft`] (read) and [`Project`] (checked) are how the rest of the host uses them. `Instance` and `Pending`
//! are the released names of [`ResourceInstance`] and [`MaybeKnown`].

mod ansible;
mod check;
mod checked;
mod definitions;
mod draft;
mod evaluate;
mod limits;
mod load;
mod paths;
mod problems;
mod syntax;
mod untrusted;

pub use self::check::editor::editor_schema;
pub use self::checked::Project;
pub(crate) use self::definitions::declaration::ModuleIndex;
pub use self::definitions::declaration::{Declaration, DeclarationIndex};
pub(crate) use self::definitions::environment::{DEFAULT_ENVIRONMENT, DeclaredEnvironments, EnvironmentEntry};
pub use self::definitions::policy::Policy;
pub(crate) use self::definitions::trust::TrustedParts;
pub use self::draft::Draft;
pub use self::evaluate::evaluator::{MaybeKnown, MaybeKnown as Pending};
pub use self::evaluate::instance::{ResourceInstance, ResourceInstance as Instance};
pub(crate) use self::evaluate::late_endpoints::KnownEndpoints;
pub use self::evaluate::outputs::Outputs;
pub(crate) use self::evaluate::placement::Presence;
pub use self::evaluate::schema::warm_up;
pub use self::load::LoadOptions;
pub(crate) use self::load::one_off::ONE_OFF_ID;
pub use self::paths::{find_root, project_file, search_root};
pub(crate) use self::problems::sorted_for_display;
pub(crate) use self::syntax::write::{YamlArrangement, origin_at};
pub use self::syntax::write::{sections_yaml, with_include};
pub(crate) use self::syntax::yaml::parse_data;
pub(crate) use syntax::yaml::plain_scalar;
