//! One plan's account of the objects that a resource holds, and the host's word on what it may remove.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::objects::{Contents, Custody, Duty, Object, Release, Report};

use crate::names;

pub struct Objects<'a> {
    pub custody: &'a Custody,
    report: RefCell<Report>,
    /// The releases by absolute name.
    released: OnceCell<BTreeMap<String, (&'a str, Release)>>,
    /// The absolute names of what the plan removes or replaces already.
    handled: RefCell<BTreeSet<String>>,
    /// What a purge removes before anything is written.
    purged: RefCell<BTreeSet<String>>,
}

/// An object that a declaration is about.
pub fn named(made: bool) -> Object {
    let mut object = needed(made);
    object.named = true;
    object
}

/// An object that several declarations may be about.
pub fn shared(made: bool) -> Object {
    let mut object = named(made);
    object.shared = true;
    object
}

/// An object of which a declaration decides everything.
pub fn whole(made: bool) -> Object {
    let mut object = named(made);
    object.contents = Contents::Whole;
    object
}

/// An object that only has to be there.
pub fn needed(made: bool) -> Object {
    let mut object = Object::default();
    object.made = made;
    object
}

impl<'a> Objects<'a> {
    pub fn new(custody: &'a Custody) -> Self {
        let (report, released, handled, purged) = Default::default();
        Self { custody, report, released, handled, purged }
    }

    pub fn take_report(&self) -> Report {
        self.report.take()
    }

    pub fn set_base(&self, base: &str) {
        self.report.borrow_mut().base.get_or_insert_with(|| base.into());
    }

    /// The absolute name.
    pub fn key(&self, name: &str) -> String {
        names::absolute(name, self.report.borrow().base.as_deref())
    }

    pub fn hold(&self, name: String, object: Object) {
        self.report.borrow_mut().objects.insert(name, object);
    }

    /// Like [`Self::hold`], unless it is held already.
    pub fn need(&self, name: String, object: Object) {
        self.report.borrow_mut().objects.entry(name).or_insert(object);
    }

    /// The absolute names of what it holds or needs.
    pub fn held(&self) -> BTreeSet<String> {
        self.report.borrow().objects.keys().map(|name| self.key(name)).collect()
    }

    /// Says that the declaration wants it gone.
    pub fn forbid(&self, name: String) {
        self.report.borrow_mut().absent.insert(name);
    }

    /// Says that the change deletes or overwrites it, whoever made it.
    pub fn take(&self, name: String) {
        self.mark_handled(&name);
        self.report.borrow_mut().takes.insert(name);
    }

    /// Says that the declaration wants it gone, and that the change removes it if it is there.
    pub fn remove(&self, name: String) {
        self.take(name.clone());
        self.forbid(name);
    }

    pub fn is_spared(&self, name: &str) -> bool {
        self.custody.spared.contains(name)
    }

    pub fn sweep(&self, name: String) {
        self.report.borrow_mut().sweeps = Some(name);
    }

    /// Whether another resource needs something in what is swept, or has named something around it.
    pub fn is_nested(&self, name: &str) -> bool {
        let (nested, key) = (&self.custody.nested, self.key(name));
        let inside = format!("{key}/");
        nested.contains_key(&key)
            || nested.contains_key(&names::unpacked(key.split(':').next().unwrap_or_default()))
            || nested.range(inside.clone()..).next().is_some_and(|(other, _)| other.starts_with(&inside))
            || key.match_indices('/').any(|(end, _)| nested.get(&key[..end]) == Some(&true))
    }

    /// Asks for something in the way to be released, and says whether it goes before anything is written.
    pub fn ask_to_clear(&self, name: &str) -> bool {
        if self.is_purged(name) {
            return true;
        }
        self.report.borrow_mut().obstacles.insert(name.into());
        self.is_released(name)
    }

    pub fn obstacles(&self) -> Vec<String> {
        self.report.borrow().obstacles.iter().map(|name| self.key(name)).collect()
    }

    pub fn await_settlement(&self) {
        self.report.borrow_mut().provisional = true;
    }

    pub fn purge_first(&self, name: String) {
        self.purged.borrow_mut().insert(name);
    }

    pub fn is_purged(&self, name: &str) -> bool {
        self.purged.borrow().contains(name)
    }

    /// Relative names need the base, so something must have been probed if there are any.
    pub fn released(&self) -> &BTreeMap<String, (&'a str, Release)> {
        let keyed = |(name, release): (&'a String, &Release)| (self.key(name), (name.as_str(), *release));
        self.released.get_or_init(|| self.custody.release.iter().map(keyed).collect())
    }

    /// Whether this resource is the one to remove it.
    pub fn is_released(&self, name: &str) -> bool {
        !self.custody.release.is_empty()
            && self.released().get(&self.key(name)).is_some_and(|(_, release)| release.duty == Duty::Remove)
    }

    /// What is released of a class such as `users`, by its own name.
    pub fn released_members(&self, class: &str) -> Vec<String> {
        let members = self.custody.release.keys().filter_map(|name| name.strip_prefix(class)?.strip_prefix('/'));
        members.map(names::unescape).collect()
    }

    pub fn mark_handled(&self, name: &str) {
        if !self.custody.release.is_empty() {
            self.handled.borrow_mut().insert(self.key(name));
        }
    }

    pub fn is_handled(&self, key: &str) -> bool {
        self.handled.borrow().contains(key)
    }

    /// Tells the host of an object of an untracked record.
    pub fn had(&self, name: String, object: Object) {
        self.report.borrow_mut().earlier.insert(name, object);
    }
}
