//! The release applies the stack, on each store, and today's binary takes over.

use super::stack::Stack;
use super::{assert_same_answer, release};
use crate::state::Backend;

fn takes_over(new_store: impl Fn() -> Backend) {
    for ending in [Stack::destroy, Stack::apply_and_drop_the_declarations, Stack::change_and_destroy] {
        let backend = new_store();
        let stack = Stack::applied_by_the_release(&backend).expect("tofu");
        stack.assert_nothing_to_do();
        for args in ["history", "history last", "state list", "state show conf", "state export", "output"] {
            assert_same_answer(&stack.project, args);
        }
        // Reading has not shut out a teammate who still runs the release.
        release(&stack.project, "plan --detailed-exitcode");
        ending(&stack);
    }
}

#[test]
#[ignore = "needs the released binary; run scripts/compat"]
fn sqlite() {
    takes_over(|| Backend::Sqlite);
}

#[test]
#[ignore = "needs the released binary; run scripts/compat"]
fn postgres() {
    let _kept_running = Backend::postgres();
    takes_over(|| Backend::postgres().expect("PostgreSQL"));
}
