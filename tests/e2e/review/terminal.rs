//! Colour, pipes, live progress and problems.

use std::process::Command;

use super::samples::files;
use crate::support::{Project, Run, program, wait_until};

/// A terminal of 100 by 20 that runs one shell command, on a tmux server of its own.
struct Screen<'a>(&'a Project);

impl<'a> Screen<'a> {
    fn run(project: &'a Project, variables: &str, args: &str) -> Self {
        let lectern = project.command("");
        let inherited =
            lectern.get_envs().map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()));
        let (inherited, program) = (shell_words::join(inherited), lectern.get_program().to_str().unwrap());
        let line = format!("env -i TERM=xterm {inherited} {variables} '{program}' {args}; echo exit $?; sleep 600");
        let (screen, root) = (Self(project), project.root());
        screen.tmux(&["new-session", "-d", "-x", "100", "-y", "20", "-c", root.to_str().unwrap(), "sh", "-c", &line]);
        screen
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path("../tmux")).args(args);
        Run::from(tmux.output().unwrap()).stdout
    }

    /// All that it shows and has shown, with escape sequences for colour, once that holds `text`.
    fn once_it_shows(&self, text: &str) -> String {
        let mut shown = String::new();
        wait_until(&format!("the terminal shows {text:?}"), || {
            shown = self.tmux(&["capture-pane", "-p", "-e", "-S", "-"]);
            assert!(shown.contains(text) || !shown.contains("exit "), "no {text:?} in:\n{shown}");
            shown.contains(text)
        });
        shown
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let Some(_) = program("tmux") else { return };
    let shown = |variables| Screen::run(&files(), variables, "plan").once_it_shows("exit 0");
    assert!(shown("").contains("\u{1b}[32mwill be created"));
    let plain = shown("NO_COLOR=1");
    assert!(plain.contains("will be created") && !plain.contains('\u{1b}'), "{plain}");
    files().ok("plan").never_says("\u{1b}");
    files().env("CLICOLOR_FORCE", "1").ok("plan").says("\u{1b}[32m");
}

#[test]
fn a_terminal_gets_a_few_live_lines_that_leave_no_trace() {
    let Some(_) = program("tmux") else { return };
    let project = Project::new(
        "stack: slow\nresources:\n  job:\n    kind: machine.task\n    count: 12\n    timeout: 3m\n    \
         with: { command: 'until [ -e go ]; do sleep 0.2; done' }\n",
    );
    let screen = Screen::run(&project, "NO_COLOR=1", "apply --yes");
    screen.once_it_shows("Applying: 0 done, 12 under way");
    let live = screen.once_it_shows("and 4 more");
    assert!((1..=8).contains(&live.matches("s] ").count()), "{live}");
    project.write("go", "");
    let end = screen.once_it_shows("exit 0");
    assert!(end.contains("Apply complete: 12 applied.") && !end.contains("under way"), "{end}");
    assert_eq!(end.matches(": ran in ").count(), 12, "{end}");
}

#[test]
fn a_pipe_gets_plain_lines_and_a_summary_that_names_what_is_left() {
    let project = Project::new(
        "stack: half\nresources:\n  good: { kind: machine.task, with: { command: 'true' } }\n  \
         bad: { kind: machine.task, with: { command: 'echo boom >&2; exit 3' } }\n  \
         later: { kind: machine.task, depends_on: [bad], with: { command: 'true' } }\n",
    );
    project.ok("plan").never_says("planning");
    let run = project.run("apply --yes").exits(1).never_says("\r").never_says("\u{1b}");
    assert!(run.stderr.contains("  good: running\n") && run.stderr.contains("x bad: failed\n"), "{}", run.stderr);
    let closing = "Apply failed: 1 applied, 1 failed, 1 not attempted.\n  failed: bad\n  not attempted: later\n";
    assert!(run.stdout.ends_with(closing), "{}", run.stdout);
}

#[test]
fn a_closed_pipe_does_not_stop_an_apply() {
    let project = files();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = project.command("apply --yes").stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(0));
    project.assert_converged();
}

#[test]
#[cfg(target_os = "linux")]
fn output_lost_to_a_full_disk_is_a_failure() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let run = Run::from(files().command("plan --json").stdout(full).output().unwrap());
    run.exits(1).says("cannot write to standard output");
}

#[test]
fn a_problem_underlines_its_text_even_after_wide_characters_on_a_long_line() {
    let yaml = "stack: typo\nresources:\n  a: { with: { path: \"日本\" }, kind: machine.fiel }\n";
    let run = Project::new(yaml).run("validate").exits(1).says("lectern.yaml:3:").says("hint: did you mean");
    let line = |text: &str| run.stderr.lines().find(|line| line.contains(text)).unwrap().to_owned();
    let column = |line: String, text: &str| console::measure_text_width(line.split(text).next().unwrap());
    assert_eq!(column(line("^^^"), "^"), column(line("日本"), "machine.fiel"), "{}", run.stderr);

    let long = Project::new(&yaml.replace("日本", &"é".repeat(50_000))).run("validate").exits(1).says("^^^");
    assert!(long.stderr.len() < 2_000, "{}", long.stderr);
}
