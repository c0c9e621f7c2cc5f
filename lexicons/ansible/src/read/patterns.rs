//! Ranges in host names, and the patterns of `hosts:`.

use regex_lite::Regex;

use super::inventory::{ALL, Hosts, Inventory};
use crate::Carried;

const LONGEST_RANGE: usize = 10_000;

pub fn is_localhost(name: &str) -> bool {
    matches!(name, "localhost" | "127.0.0.1")
}

/// The names that `web[01:03]` or `db-[a:c]` stands for.
pub fn expand_ranges(pattern: &str) -> Carried<Vec<String>> {
    let Some((head, rest)) = pattern.split_once('[') else { return Ok(vec![pattern.into()]) };
    let faulty = || format!("`{pattern}` is not a range such as `web[01:10]`, of at most {LONGEST_RANGE} names");
    let (range, tail) = rest.split_once(']').ok_or_else(faulty)?;
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|step| *step > 0).ok_or_else(faulty)?),
        _ => return Err(faulty()),
    };
    let middles: Vec<_> =
        match (format!("0{first}").parse::<usize>(), last.parse(), first.parse::<char>(), last.parse()) {
            (Ok(from), Ok(to), ..) => {
                let width = if first.starts_with('0') { first.len() } else { 0 };
                (from..=to).step_by(step).take(LONGEST_RANGE + 1).map(|number| format!("{number:0width$}")).collect()
            }
            (_, _, Ok(from), Ok(to)) => (from..=to).step_by(step).map(String::from).collect(),
            _ => return Err(faulty()),
        };
    let tails = expand_ranges(tail)?;
    if !(1..=LONGEST_RANGE).contains(&(middles.len() * tails.len())) {
        return Err(faulty());
    }
    Ok(middles.iter().flat_map(|middle| tails.iter().map(move |tail| format!("{head}{middle}{tail}"))).collect())
}

/// A regular expression for a whole name with `*` and `?` in it.
pub fn glob(pattern: &str) -> Carried<Regex> {
    let escaped = regex_lite::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("^{}$", escaped.replace(r"\[", "[").replace(r"\]", "]").replace(r"\-", "-")))
        .map_err(|_| format!("`{pattern}` is not a valid pattern"))
}

/// The parts of a pattern, which commas separate, or else colons outside brackets.
pub fn terms(pattern: &str) -> Vec<&str> {
    if pattern.contains(',') {
        return pattern.split(',').map(str::trim).filter(|term| !term.is_empty()).collect();
    }
    let mut is_inside = false;
    let separates = |c: char| {
        is_inside = c == '[' || (is_inside && c != ']');
        !is_inside && matches!(c, ':' | ' ')
    };
    pattern.split(separates).filter(|term| !term.is_empty()).collect()
}

pub fn select(inventory: &Inventory, pattern: &str) -> Carried<Hosts> {
    let (limits, mut wanted): (Vec<_>, Vec<_>) = terms(pattern).into_iter().partition(|it| it.starts_with(['&', '!']));
    wanted.extend(wanted.is_empty().then_some(ALL));
    let mut hosts = Hosts::new();
    for term in wanted {
        hosts.extend(matching(inventory, term)?);
    }
    for term in limits {
        let others = matching(inventory, &term[1..])?;
        hosts.retain(|host| others.contains(host) == term.starts_with('&'));
    }
    Ok(hosts)
}

fn matching(inventory: &Inventory, term: &str) -> Carried<Vec<usize>> {
    if let Some((name, range)) = term.strip_suffix(']').and_then(|rest| rest.split_once('['))
        && !term.starts_with('~')
        && range.chars().all(|c| c.is_ascii_digit() || matches!(c, ':' | '-'))
    {
        let all = matching(inventory, name)?;
        let (first, last) = range.split_once(':').unwrap_or((range, range));
        let position = |text: &str, default: isize| match text.parse().unwrap_or(default) {
            at @ ..0 => all.len().saturating_add_signed(at),
            at => at.unsigned_abs(),
        };
        return Ok(all.iter().copied().take(position(last, -1) + 1).skip(position(first, 0)).collect());
    }
    let pattern = match term.strip_prefix('~') {
        Some(regex) => Regex::new(&format!("^(?:{regex})")).map_err(|_| format!("`{term}` is not a valid pattern"))?,
        None => glob(term)?,
    };
    let groups = inventory.groups.iter().filter(|group| pattern.is_match(&group.name));
    let hosts = inventory.hosts.iter().enumerate().filter(|(_, host)| {
        (!host.is_implicit && pattern.is_match(&host.name)) || (is_localhost(term) && is_localhost(&host.name))
    });
    Ok(groups.flat_map(|group| group.members.iter().copied()).chain(hosts.map(|(index, _)| index)).collect())
}
