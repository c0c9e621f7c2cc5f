//! Tells the host how far a plan reaches, so that a resource need not be planned again after one that cannot affect it.
//!
//! A place is a path without symlinks. With a final `/` it is the directory there, which all that lies in it can do
//! without: a missing one is made either way. Without, it is anything else at that path.

use lectern_sdk::objects::Report;
use lectern_sdk::{Json, json};

use crate::context::Context;
use crate::names::{self, Form};

/// They decide which numbers an owner's and a group's names stand for.
const ACCOUNT_FILES: [&str; 3] = ["/etc/passwd", "/etc/group", "/etc/nsswitch.conf"];

/// What a kind can promise about the objects that it reports.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Nothing, since it runs other programs.
    Anywhere,
    /// It changes nothing else.
    Changes,
    /// It changes nothing else, and its plan holds for as long as they stay as they are.
    ChangesAndReads,
}

impl Reach {
    /// The value of `x-footprint` in the kind's schema.
    pub fn keyword(self) -> Option<&'static str> {
        match self {
            Self::Anywhere => None,
            Self::Changes => Some("changes"),
            Self::ChangesAndReads => Some("changes_and_reads"),
        }
    }
}

/// What one declaration can promise.
#[derive(Clone, Copy)]
pub struct Extent {
    /// At most its kind's.
    pub reach: Reach,
    /// Its writes run a command of the user's, which may change anything.
    pub runs_users_command: bool,
    /// Other paths may lead through what it writes, as through a folder or a link.
    pub may_be_on_a_way: bool,
}

impl Default for Extent {
    fn default() -> Self {
        Self { reach: Reach::Anywhere, runs_users_command: false, may_be_on_a_way: true }
    }
}

/// The footprint of a plan that only makes or changes what it reports, and null for any other.
pub fn footprint(cx: &Context, report: &Report) -> Json {
    let (desired, extent) = (&cx.subject.desired().json, cx.extent);
    let is_plain = extent.reach != Reach::Anywhere
        && !(cx.absent || cx.uncertain || cx.verifying || cx.hard_links.any())
        && cx.objects.custody.release.is_empty()
        && report.obstacles.is_empty()
        && !desired["path"].as_str().is_some_and(steps_back);
    if !is_plain {
        return Json::Null;
    }
    let (mut changes, mut reads) = (Vec::new(), Vec::new());
    for (name, object) in &report.objects {
        let Some((place, form, None)) = names::parse(&names::absolute(name, report.base.as_deref())) else { continue };
        let directory = format!("{place}/");
        match form {
            Form::Directory if object.named || object.made => changes.push(directory.clone()),
            Form::Link | Form::Directory if !object.named => {}
            _ => changes.push(place.clone()),
        }
        reads.extend(object.named.then_some(directory).into_iter().chain([place]));
    }
    if !(desired["owner"].is_null() && desired["group"].is_null()) {
        reads.extend(ACCOUNT_FILES.map(String::from));
    }
    // A folder's mode or a link's target decides what is seen of the paths through it.
    let is_on_a_way = extent.may_be_on_a_way || !report.takes.is_empty();
    json!({
        "disturbs_checks": is_on_a_way || changes.iter().any(|place| ACCOUNT_FILES.contains(&place.as_str())),
        "changes": (!extent.runs_users_command).then_some(changes),
        "reads": (extent.reach == Reach::ChangesAndReads).then_some(reads),
    })
}

/// Such a path leads nowhere until the directory that it leaves again is made.
fn steps_back(path: &str) -> bool {
    path.split('/').skip_while(|part| matches!(*part, "" | "." | "..")).any(|part| part == "..")
}
