//! The whole output of commands, so that a change of wording shows in review. `INSTA_UPDATE=always` rewrites it.

mod consent;
mod errors;
mod plans;

use std::fmt::Write;

use crate::support::{Project, Run, repository};

/// What differs from one run or build to the next, and what stands for it.
const FILTERS: [(&str, &str); 5] = [
    (r"\b[0-9a-f]{64}\b", "[DIGEST]"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?(\.\d+)?Z?", "[TIME]"),
    (r" in (\d+m)?[\d.]+m?s\b", " in [DURATION]"),
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "[UUID]"),
    (r"(?m)[ \r]+$", ""),
];

/// Commands run in one project, each with its exit code and all that it printed.
struct Transcript<'a> {
    project: &'a Project,
    text: String,
}

impl<'a> Transcript<'a> {
    fn of(project: &'a Project) -> Self {
        Self { project, text: String::new() }
    }

    /// The exit code is stated here too, so that rewriting the snapshots cannot accept a wrong one.
    #[track_caller]
    fn run(&mut self, args: &str, code: i32) -> &mut Self {
        self.add(args, self.project.run(args).exits(code))
    }

    fn add(&mut self, args: &str, run: Run) -> &mut Self {
        writeln!(self.text, "$ lectern {args}").unwrap();
        for (name, printed) in [("stdout", &run.stdout), ("stderr", &run.stderr)] {
            // Only the first test to need a lexicon compiles it.
            let lines = printed.split_inclusive('\n').filter(|line| !line.starts_with("compiling lexicon "));
            let printed: String = lines.collect();
            if !printed.is_empty() {
                write!(self.text, "----- {name}\n{printed}").unwrap();
            }
        }
        writeln!(self.text, "----- exit {}\n", run.code.unwrap()).unwrap();
        self
    }

    /// Compares it with `expected/NAME.snap`.
    fn assert_matches(&self, name: &str) {
        let mut settings = insta::Settings::new();
        settings.set_snapshot_path(repository().join("tests/e2e/snapshots/expected"));
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        let scratch = self.project.root().parent().unwrap().to_owned();
        for spelling in [scratch.canonicalize().unwrap(), scratch] {
            settings.add_filter(&regex::escape(spelling.to_str().unwrap()), "[SCRATCH]");
        }
        FILTERS.into_iter().for_each(|(pattern, replacement)| settings.add_filter(pattern, replacement));
        settings.bind(|| insta::assert_snapshot!(name, self.text));
    }
}
