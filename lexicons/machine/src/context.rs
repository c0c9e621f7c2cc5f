//! The circumstances in which one resource is compared with its machine.

use std::thread::LocalKey;

use lectern_sdk::{Command, Gather, Input, Json, Problem, Result, Subject, Value, sensitive};

use crate::files::HardLinks;
use crate::footprint::Extent;
use crate::names::member;
use crate::objects::{Objects, named};

pub struct Context<'a> {
    pub subject: &'a Subject,
    /// It should not exist: it says so, or is being deleted.
    pub absent: bool,
    /// What is there now may be different by the time that it applies, so plan the worst case.
    pub uncertain: bool,
    /// Its effects were just performed, and nothing should be left to do.
    pub verifying: bool,
    pub objects: Objects<'a>,
    pub hard_links: HardLinks,
    pub extent: Extent,
    recorded: Option<&'a Value>,
}

/// Questions that one command answers together: those without sudo, then those with.
pub type Questions<Q, A> = [Gather<Q, Result<A>>; 2];

impl<'a> Context<'a> {
    pub fn planning(subject: &'a Subject) -> Self {
        Self {
            subject,
            absent: subject.is_deleting() || subject.desired().json["state"] == "absent",
            uncertain: !subject.is_deleting()
                && (subject.options().machine_changing || subject.desired().has_unknown("")),
            verifying: false,
            objects: Objects::new(&subject.options().custody),
            hard_links: HardLinks::default(),
            extent: Extent::default(),
            recorded: subject.recorded(),
        }
    }

    pub fn verifying(subject: &'a Subject, recorded: Option<&'a Value>) -> Self {
        Self { uncertain: false, verifying: true, recorded: recorded.or(subject.recorded()), ..Self::planning(subject) }
    }

