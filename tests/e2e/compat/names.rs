//! The released names of public types still name the types that were renamed.

use std::any::TypeId;

use lectern_host::authoring::conformance;
use lectern_host::{broker, catalog, model, project, sandbox, store, view};

#[test]
fn a_former_name_is_the_same_type() {
    fn same<Former: 'static, Present: 'static>() {
        assert_eq!(TypeId::of::<Former>(), TypeId::of::<Present>());
    }
    same::<broker::Seat, broker::ResourceSession>();
    same::<broker::SeatSetup, broker::SessionSetup>();
    same::<broker::Authority, broker::BoundGrant>();
    same::<catalog::Place, catalog::ComponentLocation>();
    same::<catalog::Source, catalog::ComponentSource>();
    same::<conformance::Step, conformance::TrialStep>();
    same::<conformance::Verdict, conformance::CheckResult>();
    same::<model::Cone, model::ChangedSince>();
    same::<project::Instance, project::ResourceInstance>();
    same::<project::Pending<()>, project::MaybeKnown<()>>();
    same::<sandbox::Progress, sandbox::ApplyUpdate>();
    same::<store::Slot, store::ExportedRecord>();
    same::<view::Progress, view::ProgressDisplay>();
}
