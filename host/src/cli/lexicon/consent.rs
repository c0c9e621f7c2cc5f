//! Shows what a lexicon would be granted, and installs it once the user agrees.

use super::scope::{ProjectLexicons, warn};
use crate::broker::describe_access;
use crate::catalog::grant::{self, Restrictions};
use crate::catalog::{BuiltIn, Candidate, ComponentLocation, Pin};
use crate::cli::{Session, prompt};
use crate::model::{Access, Manifest, Mode, Problem, ProblemKind, Result};
use crate::view::{self, escape};

const MAX_DESCRIPTION: usize = 300;

#[derive(clap::Args)]
pub struct GrantArgs {
    /// Grant what is shown without asking
    #[arg(short, long)]
    yes: bool,
    /// Grant no writes
    #[arg(long)]
    read_only: bool,
    /// Withhold endpoint:NAME, endpoint:NAME:METHOD, command:NAME, variable:NAME or files:GLOB
    #[arg(long, value_name = "ITEM")]
    deny: Vec<String>,
}

impl GrantArgs {
    pub fn restrictions(&self) -> Restrictions {
        Restrictions { read_only: self.read_only, deny: self.deny.iter().cloned().collect() }
    }

    /// `kept` are earlier restrictions that still hold. Returns what happened, in a word, and the new pin.
    pub async fn install(
        &self,
        name: &str,
        candidate: &Candidate,
        kept: &Restrictions,
        scope: &mut ProjectLexicons,
        session: &Session,
    ) -> Result<(&'static str, Pin)> {
        self.restrictions().check(&candidate.lexicon.manifest.access)?;
        let offer = Offer {
            name,
            candidate,
            pin: candidate.pin(self.restrictions().and(kept)),
            previous: scope.catalog.pins().get(name).cloned(),
            passed_settings: scope.draft.passed_settings(name),
            same_origin: scope.holds_release_of(name, &candidate.source)?,
        };
        let status = match &offer.previous {
            Some(previous) if *previous == offer.pin => "unchanged",
            Some(_) if offer.same_origin => "updated",
            _ => "installed",
        };
        if status != "unchanged" {
            session.progress.clear();
            // Under --json, standard output is kept for the result.
            (if session.globals.json { view::print_stderr } else { view::print })(&offer.screen());
            if offer.needs_consent() && !self.yes {
                ask(name).await?;
            }
        }
        scope.catalog.install(name, candidate, offer.pin.restrictions.clone())?;
        if status == "installed"
            && matches!(&candidate.source.place, ComponentLocation::File(file) if !file.starts_with(scope.catalog.root()))
        {
            warn(session, format!("{} is outside the project, so another clone may not find it", candidate.source));
        }
        Ok((status, offer.pin))
    }
}

async fn ask(name: &str) -> Result<()> {
    let refusal = |message| Problem::new(ProblemKind::AwaitingApproval, message);
    if !prompt::is_interactive() {
        return Err(refusal("its access needs your consent, and there is no terminal to ask on")
            .hint("read what it asks for, then run the command again with --yes"));
    }
    let agreed = prompt::confirm(&format!("Grant this to `{name}`?")).await;
    if agreed { Ok(()) } else { Err(refusal("its access was not granted, and nothing changed")) }
}

struct Offer<'a> {
    name: &'a str,
    candidate: &'a Candidate,
    pin: Pin,
    previous: Option<Pin>,
    /// The settings through which the project file hands things to whatever has this name.
    passed_settings: Vec<String>,
    same_origin: bool,
}

impl Offer<'_> {
    /// The pin that this is another release of.
    fn predecessor(&self) -> Option<&Pin> {
        self.previous.as_ref().filter(|_| self.same_origin)
    }

    fn needs_consent(&self) -> bool {
        self.predecessor().is_none_or(|old| {
            grant::beyond(&self.pin.grant, &old.grant) != Access::default()
                || old.signer.is_some() && old.signer != self.pin.signer
        })
    }

    fn screen(&self) -> String {
        let (name, pin, manifest) = (self.name, &self.pin, &self.candidate.lexicon.manifest);
        let mut screen = heading(name, manifest, &pin.source, &pin.sha256, pin.signer.as_deref());
        match &self.previous {
            Some(old) => screen += &fact("replaces", &format!("{} from {}", old.version, old.source)),
            None if BuiltIn::named(name).is_some() => screen += &fact("replaces", "the built-in lexicon of this name"),
            None => {}
        }
        screen += &match self.predecessor() {
            Some(old) => difference(&old.grant, &pin.grant),
            None => access("It asks for", &pin.grant),
        };
        screen += &withheld(&manifest.access, &pin.grant);
        if !self.passed_settings.is_empty() {
            screen += "\nThe project file also gives these to it, with any secret in them:\n";
            screen.extend(self.passed_settings.iter().map(|key| format!("  ! lexicons.{name}.{}\n", escape(key))));
        }
        screen += "\nIt sees the fields of its own resources, and the project files that they name.\n";
        let items = Vec::from_iter(grant::items(&pin.grant));
        if self.needs_consent() && !items.is_empty() {
            screen +=
                &format!("To grant less, add --read-only, or --deny with any of: {}\n", escape(&items.join(", ")));
        }
        screen + "\n"
    }
}

pub fn heading(name: &str, manifest: &Manifest, source: &str, sha256: &str, signer: Option<&str>) -> String {
    let about = manifest.description.lines().next().unwrap_or_default();
    let kinds: Vec<_> = manifest.kinds.keys().map(|kind| format!("{name}.{kind}")).collect();
    let facts = [
        ("says", &about[..about.floor_char_boundary(MAX_DESCRIPTION)]),
        ("source", source),
        ("sha256", sha256),
        ("signer", signer.unwrap_or(if source.starts_with(BuiltIn::PREFIX) { "" } else { "none pinned" })),
        ("kinds", &kinds.join(", ")),
    ];
    let facts: String =
        facts.iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| fact(label, text)).collect();
    format!("{name} {}\n{facts}", escape(&manifest.version))
}

fn fact(label: &str, text: &str) -> String {
    format!("  {label:<9}{}\n", escape(text))
}

/// Reads apart from writes, under a title.
pub fn access(title: &str, access: &Access) -> String {
    let lines = describe_access(access);
    if lines.is_empty() {
        return format!("\n{title}: nothing\n");
    }
    let mut text = format!("\n{title}:\n");
    let groups =
        [(Mode::Read, "Reads, at any time"), (Mode::Write, "Writes, only as effects of a plan that you approve")];
    for (mode, group) in groups {
        let mut members = lines.iter().filter(|line| line.access == mode).peekable();
        if members.peek().is_some() {
            text += &format!("  {group}\n");
            text.extend(
                members.map(|line| format!("  {} {}\n", if line.dangerous { '!' } else { ' ' }, escape(&line.text))),
            );
        }
    }
    if lines.iter().any(|line| line.dangerous) {
        text += "  (! can run arbitrary code or lose data)\n";
    }
    text
}

pub fn withheld(asked: &Access, granted: &Access) -> String {
    unless_empty("Withheld", &grant::beyond(asked, granted))
}

fn difference(old: &Access, new: &Access) -> String {
    let text = unless_empty("New or wider access", &grant::beyond(new, old))
        + &unless_empty("Access that it no longer has", &grant::beyond(old, new));
    if text.is_empty() { "\nIts access is the same as before.\n".into() } else { text }
}

fn unless_empty(title: &str, items: &Access) -> String {
    if *items == Access::default() { String::new() } else { access(title, items) }
}