    pub fn recorded(&self, key: &str) -> &'a Json {
        self.recorded.map_or(&Json::Null, |recorded| &recorded.json[key])
    }

    /// For an untracked record: the path or name that it was applied with, and whether Lectern made that object.
    pub fn earlier<'n>(&'n self, key: &str, declared: &'n str) -> Option<(&'n str, bool)> {
        let options = self.subject.options();
        let deleting = self.subject.is_deleting();
        if deleting && self.subject.desired().json["state"] == "absent" {
            return None;
        }
        let name = self.recorded(key).as_str().or(deleting.then_some(declared))?;
        // After an interrupted move, `created` may be about either object.
        Some((name, options.created && !(options.interrupted && name != declared)))
    }

    /// Tells the host of the one object of an untracked record, whose name it has under `key`.
    pub fn had_member(&self, class: &str, key: &str, declared: &str) {
        if let Some((name, made)) = self.earlier(key, declared) {
            self.objects.had(member(class, name), named(made));
        }
    }

    /// Tells the host of an object that the declaration is about, whether it wants it there or gone.
    pub fn declare(&self, name: String, is_new: bool) {
        if self.absent { self.objects.remove(name) } else { self.objects.hold(name, named(is_new)) }
    }

    /// Whether the resource was first applied before its objects were tracked.
    pub fn predates_tracking(&self) -> bool {
        self.recorded("predates_tracking") == true || self.objects.custody.untracked
    }

    /// Whether the machine, and not only the declaration, is in doubt.
    pub fn is_conditional(&self) -> bool {
        self.uncertain && (self.subject.options().machine_changing || !self.subject.desired().has_unknown(""))
    }

    /// Whether anything upstream has yet to change, here or elsewhere. A user's command may look at any of it.
    pub fn awaits_upstream(&self) -> bool {
        self.subject.options().upstream_changing || self.subject.desired().has_unknown("")
    }

    /// What the last apply recorded under `key`, with its marks.
    pub fn recorded_with_marks(&self, key: &str) -> Json {
        self.recorded.map_or(Json::Null, |recorded| recorded.marked()[key].clone())
    }

    pub fn triggered(&self) -> bool {
        self.subject.options().triggered && !self.verifying && !self.absent
    }

    /// Whether the content is to be hidden. So is the old content, if it was when it was written.
    pub fn secret(&self, fields: &[&str]) -> bool {
        let desired = self.subject.desired();
        desired.json["sensitive"] == true || fields.iter().any(|field| desired.has_sensitive(field))
    }

    pub fn was_secret(&self) -> bool {
        self.recorded("secret") == true || self.objects.custody.replaces_secret
    }

    /// A field, unless `lifecycle.ignore` leaves it to the object that exists.
    pub fn managed<T: Clone>(&self, field: &str, value: &Option<Input<T>>, exists: bool) -> Option<Input<T>> {
        match value {
            Some(_) if self.subject.ignores(field) && self.uncertain => Some(Input::Unknown),
            Some(_) if self.subject.ignores(field) && exists => None,
            value => value.clone(),
        }
    }

    /// Like [`Self::managed`], for a field that is always known.
    pub fn unless_ignored<T>(&self, field: &str, value: Option<T>, exists: bool) -> Option<T> {
        value.filter(|_| !(exists && self.subject.ignores(field)))
    }

    /// The strings that the last apply recorded under `key`.
    pub fn recorded_list(&self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.recorded(key).as_array().into_iter().flatten().filter_map(Json::as_str)
    }

    pub fn has_record(&self) -> bool {
        self.recorded.is_some()
    }

    /// The last apply stopped midway, so a step that leaves no trace may still be owed.
    pub fn interrupted(&self) -> bool {
        self.subject.options().interrupted && !self.verifying
    }

    /// Lets an obstacle pass while an upstream may yet remove it.
    pub fn tolerate(&self, problem: Problem) -> Result<()> {
        if self.uncertain { Ok(()) } else { Err(problem) }
    }

    /// Runs a read script, which has to succeed, and gives its output.
    pub async fn read(&self, command: Command) -> Result<Vec<u8>> {
        let reply = self.subject.query(command).await?;
        match reply.status {
            0 => Ok(reply.body),
            _ => Err(Problem::failed(format!("cannot observe the machine: {}", reply.complaint()))),
        }
    }

    /// Asks along with every resource of the batch that has the same privilege.
    pub async fn gather<Q, A>(
        &self,
        questions: &'static LocalKey<Questions<Q, A>>,
        question: Q,
        answer_all: impl AsyncFnOnce(Vec<Q>) -> Result<Vec<A>>,
    ) -> Result<A> {
        let sudo = self.subject.desired().json["sudo"].as_bool().unwrap_or(self.subject.options().machine.sudo);
        let gather = questions.with(|levels| levels[usize::from(sudo)].clone());
        let answer_each = async |all: Vec<Q>| {
            let count = all.len();
            let problem = match answer_all(all).await {
                Ok(answers) if answers.len() == count => return answers.into_iter().map(Ok).collect(),
                Ok(_) => garbled(),
                Err(problem) => problem,
            };
            (0..count).map(|_| Err(problem.clone())).collect()
        };
        gather.ask(question, answer_each).await
    }
}

pub fn garbled() -> Problem {
    Problem::failed("cannot observe the machine: its answer is incomplete")
        .hint("it needs a POSIX shell, and coreutils or BusyBox")
}

/// The parts of an answer, each of which ends with a NUL.
pub fn records(answer: &[u8]) -> impl Iterator<Item = &[u8]> {
    answer.split_inclusive(|byte| *byte == 0).filter_map(|record| record.strip_suffix(b"\0"))
}

/// The parts of an answer as text, if there are exactly `N`.
pub fn sections<const N: usize>(answer: &[u8]) -> Result<[String; N]> {
    let parts: Vec<_> = records(answer).map(|part| String::from_utf8_lossy(part).into_owned()).collect();
    parts.try_into().map_err(|_| garbled())
}

/// An object of the fields that are set.
pub fn fields<const N: usize>(fields: [(&str, Json); N]) -> Json {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// What was `found`, cut down to the fields that are `wanted`.
pub fn only_declared(found: Json, wanted: &Json) -> Json {
    wanted.as_object().into_iter().flatten().map(|(field, _)| (field, found[field].clone())).collect()
}

pub fn hidden_if(secret: bool, value: impl Into<Json>) -> Json {
    if secret { sensitive(value.into()) } else { value.into() }
}

/// Lets the batch's other resources queue their effects first. All still travel together.
pub async fn give_way(turns: usize) {
    thread_local!(static TURN: Gather<(), ()> = Gather::default());
    for _ in 0..turns {
        TURN.with(Gather::clone).ask((), async |all| all).await;
    }
}
