//! A plan as a pull-request comment.

use super::html::escape_markup;
use super::line::{Line, sign};
use super::terminal::shorten;
use super::{change, escape, wording};
use crate::model::{Action, Plan, PlanChange};

/// In bytes, which are never fewer than the characters that GitHub counts.
const LIMIT: usize = 64_000;
/// Kept free for the note on what was cut.
const NOTE_ROOM: usize = 400;
/// A diff is left out rather than cut shorter than this.
const SHORTEST_DIFF: usize = 1_500;
/// With no more changes than this, their diffs start unfolded.
const UNFOLDED: usize = 5;

pub fn plan_markdown(plan: &Plan) -> String {
    let (head, foot) = (head(plan), foot(plan));
    let room = LIMIT.saturating_sub(head.len() + foot.len() + NOTE_ROOM);
    let is_open = plan.changes.len() <= UNFOLDED;
    let mut whole = String::new();
    for change in &plan.changes {
        whole += &fold(
            &heading(change),
            &fenced(&change::body(change, change::EffectDetail::Summary), usize::MAX).0,
            is_open,
        );
        if whole.len() > room {
            return format!("{head}{}{foot}", abridged(plan, room));
        }
    }
    format!("{head}{whole}{foot}")
}

fn head(plan: &Plan) -> String {
    let totals = wording::totals(plan, |_, words| words.into());
    let mut text = format!("### Lectern plan for {}\n\n**{totals}**\n\n", code(&wording::title(plan)));
    if let Some(warning) = wording::data_loss(plan) {
        text += &format!("> [!CAUTION]\n> {}\n\n", code(&warning));
    }
    let verdicts: Vec<_> = plan.policy.iter().map(wording::verdict).collect();
    let warnings: Vec<_> = plan.warnings.iter().map(|warning| format!("warning: {warning}")).collect();
    let unplanned = wording::unplanned(plan).collect();
    for (notices, noun) in [(verdicts, "more verdict"), (unplanned, "more failure"), (warnings, "more warning")] {
        notices.iter().take(8).for_each(|notice| text += &format!("- {}\n", code(notice)));
        if notices.len() > 8 {
            text += &format!("- and {}\n", wording::count(notices.len() - 8, noun));
        }
    }
    text + "\n"
}

fn foot(plan: &Plan) -> String {
    let mut text = String::new();
    if !plan.changes.is_empty() && !plan.outputs.is_empty() {
        text += &fold("Outputs", &fenced(&change::outputs(&plan.outputs), 4_000).0, false);
    }
    text + &format!("Digest: {}\n", code(&plan.digest))
}

/// Names as many changes as fit and spends the rest on diffs, the gravest first in both.
fn abridged(plan: &Plan, mut room: usize) -> String {
    let mut changes: Vec<_> = plan.changes.iter().collect();
    changes.sort_by_key(|change| (!change.loses_data, !matches!(change.action, Action::Delete | Action::Replace)));
    let mut parts = Vec::new();
    for change in &changes {
        let part = format!("<p>{}</p>\n\n", heading(change));
        let Some(left) = room.checked_sub(part.len()) else { break };
        room = left;
        parts.push(part);
    }
    let (named, mut complete) = (parts.len(), 0);
    for (index, (part, change)) in parts.iter_mut().zip(&changes).enumerate() {
        let share = (room / (named - index)).max(SHORTEST_DIFF);
        let (diff, is_whole) = fenced(&change::body(change, change::EffectDetail::Summary), share.saturating_sub(200));
        let folded = fold(&heading(change), &diff, false);
        let Some(left) = (room + part.len()).checked_sub(folded.len()) else { break };
        (room, *part) = (left, folded);
        complete += usize::from(is_whole);
    }
    format!(
        "> [!NOTE]\n> Cut to fit a comment, with data loss, deletions and replacements first: {} not listed, {} \
         shortened or left out. `lectern plan --format html` shows everything.\n\n{}",
        wording::count(changes.len() - named, "change"),
        wording::count(named - complete, "diff"),
        parts.concat(),
    )
}

/// HTML for one line of an HTML block, where Markdown is not read.
fn heading(change: &PlanChange) -> String {
    let name = escape_markup(&shorten(&escape(&change.address), 200));
    let kind = escape_markup(&shorten(&escape(&change.kind), 100));
    let loss = if change.loses_data { " <b>and loses data</b>" } else { "" };
    let sign = escape_markup(&sign(change.action).to_string());
    format!("<code>{sign} {name}</code> (<code>{kind}</code>) {}{loss}", wording::predicate(change))
}

fn fold(summary: &str, body: &str, is_open: bool) -> String {
    format!("<details{}><summary>{summary}</summary>\n\n{body}\n</details>\n\n", if is_open { " open" } else { "" })
}

/// A diff block of about `room` bytes at most, and whether it holds every line.
fn fenced(lines: &[Line], room: usize) -> (String, bool) {
    let (mut body, mut ticks, mut kept) = (String::new(), 3, 0);
    for line in lines {
        // GitHub colours by the first column, where `!` means changed.
        let sign = if matches!(line.sign, '~' | '±') { '!' } else { line.sign };
        let text = format!("{sign} {}{}{}\n", line.indent(), line.text(), line.alert_text());
        let needed = ticks.max(longest_backtick_run(&text) + 1);
        if body.len() + text.len() + 2 * needed > room {
            body += &format!("  # ({} cut)\n", wording::count(lines.len() - kept, "more line"));
            break;
        }
        (ticks, kept) = (needed, kept + 1);
        body += &text;
    }
    let fence = "`".repeat(ticks);
    (if body.is_empty() { body } else { format!("{fence}diff\n{body}{fence}\n") }, kept == lines.len())
}

/// A code span, in which nothing is a link, a mention or markup.
fn code(text: &str) -> String {
    let text = shorten(&escape(text), 300);
    let ticks = "`".repeat(longest_backtick_run(&text) + 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
