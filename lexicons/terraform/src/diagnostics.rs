//! What Terraform says, and what its complaints mean.

use lectern_sdk::{Json, Problem, ProblemKind, Reply};
use serde::Deserialize;

use crate::access::VARS_SUFFIX;
use crate::paths;

/// Parts of the complaints that `init` resolves, in lower case.
const NEEDS_INIT: &[&str] = &[
    "initialization required",
    "backend configuration changed",
    "backend configuration block has changed",
    "inconsistent dependency lock file",
    "required plugins are not installed",
    "missing required provider",
    "failed to load plugin schemas",
    "module not installed",
    "module source has changed",
    "module version requirements have changed",
    "unreadable module directory",
    "terraform init",
    "tofu init",
];
const MOVED: &[&str] = &[
    "Saved plan is stale",
    "Saved plan does not match the given state",
    "Mismatch between input and plan variable value",
    "Can't change variable when applying a saved plan",
];
const LOCKED: &str = "Error acquiring the state lock";
const MOST_SHOWN: usize = 20;

/// One line of `-json` output.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message {
    #[serde(rename = "@message")]
    pub text: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub diagnostic: Option<Diagnostic>,
    /// Set in the summary that ends a plan.
    pub changes: Option<Totals>,
    hook: Hook,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    /// The id of the object that a progress message is about.
    id_value: Json,
}

impl Message {
    /// Changes each of its free texts.
    pub fn rewrite(&mut self, change: impl Fn(&str) -> String) {
        let diagnostic = self.diagnostic.iter_mut().flat_map(|it| [&mut it.summary, &mut it.detail]);
        diagnostic.chain([&mut self.text]).for_each(|text| *text = change(text));
    }

    /// Drops the free text, in which what is computed from the secret in `variable` could not be found.
    pub fn withhold_values(&mut self, variable: &str) {
        let notice = format!("(hidden until the variable `{variable}`, which holds a secret, is declared `sensitive`)");
        if self.kind == "provision_progress" {
            self.text = format!("a provisioner's output {notice}");
        }
        if let Some(id) = self.hook.id_value.as_str().filter(|id| !id.is_empty()) {
            self.text = self.text.replace(&format!("={id}"), "=(sensitive)");
        }
        if let Some(diagnostic) = self.diagnostic.as_mut().filter(|it| it.place().is_some() && !it.detail.is_empty()) {
            diagnostic.notice = Some(notice);
        }
    }
}

/// How many objects a plan adds, changes and destroys. A replacement counts as the first and the last.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Totals {
    pub add: usize,
    pub change: usize,
    pub remove: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Diagnostic {
    severity: String,
    summary: String,
    detail: String,
    range: Option<Range>,
    snippet: Option<Snippet>,
    /// Shown in the place of `detail`.
    #[serde(skip)]
    notice: Option<String>,
}

#[derive(Deserialize)]
struct Range {
    filename: String,
    start: Position,
}

#[derive(Deserialize)]
struct Position {
    line: usize,
}

#[derive(Deserialize)]
struct Snippet {
    code: String,
    start_line: usize,
}

impl Diagnostic {
    pub fn is_error(&self) -> bool {
        self.severity == "error"
    }

    /// The place in a file of the project's, as opposed to the temporary one that carries `vars`.
    fn place(&self) -> Option<&Range> {
        self.range.as_ref().filter(|range| !range.filename.ends_with(VARS_SUFFIX))
    }

    /// Without the name of that temporary file, which is new in every run.
    fn detail(&self) -> String {
        let words =
            self.notice.as_ref().unwrap_or(&self.detail).split(' ').map(|word| match word.split_once(VARS_SUFFIX) {
                Some((_, rest)) => format!("`vars`{}", rest.trim_start_matches('"')),
                None => word.into(),
            });
        words.collect::<Vec<_>>().join(" ").replace("file `vars`", "`vars`")
    }

    /// `FILE:LINE: summary`, with the file as the project names it.
    fn headline(&self, dir: &str) -> String {
        match self.place() {
            Some(range) => format!("{}:{}: {}", paths::join(dir, &range.filename), range.start.line, self.summary),
            None => self.summary.clone(),
        }
    }

    /// On one line. None for a warning that only restates what Lectern asked for.
    pub fn as_warning(&self, dir: &str) -> Option<String> {
        let expected = ["Resource targeting is in effect", "Applied changes may be incomplete"];
        let explanation = self.detail().split("\n\n").next().unwrap_or("").replace('\n', " ");
        (!expected.contains(&self.summary.as_str()))
            .then(|| format!("{}: {explanation}", self.headline(dir)).trim_end_matches([':', ' ', '.']).to_owned())
    }

