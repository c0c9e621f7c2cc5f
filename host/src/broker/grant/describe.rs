//! Access in plain words, for consent and for reviewers.

use super::scheme::{describe_route, describe_sources};
use super::{is_shell, runs_any};
use crate::broker::http::{is_private_literal, parse_base};
use crate::broker::{excerpt, printable};
use crate::model::{Access, AccessLine, CommandTemplate, Endpoint, Mode, Slot, Word, sha256};

/// Programs that run whatever their arguments or input say, besides shells.
const INTERPRETERS: &[&str] = &[
    "awk",
    "bun",
    "busybox",
    "cargo",
    "chroot",
    "deno",
    "doas",
    "docker",
    "env",
    "expect",
    "find",
    "fish",
    "gawk",
    "git",
    "go",
    "java",
    "kubectl",
    "lua",
    "make",
    "nice",
    "node",
    "nohup",
    "npm",
    "npx",
    "nsenter",
    "osascript",
    "perl",
    "php",
    "pip",
    "podman",
    "pwsh",
    "python",
    "rsync",
    "ruby",
    "sed",
    "setsid",
    "ssh",
    "su",
    "sudo",
    "systemd-run",
    "tar",
    "tclsh",
    "timeout",
    "uv",
    "xargs",
];
/// A longer literal, such as a script, is shown by its hash.
const LONGEST_LITERAL: usize = 120;

/// Access in plain words, reads first. A command that can run arbitrary code is flagged.
pub fn describe_access(access: &Access) -> Vec<AccessLine> {
    let read = |text: String| AccessLine { access: Mode::Read, text, dangerous: false };
    let mut lines: Vec<_> =
        access.endpoints.iter().flat_map(|(name, endpoint)| describe_endpoint(name, endpoint)).collect();
    lines.extend(access.commands.iter().map(|(name, template)| describe_command(name, template)));
    lines.extend(access.files.iter().map(|glob| read(format!("read the project's files that match {glob}"))));
    lines.extend(access.config_variables.values().map(|name| read(format!("see the variable {name}"))));
    for (what, names) in [("variables", &access.variables), ("credentials", &access.credentials)] {
        lines.extend(
            (!names.is_empty()).then(|| read(format!("pass these {what} to its commands: {}", names.join(", ")))),
        );
    }
    lines.iter_mut().for_each(|line| line.text = printable(line.text.chars()));
    lines.sort_by_key(|line| line.access);
    lines
}

fn describe_endpoint(name: &str, endpoint: &Endpoint) -> Vec<AccessLine> {
    // As parsed, so that the host shown is the host reached.
    let url = parse_base(&endpoint.url).ok();
    let base = url.as_ref().map_or_else(|| format!("<{name}>"), |url| url.as_str().trim_end_matches('/').to_owned());
    let mut notes = String::new();
    if let Some(credential) = &endpoint.credential {
        notes += &format!(
            ", with the credential {}",
            describe_sources(credential).map_or("that you bind".into(), |sources| format!("in {sources}"))
        );
        notes.extend(describe_route(credential).map(|route| format!(" {route}")));
    }
    notes.extend(endpoint.url_variable.as_ref().map(|variable| format!(", or at the URL in {variable}")));
    notes.extend(url.filter(is_private_literal).map(|_| " (a private address)"));
    let lines = endpoint.rules.iter().map(|rule| {
        let loses = if rule.loses_data { " (loses data)" } else { "" };
        let (path, conditions) = rule.pattern_and_conditions();
        let (methods, path) = (rule.methods.join(", "), path.trim_start_matches('/'));
        let text = format!("{methods} {base}/{path}{}{notes}{loses}", conditions.phrase());
        AccessLine { access: rule.access, text, dangerous: rule.loses_data }
    });
    lines.collect()
}

fn describe_command(name: &str, template: &CommandTemplate) -> AccessLine {
    let program = template.program_slot.iter().map(|slot| placeholder(template, slot));
    let program = program.chain(template.program.iter().cloned()).collect::<Vec<_>>().join("|");
    let env = template.env.iter().map(|(name, word)| format!("{name}={}", describe_word(template, word)));
    let args = template.args.iter().map(|word| describe_word(template, word));
    let stdin = template.stdin_slot.iter().map(|slot| format!("< {}", placeholder(template, slot)));
    let line: Vec<_> = env.chain([program]).chain(args).chain(stdin).collect();

    let place = if template.on_machine { " on the resource's machine" } else { "" };
    let mut text = format!("run `{}`{place}", line.join(" "));
    let purpose = if template.description.is_empty() { name } else { &template.description };
    text += &format!(": {}", excerpt(purpose));
    let arbitrary = runs_arbitrary_code(template);
    text.extend(arbitrary.then_some(" (can run arbitrary code)"));
    text.extend(template.loses_data.then_some(" (loses data)"));
    AccessLine { access: template.access, text, dangerous: arbitrary || template.loses_data }
}

/// Even a fixed script is its author's code, running outside the sandbox.
pub(super) fn runs_arbitrary_code(template: &CommandTemplate) -> bool {
    is_shell(template) || runs_any(template, INTERPRETERS) || template.program_slot.is_some()
}

fn describe_word(template: &CommandTemplate, word: &Word) -> String {
    match word {
        Word::Literal(text) if text.len() > LONGEST_LITERAL => {
            format!("<fixed text {}>", &sha256(text.as_bytes())[..12])
        }
        Word::Literal(text) => shell_words::quote(text).into_owned(),
        Word::Slot(word) if template.slots.get(&word.slot) == Some(&Slot::Flag) => {
            format!("[{}{}]", word.prefix, word.suffix)
        }
        Word::Slot(word) => format!("{}{}{}", word.prefix, placeholder(template, &word.slot), word.suffix),
    }
}

fn placeholder(template: &CommandTemplate, name: &str) -> String {
    match template.slots.get(name) {
        Some(Slot::Declared { from, .. }) => {
            format!("<your {}>", from.first().and_then(|pointer| pointer.rsplit('/').next()).unwrap_or(name))
        }
        Some(Slot::Texts { .. }) => format!("<{name}…>"),
        _ => format!("<{name}>"),
    }
}
