//! Events as they happen: live on a terminal, plain lines in a pipe, or JSON.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState};

use super::line::{Tone, sign};
use super::terminal::{Coloring, is_capable_terminal, shorten};
use super::wording::{ongoing, past, some_of};
use super::{escape, print, print_stderr};
use crate::model::{Action, ApplySummary, Event, split_address};

/// The most resources that have a live line each.
const LIVE_ROWS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgressStyle {
    /// Live on a terminal, plain lines in a pipe.
    Text,
    /// Plain lines on a terminal too, so that log lines can come between them.
    Lines,
    /// One event a line on standard output, leaving out `Call`, `Planning` and `Planned`.
    JsonLines,
}

/// Shows events as they happen. It is `Send + Sync`.
pub struct ProgressDisplay {
    style: ProgressStyle,
    color: Coloring,
    live: Option<Live>,
    /// Once set, each resource's notes are kept here until it ends.
    grouped: Mutex<Option<BTreeMap<String, Vec<String>>>>,
}

impl ProgressDisplay {
    pub fn new(style: ProgressStyle) -> Self {
        let stderr = std::io::stderr();
        let live = (style == ProgressStyle::Text && is_capable_terminal(&stderr)).then(Live::default);
        Self { style, color: Coloring::of(&stderr), live, grouped: Mutex::default() }
    }

    /// From here on, what a resource notes is its output, which is printed in one piece under its machine's name.
    pub(crate) fn group_by_machine(&self) {
        *lock(&self.grouped) = (self.style != ProgressStyle::JsonLines).then(BTreeMap::new);
    }

    /// Returns whether that is all that the event needs.
    fn show_grouped(&self, event: &Event) -> bool {
        let mut grouped = lock(&self.grouped);
        let Some(notes) = grouped.as_mut() else { return false };
        let (address, ending, tone) = match event {
            Event::Note { address, message } => {
                notes.entry(address.clone()).or_default().push(message.clone());
                return true;
            }
            Event::Started { .. } => return self.live.is_none(),
            Event::Applied { address, milliseconds, .. } => {
                (address, format!("ran in {}", duration(*milliseconds)), Tone::Added)
            }
            Event::Failed { address, .. } => (address, "failed".into(), Tone::Danger),
            _ => return false,
        };
        if let Some(live) = &self.live {
            lock(&live.board).follow(event);
        }
        let heading = format!("{}: {ending}", escape(split_address(address).1));
        let mut text = format!("\n{}\n", tone.paint(&heading, Coloring::of(&std::io::stdout())));
        for line in notes.remove(address).iter().flatten().flat_map(|note| note.split('\n')) {
            // Tabs line up the columns of many a program.
            text += &format!("  {}\n", Vec::from_iter(line.split('\t').map(escape)).join("\t"));
        }
        match self.live.as_ref().and_then(|live| lock(&live.bar).clone()) {
            Some(bar) => bar.suspend(|| print(&text)),
            None => print(&text),
        }
        true
    }

    pub fn show(&self, event: &Event) {
        if self.show_grouped(event) {
            return;
        }
        match (self.style, event, &self.live) {
            (_, Event::Call(_), _) | (_, Event::Planning { .. } | Event::Planned { .. }, None) => {}
            (ProgressStyle::JsonLines, ..) => {
                print(&format!("{}\n", serde_json::to_string(event).expect("events have string keys")));
            }
            (_, Event::Summary(summary), _) => {
                self.clear();
                print(&closing_lines(summary, Coloring::of(&std::io::stdout())));
            }
            (_, _, Some(live)) => live.show(event, self.color),
            (_, _, None) => print_stderr(&log_line(event, self.color).unwrap_or_default()),
        }
    }

