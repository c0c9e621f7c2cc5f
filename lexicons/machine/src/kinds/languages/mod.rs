//! Packages from Python's and JavaScript's own package managers.

mod npm;
mod pip;

use lectern_sdk::json;
use lectern_sdk::objects::Object;
pub use npm::{CHANGE_NPM, LIST_NPM, Npm};
pub use pip::{CHANGE_PIP, LIST_PIP, Pip, REMOVE_VIRTUALENV};

use crate::context::Context;
use crate::draft::Draft;

fn wants_latest(cx: &Context) -> bool {
    cx.subject.desired().json["state"] == "latest"
}

/// Has the host refuse another resource that would undo this one's version, given the only one that it takes, and
/// the installed one if it does not take that.
fn with_versions(mut package: Object, exact: Option<&str>, rejected: Option<&str>) -> Object {
    let plain = |version: &str| version.trim_end_matches(".0").to_string();
    package.sets.extend(exact.map(|version| ("version".into(), plain(version))));
    for (version, takes) in [(exact, "yes"), (rejected, "no")] {
        package.sets.extend(version.map(|version| (format!("version {}", plain(version)), takes.into())));
    }
    package
}

/// The account that the last apply ran as, which can remove what it installed in a place that is no longer declared.
fn earlier_user<'a>(cx: &Context<'a>) -> Option<&'a str> {
    cx.recorded("user").as_str()
}

/// A plan asks no registry, so it cannot rule out a newer version.
fn show_upgrade(cx: &Context, draft: &mut Draft) {
    if wants_latest(cx) && !cx.verifying {
        draft.run("upgrade", json!({"version": "the latest that the registry has"}));
    }
}

/// Shows one wanted package, given its installed version and whether that and all it needs are as asked for.
fn compare_package(cx: &Context, draft: &mut Draft, name: &str, wanted: &str, installed: Option<&str>, is_met: bool) {
    let after = json!({"package": wanted});
    let before = if is_met {
        Some(after.clone())
    } else {
        installed.map(|version| json!({"package": format!("{name} {version}")}))
    };
    draft.is_new |= before.is_none();
    draft.compare(cx, name, before, Some(after));
}
