//! Runs of the binary on a pseudo-terminal.

use std::io::Write;
use std::process::{Command, Stdio};

use super::{Project, Run};

impl Project {
    /// Runs on a terminal where `typed` is waiting as input. Both output streams come back as `stdout`.
    pub fn on_terminal(&self, args: &str, typed: &str) -> Option<Run> {
        let plain = self.command(args);
        let line =
            shell_words::join([plain.get_program()].into_iter().chain(plain.get_args()).map(|w| w.to_str().unwrap()));
        let mut script = Command::new(super::program("script")?);
        script.args(["--quiet", "--return", "--command", &line, "/dev/null"]).current_dir(self.root());
        script.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("NO_COLOR", "1");
        let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // Kept open until the end, since closing it would type an end of input.
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(typed.as_bytes()).unwrap();
        Some(child.wait_with_output().unwrap().into())
    }
}