    /// Takes live lines off the terminal until the next event, before other output or a prompt.
    pub fn clear(&self) {
        if let Some(bar) = self.live.as_ref().and_then(|live| lock(&live.bar).take()) {
            bar.disable_steady_tick();
            bar.finish_and_clear();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn duration(milliseconds: u64) -> String {
    match milliseconds {
        0..1000 => format!("{milliseconds}ms"),
        1000..60_000 => format!("{:.1}s", milliseconds as f64 / 1000.0),
        _ => format!("{}m{:02}s", milliseconds / 60_000, milliseconds / 1000 % 60),
    }
}

fn log_line(event: &Event, color: Coloring) -> Option<String> {
    let about = |mark: char, tone: Tone, address: &str, what: &str| {
        format!("{} {}: {}\n", tone.paint(&mark.to_string(), color), escape(address), escape(what))
    };
    Some(match event {
        Event::Status { message } => format!("{}\n", escape(message)),
        Event::Warning { address, message } => {
            let address = address.as_ref().map(|address| format!("{}: ", escape(address))).unwrap_or_default();
            let lines: Vec<_> = message.lines().map(escape).collect();
            format!("{} {address}{}\n", Tone::Changed.paint("warning:", color), lines.join("\n    "))
        }
        Event::Started { address, action } => about(' ', Tone::Plain, address, ongoing(*action)),
        Event::Note { address, message } => {
            message.lines().map(|line| about(' ', Tone::Plain, address, line)).collect()
        }
        Event::Waiting { address, reason, milliseconds } => {
            about(' ', Tone::Plain, address, &format!("waiting {}: {reason}", duration(*milliseconds)))
        }
        Event::Applied { address, action: Action::Keep, .. } => about(' ', Tone::Plain, address, "needed no change"),
        Event::Applied { address, action, drift, milliseconds } => {
            let done = if *action == Action::Run { "ran" } else { past(*action) };
            let drift = if *drift { ", repairing drift" } else { "" };
            about(sign(*action), Tone::of(*action), address, &format!("{done} in {}{drift}", duration(*milliseconds)))
        }
        Event::Failed { address, .. } => about('x', Tone::Danger, address, "failed"),
        Event::NotAttempted { address, reason } => {
            about(' ', Tone::Plain, address, &format!("not attempted: {reason}"))
        }
        Event::Deferred { address, reason } => about('?', Tone::Neutral, address, &format!("deferred: {reason}")),
        Event::Planning { .. } | Event::Planned { .. } | Event::Call(_) | Event::Summary(_) => return None,
    })
}

pub(super) fn closing_lines(summary: &ApplySummary, color: Coloring) -> String {
    let unfinished =
        [("failed", &summary.failed), ("not attempted", &summary.not_attempted), ("deferred", &summary.deferred)];
    let mut counts = format!("{} applied", summary.applied.len());
    if let repaired @ 1.. = summary.repaired.len() {
        counts += &format!(" ({} intended, {repaired} repaired)", summary.applied.len().saturating_sub(repaired));
    }
    let mut names = String::new();
    for (fate, addresses) in unfinished.into_iter().filter(|(_, addresses)| !addresses.is_empty()) {
        counts += &format!(", {} {fate}", addresses.len());
        names += &format!("  {fate}: {}\n", some_of(addresses, 20));
    }
    let verdict = match summary.exit_code {
        0 if names.is_empty() => Tone::Added.paint("Apply complete:", color),
        _ if summary.failed.is_empty() => Tone::Changed.paint("Apply incomplete:", color),
        _ => Tone::Danger.paint("Apply failed:", color),
    };
    format!("\n{verdict} {counts}.\n{names}")
}

/// The bar's thread locks `board` to draw, so `board` is never held while calling the bar.
#[derive(Default)]
struct Live {
    bar: Mutex<Option<ProgressBar>>,
    board: Arc<Mutex<Board>>,
}

#[derive(Default)]
struct Board {
    running: BTreeMap<String, RunningRow>,
    finished: usize,
    applying: bool,
}

struct RunningRow {
    since: Instant,
    doing: String,
}

impl Live {
    fn show(&self, event: &Event, color: Coloring) {
        let is_on_board = lock(&self.board).follow(event);
        let mut bar = lock(&self.bar);
        if bar.is_none() && !lock(&self.board).running.is_empty() {
            *bar = Some(self.start_bar());
        }
        match (log_line(event, color).filter(|_| !is_on_board), &*bar) {
            (Some(line), Some(bar)) => bar.suspend(|| print_stderr(&line)),
            (Some(line), None) => print_stderr(&line),
            (None, _) => {}
        }
    }

    fn start_bar(&self) -> ProgressBar {
        let board = self.board.clone();
        let style = indicatif::ProgressStyle::with_template("{spinner} {board}")
            .expect("the template is well formed")
            .with_key("board", move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
                _ = out.write_str(&lock(&board).draw());
            });
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_style(style);
        bar.enable_steady_tick(Duration::from_millis(100));
        bar
    }
}

impl Board {
    /// Returns whether the board tells all that the event has to say.
    fn follow(&mut self, event: &Event) -> bool {
        let row = |doing: &str| RunningRow { since: Instant::now(), doing: doing.into() };
        match event {
            Event::Planning { address } => _ = self.running.insert(address.clone(), row("planning")),
            Event::Planned { address } => {
                self.finished += usize::from(self.running.remove(address).is_some() && !self.applying);
            }
            Event::Started { address, action } => {
                if !self.applying {
                    *self = Self { applying: true, ..Self::default() };
                }
                self.running.insert(address.clone(), row(ongoing(*action)));
            }
            Event::Waiting { address, reason, milliseconds } => {
                let Some(row) = self.running.get_mut(address) else { return false };
                row.doing = format!("waiting {}: {reason}", duration(*milliseconds));
            }
            Event::Note { address, message } => {
                let Some(row) = self.running.get_mut(address) else { return false };
                row.doing.clone_from(message);
            }
            Event::Applied { address, .. }
            | Event::Failed { address, .. }
            | Event::NotAttempted { address, .. }
            | Event::Deferred { address, .. } => {
                self.running.remove(address);
                self.finished += 1;
                return false;
            }
            _ => return false,
        }
        true
    }

    fn draw(&self) -> String {
        let (height, width) = console::Term::stderr().size();
        let shown = LIVE_ROWS.min(usize::from(height).saturating_sub(3));
        let phase = if self.applying { "Applying" } else { "Planning" };
        let mut text = format!("{phase}: {} done, {} under way", self.finished, self.running.len());
        // A batch's resources are all verified at its end, so on a machine the latest is the one at work.
        let mut rows: Vec<_> = self.running.iter().collect();
        rows.sort_by_key(|(_, row)| std::cmp::Reverse(row.since));
        for (address, row) in rows.into_iter().take(shown) {
            let line = format!("  {address} [{}s] {}", row.since.elapsed().as_secs(), shorten(&row.doing, 300));
            text += &format!("\n{}", console::truncate_str(&escape(&line), usize::from(width).max(2) - 1, "…"));
        }
        if self.running.len() > shown {
            text += &format!("\n  and {} more", self.running.len() - shown);
        }
        text
    }
}