    fn in_full(&self, dir: &str) -> String {
        let mut text = self.headline(dir);
        // A line of a variable file may hold a secret.
        let place = self.place().filter(|range| !range.filename.contains(".tfvars"));
        if let (Some(range), Some(snippet)) = (place, &self.snippet)
            && let Some(code) = snippet.code.lines().nth(range.start.line.saturating_sub(snippet.start_line))
        {
            text += &format!("\n  {} | {}", range.start.line, code.trim_end());
        }
        for line in self.detail().lines().filter(|line| !line.trim().is_empty()) {
            text += &format!("\n  {line}");
        }
        text
    }
}

/// How a command ended.
#[derive(Default)]
pub struct Ending {
    pub status: i32,
    pub errors: Vec<Diagnostic>,
    /// The end of whatever was not JSON.
    pub plain: String,
}

impl From<&Reply> for Ending {
    fn from(reply: &Reply) -> Self {
        let said = !(reply.stderr.is_empty() && reply.body.is_empty());
        Self { status: reply.status, errors: Vec::new(), plain: if said { reply.complaint() } else { String::new() } }
    }
}

impl Ending {
    fn text(&self) -> String {
        let errors = self.errors.iter().map(|error| format!("{}\n{}\n", error.summary, error.detail));
        errors.chain([self.plain.clone()]).collect()
    }

    /// Terraform wraps plain text wherever it likes, so white space does not count, nor does case.
    pub fn mentions(&self, phrase: &str) -> bool {
        self.text().split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase().contains(&phrase.to_lowercase())
    }

    pub fn needs_init(&self) -> bool {
        self.status == 1 && NEEDS_INIT.iter().any(|phrase| self.mentions(phrase))
    }

    /// Only Terraform's own complaint counts, not a provisioner's output that quotes one.
    fn complains(&self, summary: &str) -> bool {
        self.errors.iter().any(|error| error.summary == summary)
            || (self.errors.is_empty() && self.plain.contains(summary))
    }

    pub fn is_locked(&self) -> bool {
        self.complains(LOCKED)
    }

    /// The first complaint, on one line.
    pub fn brief(&self, dir: &str) -> String {
        self.errors.first().and_then(|error| error.as_warning(dir)).unwrap_or_else(|| self.plain.replace('\n', " "))
    }

    /// `address` is the resource's, for hints.
    pub fn problem(&self, command: &str, dir: &str, address: &str) -> Problem {
        if self.is_locked() {
            return self.lock_problem(address);
        }
        // choudoufu plans again as it applies, and exits with 3 both for a mismatch and for another estate's plan.
        let mismatch =
            command == "apply" && self.status == 3 && (self.mentions("no longer matches") || !self.mentions("estate"));
        if mismatch || MOVED.iter().any(|summary| self.complains(summary)) {
            let message = format!("the root changed after it was planned: {}", self.brief(dir));
            return Problem::new(ProblemKind::Moved, message).hint("nothing was applied to it; plan again");
        }
        let mut lines: Vec<_> = self.errors.iter().take(MOST_SHOWN).map(|error| error.in_full(dir)).collect();
        if self.errors.len() > MOST_SHOWN {
            lines.push(format!("and {} more", self.errors.len() - MOST_SHOWN));
        }
        if lines.is_empty() {
            lines.push(format!("exit code {}\n{}", self.status, locate(&self.plain, dir)));
        }
        Problem::failed(format!("`{command}` failed in {dir}: {}", lines.join("\n").trim_end()))
    }

    fn lock_problem(&self, address: &str) -> Problem {
        let text = self.text();
        let field = |name: &str| {
            let value = text.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(':'))?;
            Some(value.trim()).filter(|value| !value.is_empty())
        };
        let Some(id) = field("ID") else {
            let cause = text.split_whitespace().collect::<Vec<_>>().join(" ");
            // The same summary covers a backend that cannot be reached or written to.
            let held =
                ["resource temporarily unavailable", "already locked"].iter().any(|phrase| self.mentions(phrase));
            return Problem::new(if held { ProblemKind::Locked } else { ProblemKind::Failed }, cause);
        };
        let known = |name| field(name).unwrap_or("unknown");
        let (who, since, operation) = (known("Who"), known("Created"), known("Operation").replace("OperationType", ""));
        let message = format!("the state is locked by {who} since {since} (operation {operation}, lock {id})");
        Problem::new(ProblemKind::Locked, message)
            .hint(format!("wait for that run, or if it has died: lectern run {address} unlock --arg id={id}"))
    }
}

/// Rewrites the `on FILE line N` of plain diagnostics as the project's `FILE:N`.
fn locate(plain: &str, dir: &str) -> String {
    let located = plain.lines().filter(|line| !line.trim().is_empty()).map(|line| {
        match line.strip_prefix("  on ").and_then(|place| place.split_once(" line ")) {
            Some((file, rest)) => format!("    on {}:{rest}\n", paths::join(dir, file)),
            None => format!("  {line}\n"),
        }
    });
    located.collect()
}
