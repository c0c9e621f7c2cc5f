//! A plan as one self-contained page.

mod graph;

use base64::Engine;
use sha2::{Digest, Sha256};

use super::line::{Line, Tone, sign};
use super::{change, escape, wording};
use crate::model::{Decision, Mode, Plan, PlanChange, PlanLexicon};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

pub fn plan_html(plan: &Plan) -> String {
    let title = escape_markup(&wording::title(plan));
    let totals = wording::totals(plan, |action, words| format!("<b class=\"{}\">{words}</b>", class(Tone::of(action))));
    let (digest, notices) = (text(&plan.digest), notices(plan));
    let mut sections = String::new();
    if !plan.changes.is_empty() {
        let changes: String = plan.changes.iter().enumerate().map(|(i, change)| article(i, change, plan)).collect();
        sections += &format!(
            "<section id=\"graph\"><h2>Order</h2><p class=\"faint\">A change waits for those that point at it.</p>\
             <div class=\"canvas\">{}</div></section>\n\
             <section id=\"changes\"><h2>Changes</h2><div class=\"tools\">\
             <input id=\"search\" type=\"search\" placeholder=\"Search addresses, diffs and effects\" \
             aria-label=\"Search the changes\"><button id=\"fold\" type=\"button\">Fold or unfold all</button>\
             <output id=\"matches\" class=\"faint\"></output></div>\n{changes}</section>\n",
            graph::svg(&plan.changes),
        );
    }
    if !plan.outputs.is_empty() {
        sections +=
            &format!("<section id=\"outputs\"><h2>Outputs</h2>{}</section>\n", pre(&change::outputs(&plan.outputs)));
    }
    let lexicons: String = plan.lexicons.iter().map(|(name, lexicon)| access(name, lexicon)).collect();
    // Should escaping ever fail, the browser still runs and loads nothing but the page's own script and style.
    let (script_hash, style_hash) = (hash(SCRIPT), hash(STYLE));
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; base-uri 'none'; \
         form-action 'none'; script-src '{script_hash}'; style-src '{style_hash}'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>Lectern plan for {title}</title><style>{STYLE}</style></head>\n\
         <body><header><h1>Lectern plan for {title}</h1><p id=\"totals\">{totals}</p>\
         <p class=\"faint\">Digest <code id=\"digest\">{digest}</code></p>{notices}</header>\n\
         <main>{sections}<section id=\"access\"><h2>What each lexicon may do</h2>{lexicons}</section></main>\n\
         <script>{SCRIPT}</script></body></html>\n"
    )
}

pub(super) fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

fn text(raw: &str) -> String {
    escape_markup(&escape(raw))
}

fn hash(source: &str) -> String {
    format!("sha256-{}", base64::engine::general_purpose::STANDARD.encode(Sha256::digest(source)))
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Faint => "faint",
        Tone::Added => "added",
        Tone::Removed => "removed",
        Tone::Changed => "changed",
        Tone::Replaced => "replaced",
        Tone::Neutral => "neutral",
        Tone::Danger => "danger",
    }
}

fn notices(plan: &Plan) -> String {
    let loss = wording::data_loss(plan).map(|warning| (Tone::Danger, warning));
    let verdicts = plan.policy.iter().map(|verdict| {
        (if verdict.decision == Decision::Allow { Tone::Added } else { Tone::Danger }, wording::verdict(verdict))
    });
    let warnings = plan.warnings.iter().map(|warning| (Tone::Changed, format!("warning: {warning}")));
    let notice = |(tone, words): (Tone, String)| {
        format!("<p class=\"notice {}\">{}</p>", class(tone), words.lines().map(text).collect::<Vec<_>>().join("<br>"))
    };
    let unplanned = wording::unplanned(plan).map(|sentence| (Tone::Danger, sentence));
    loss.into_iter().chain(verdicts).chain(unplanned).chain(warnings).map(notice).collect()
}

fn article(index: usize, change: &PlanChange, plan: &Plan) -> String {
    let effects = match change.effects.len() {
        0 => String::new(),
        number => format!(
            "<details class=\"effects\"><summary>{} in full</summary>{}</details>",
            wording::count(number, "effect"),
            pre(&change::effects(change)),
        ),
    };
    format!(
        "<details class=\"change {tone}\" id=\"change-{index}\"{open}><summary>{sign} <code>{address}</code> \
         <span class=\"faint\">({kind})</span> {predicate}{loss}</summary>{body}{effects}</details>\n",
        tone = class(Tone::of(change.action)),
        open = if plan.changes.len() <= 200 { " open" } else { "" },
        sign = text(&sign(change.action).to_string()),
        address = text(&change.address),
        kind = text(&change.kind),
        predicate = wording::predicate(change),
        loss = if change.loses_data { " <span class=\"danger\">and loses data</span>" } else { "" },
        body = pre(&change::body(change, change::EffectDetail::Summary)),
    )
}

fn pre(lines: &[Line]) -> String {
    let draw = |line: &Line| {
        let words = escape_markup(&format!("{}{} {}", line.indent(), line.sign, line.text()));
        let alert = line.alert.map(|_| format!("<b class=\"danger\">{}</b>", line.alert_text())).unwrap_or_default();
        format!("<span class=\"{}\">{words}{alert}\n</span>", class(line.tone))
    };
    format!("<pre>{}</pre>", lines.iter().map(draw).collect::<String>())
}

fn access(name: &str, lexicon: &PlanLexicon) -> String {
    let list = |mode, heading| {
        let lines = lexicon.access.iter().filter(|line| line.access == mode);
        let items: String = lines
            .map(|line| {
                format!("<li{}>{}</li>", if line.dangerous { " class=\"danger\"" } else { "" }, text(&line.text))
            })
            .collect();
        format!("<div><h4>{heading}</h4><ul>{}</ul></div>", if items.is_empty() { "<li>nothing</li>" } else { &items })
    };
    format!(
        "<details class=\"lexicon\" open><summary><code>{}</code> {} <span class=\"faint\">SHA-256 {}</span></summary>\
         <div class=\"grants\">{}{}</div></details>\n",
        text(name),
        text(&lexicon.version),
        text(&lexicon.sha256),
        list(Mode::Read, "Reads, at any time"),
        list(Mode::Write, "Writes, only as approved effects"),
    )
}
