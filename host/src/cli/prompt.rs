//! Questions for the person at the terminal.

use std::io::IsTerminal;

use crate::view;

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Asks on the terminal. Anything but a yes, the end of input included, is a no.
pub async fn confirm(question: &str) -> bool {
    view::print_stderr(&format!("{question} [y/N] "));
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    matches!(answer, Ok(Some(Ok(line))) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
}
