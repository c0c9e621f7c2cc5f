//! Access in a few plain lines, to be read before its details.

use std::collections::BTreeSet;

use super::describe::runs_arbitrary_code;
use super::scheme::{describe_route, describe_sources};
use crate::broker::http::{is_private_literal, parse_base};
use crate::broker::{excerpt, printable};
use crate::model::{Access, CommandTemplate, Endpoint, Mode, name_some};

/// Programs, hosts and credentials are always listed in full.
const MOST_PURPOSES: usize = 3;

pub struct SummaryLine {
    /// A word such as `reads`.
    pub topic: &'static str,
    pub text: String,
    /// It can run arbitrary code or lose data.
    pub dangerous: bool,
}

/// Leaves out a topic of which there is nothing to say.
pub fn summarize_access(access: &Access) -> Vec<SummaryLine> {
    let mut lines = Vec::new();
    let mut add = |topic, items: Vec<String>, dangerous| {
        let text = printable(items.join("; ").chars());
        lines.extend((!items.is_empty()).then_some(SummaryLine { topic, text, dangerous }));
    };
    let files = listed("project files that match", &access.files);
    let seen = listed("the variables", access.config_variables.values());
    add("reads", calls(access, Mode::Read).into_iter().chain(files).chain(seen).collect(), false);

    let mut rules = access.endpoints.values().flat_map(|endpoint| &endpoint.rules);
    let loses_data = rules.any(|rule| rule.loses_data) || access.commands.values().any(|command| command.loses_data);
    let mut changes = calls(access, Mode::Write);
    changes.extend(loses_data.then(|| "some of this loses data".to_owned()));
    add("changes", changes, loses_data);

    let programs: BTreeSet<_> = access.commands.values().map(describe_program).collect();
    add("runs", programs.into_iter().collect(), access.commands.values().any(runs_arbitrary_code));
    add("reaches", access.endpoints.iter().map(|(name, endpoint)| describe_address(name, endpoint)).collect(), false);

    let attached = access.endpoints.iter().filter_map(|(name, endpoint)| {
        let credential = endpoint.credential.as_ref()?;
        let sources = describe_sources(credential).unwrap_or("one that you bind".into());
        let route = describe_route(credential).map(|route| format!(" {route}")).unwrap_or_default();
        Some(format!("{sources}, sent to {}{route}", host(name, endpoint)))
    });
    let mut credentials: Vec<_> = attached.collect();
    credentials.extend(listed("for its commands:", &access.credentials));
    add("credentials", credentials, false);
    add("variables", Vec::from_iter(listed("for its commands:", &access.variables)), false);
    lines
}

fn listed<'a>(label: &str, items: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(String::as_str).collect();
    (!items.is_empty()).then(|| format!("{label} {}", items.join(", ")))
}

/// The requests and commands of one mode. A command goes by its author's words, and so is in quotes.
fn calls(access: &Access, mode: Mode) -> Vec<String> {
    let requests = access.endpoints.iter().filter_map(|(name, endpoint)| {
        let rules = endpoint.rules.iter().filter(|rule| rule.access == mode);
        let uses = rules.flat_map(|rule| rule.methods.iter().map(|it| (it, rule.pattern_and_conditions().1.phrase())));
        let uses: BTreeSet<_> = uses.collect();
        let widest = uses.iter().filter(|(method, when)| when.is_empty() || !uses.contains(&(*method, String::new())));
        let methods: BTreeSet<_> = widest.map(|(method, when)| format!("{method}{when}")).collect();
        (!methods.is_empty()).then(|| format!("{}, with {}", host(name, endpoint), Vec::from_iter(methods).join(", ")))
    });
    let commands = access.commands.iter().filter(|(_, command)| command.access == mode);
    let purposes: BTreeSet<_> = commands
        .map(|(name, command)| {
            format!("\"{}\"", excerpt(if command.description.is_empty() { name } else { &command.description }))
        })
        .collect();
    let commands =
        (!purposes.is_empty()).then(|| format!("by commands: {}", name_some(&purposes, purposes.len(), MOST_PURPOSES)));
    requests.chain(commands).collect()
}

fn describe_program(command: &CommandTemplate) -> String {
    let named = command.program_slot.iter().map(|_| "a program that you name");
    let mut text = command.program.iter().map(String::as_str).chain(named).collect::<Vec<_>>().join(" or ");
    text.extend(command.on_machine.then_some(" on the resource's machine"));
    text.extend(runs_arbitrary_code(command).then_some(" (can run arbitrary code)"));
    text
}

/// As parsed, so that the host shown is the host reached.
fn host(name: &str, endpoint: &Endpoint) -> String {
    let authority = |url: url::Url| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
    parse_base(&endpoint.url).map_or_else(|_| format!("<{name}>"), authority)
}

fn describe_address(name: &str, endpoint: &Endpoint) -> String {
    let mut text = match parse_base(&endpoint.url) {
        Ok(url) if is_private_literal(&url) => format!("{} (a private address)", url.as_str().trim_end_matches('/')),
        Ok(url) => url.as_str().trim_end_matches('/').to_owned(),
        Err(_) => format!("<{name}>, at a URL that you set"),
    };
    text.extend(endpoint.url_variable.as_ref().map(|variable| format!(", or the URL in {variable}")));
    text
}
