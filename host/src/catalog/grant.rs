//! Granting less than a manifest asks for, and telling what one grant has beyond another.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{Access, CommandTemplate, Endpoint, Mode, Problem, Result, Rule, did_you_mean, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restrictions {
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// Some of [`items`].
    #[serde(skip_serializing_if = "is_default")]
    pub deny: BTreeSet<String>,
}

impl Restrictions {
    pub fn apply(&self, asked: &Access) -> Access {
        let allowed = |mode| !self.read_only || mode == Mode::Read;
        filter(asked, allowed, &mut |item| !self.deny.contains(&item))
    }

    /// A misspelt item would silently grant what the user meant to withhold.
    pub fn check(&self, asked: &Access) -> Result<()> {
        let items = items(asked);
        let Some(stray) = self.deny.difference(&items).next() else { return Ok(()) };
        let all = || format!("it asks for: {}", Vec::from_iter(items.iter().cloned()).join(", "));
        let hint = did_you_mean(stray, items.iter().map(String::as_str)).unwrap_or_else(all);
        let problem = Problem::invalid(format!("it does not ask for `{stray}`, so that cannot be denied"));
        Err(if items.is_empty() { problem } else { problem.hint(hint) })
    }

    pub fn and(&self, other: &Self) -> Self {
        Self { read_only: self.read_only || other.read_only, deny: &self.deny | &other.deny }
    }
}

/// The names under which parts of a request can be denied.
pub fn items(access: &Access) -> BTreeSet<String> {
    let mut items = BTreeSet::new();
    filter(access, |_| true, &mut |item| {
        items.insert(item);
        true
    });
    items
}

fn filter(access: &Access, allowed: impl Fn(Mode) -> bool, keep: &mut impl FnMut(String) -> bool) -> Access {
    let mut kept = access.clone();
    kept.endpoints.retain(|name, endpoint| {
        endpoint.rules.retain_mut(|rule| {
            rule.methods.retain(|method| keep(format!("endpoint:{name}:{method}")));
            allowed(rule.access) && !rule.methods.is_empty()
        });
        keep(format!("endpoint:{name}")) && !endpoint.rules.is_empty()
    });
    kept.commands.retain(|name, command| keep(format!("command:{name}")) && allowed(command.access));
    kept.files.retain(|glob| keep(format!("files:{glob}")));

    let mut keep_variable = |name: &String| keep(format!("variable:{name}"));
    kept.variables.retain(&mut keep_variable);
    kept.credentials.retain(&mut keep_variable);
    kept.config_variables.retain(|_, name| keep_variable(name));
    for endpoint in kept.endpoints.values_mut() {
        endpoint.credential = endpoint.credential.as_ref().map(|it| it.keeping_variables(&mut keep_variable));
        endpoint.url_variable.take_if(|name| !keep_variable(name));
    }
    kept
}

/// What `access` allows that `other` does not. In doubt, an item counts.
pub fn beyond(access: &Access, other: &Access) -> Access {
    let mut extra = access.clone();
    extra.endpoints.retain(|name, endpoint| {
        if let Some(known) = other.endpoints.get(name).filter(|known| reaches_no_further(endpoint, known)) {
            let rules = endpoint.rules.clone();
            endpoint.rules.retain_mut(|rule| {
                let whole = rule.clone();
                rule.methods.retain(|method| {
                    !known.rules.iter().any(|known| rule_covers(known, &whole, method))
                        || drops_warning(&known.rules, &rules, &whole, method)
                });
                !rule.methods.is_empty()
            });
        }
        !endpoint.rules.is_empty()
    });
    let unlabelled = |command: &CommandTemplate| CommandTemplate { description: String::new(), ..command.clone() };
    extra.commands.retain(|name, command| other.commands.get(name).map(unlabelled) != Some(unlabelled(command)));
    extra.variables.retain(|name| !other.variables.contains(name));
    extra.credentials.retain(|name| !other.credentials.contains(name));
    extra.config_variables.retain(|field, name| other.config_variables.get(field) != Some(name));
    extra.files.retain(|glob| !other.files.contains(glob));
    extra
}

/// Whether it has the same address and credential, or fewer ways to get them.
fn reaches_no_further(endpoint: &Endpoint, known: &Endpoint) -> bool {
    let within = |variable: &Option<String>, known: &Option<String>| variable.is_none() || variable == known;
    endpoint.url == known.url
        && within(&endpoint.url_variable, &known.url_variable)
        && endpoint
            .credential
            .as_ref()
            .is_none_or(|new| known.credential.as_ref().is_some_and(|known| new.is_within(known)))
}

/// A write that becomes a read, or stops being marked as losing data, needs less approval than before.
fn rule_covers(known: &Rule, rule: &Rule, method: &String) -> bool {
    known.access == rule.access
        && (rule.loses_data || !known.loses_data)
        && known.methods.contains(method)
        && requests_cover(known, rule)
}

/// Whether `rule` allows requests that one of the `known` rules marked as losing data, and none of `rules` does.
fn drops_warning(known: &[Rule], rules: &[Rule], rule: &Rule, method: &String) -> bool {
    let warns = |it: &&Rule| it.loses_data && it.methods.contains(method);
    let is_kept = |old: &Rule| rules.iter().filter(warns).any(|new| requests_cover(new, old));
    let may_overlap = |old: &Rule| paths_overlap(&segments(rule), &segments(old));
    rule.access == Mode::Write
        && !rule.loses_data
        && known.iter().filter(warns).any(|old| may_overlap(old) && !is_kept(old))
}

fn segments(rule: &Rule) -> Vec<&str> {
    rule.pattern_and_conditions().0.split('/').filter(|part| !part.is_empty()).collect()
}

/// Whether some path may fit both.
fn paths_overlap(one: &[&str], other: &[&str]) -> bool {
    match (one, other) {
        (["**"], _) | (_, ["**"]) | ([], []) => true,
        ([first, one @ ..], [second, other @ ..]) => {
            let verbs = [first, second].map(|part| part.rsplit_once(':').map(|(_, verb)| verb));
            let is_open = [first, second].iter().any(|part| part.starts_with("*:")) && verbs[0] == verbs[1];
            (first == second || *first == "*" || *second == "*" || is_open) && paths_overlap(one, other)
        }
        _ => false,
    }
}

fn requests_cover(wide: &Rule, narrow: &Rule) -> bool {
    paths_cover(wide, narrow) && wide.pattern_and_conditions().1.covers(&narrow.pattern_and_conditions().1)
}

fn paths_cover(wide: &Rule, narrow: &Rule) -> bool {
    let parts = |rule| Vec::from_iter(Rule::pattern_and_conditions(rule).0.split('/'));
    path_covers(&parts(wide), &parts(narrow))
}

fn path_covers(wide: &[&str], narrow: &[&str]) -> bool {
    match (wide, narrow) {
        (["**"], _) | ([] | [""], []) => true,
        ([first, wide @ ..], [other, narrow @ ..]) => {
            (first == other || (*first == "*" && !matches!(*other, "**" | ""))) && path_covers(wide, narrow)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Json;

    fn document() -> Json {
        json!({
            "endpoints": {"api": {
                "url": "https://dns.example.com",
                "url_variable": "DNS_URL",
                "credential": {"variable": "DNS_TOKEN", "header": "Authorization"},
                "rules": [
                    {"access": "read", "methods": ["GET"], "path": "/zones/*"},
                    {"access": "write", "methods": ["PUT", "DELETE"], "path": "/zones/**", "loses_data": true},
                ],
            }},
            "commands": {"flush": {"access": "write", "description": "empties", "program": ["rndc"], "args": ["flush"]}},
            "credentials": ["DNS_TOKEN"],
            "files": ["zones/*"],
        })
    }

    fn asked() -> Access {
        serde_json::from_value(document()).unwrap()
    }

    fn widens(pointer: &str, value: Json) -> bool {
        let mut changed = document();
        *changed.pointer_mut(pointer).unwrap() = value;
        beyond(&serde_json::from_value(changed).unwrap(), &asked()) != Access::default()
    }

    #[test]
    fn denying_any_item_removes_it_and_adds_nothing() {
        assert_eq!(items(&asked()).len(), 8);
        for item in items(&asked()) {
            let grant = Restrictions { read_only: false, deny: [item.clone()].into() }.apply(&asked());
            assert!(!items(&grant).contains(&item), "{item}");
            assert_eq!(beyond(&grant, &asked()), Access::default(), "{item}");
            assert_ne!(beyond(&asked(), &grant), Access::default(), "{item}");
        }
    }

    #[test]
    fn read_only_keeps_no_write() {
        let grant = Restrictions { read_only: true, deny: BTreeSet::new() }.apply(&asked());
        assert!(grant.commands.is_empty());
        assert_eq!(grant.endpoints["api"].rules, asked().endpoints["api"].rules[..1]);
    }

    #[test]
    fn each_way_to_reach_further_widens() {
        assert!(widens("/endpoints/api/url", json!("https://other.example.com")));
        assert!(widens("/endpoints/api/url_variable", json!("OTHER_URL")));
        assert!(widens("/endpoints/api/credential/variable", json!("RENDER_API_KEY")));
        assert!(widens("/endpoints/api/credential/header", json!("X-Echo")));
        assert!(widens("/endpoints/api/rules/0/path", json!("/zones/**")));
        assert!(widens("/endpoints/api/rules/0/methods", json!(["GET", "POST"])));
        assert!(widens("/endpoints/api/rules/1/access", json!("read")));
        assert!(widens("/endpoints/api/rules/1/loses_data", json!(false)));
        assert!(widens("/commands/flush/args", json!(["stop"])));
        assert!(widens("/files", json!(["**"])));
    }

    #[test]
    fn a_looser_condition_or_a_narrower_warning_widens() {
        let access = |read: Json, warned: Json| -> Access {
            let rules = json!([
                {"access": "read", "methods": ["POST"], "path": "/", "when": read},
                {"access": "write", "methods": ["POST"], "path": "/"},
                {"access": "write", "methods": ["POST"], "path": "/", "when": warned, "loses_data": true},
            ]);
            serde_json::from_value(json!({"endpoints": {"api": {"url": "", "rules": rules}}})).unwrap()
        };
        let action = |values: Json| json!({"form": {"Action": values}});
        let (read, warned) = (action(json!(["Get*", "List"])), action(json!("Delete*")));
        let widens = |new| beyond(&new, &access(read.clone(), warned.clone())) != Access::default();
        for looser in [json!({}), action(json!("G*")), action(json!("List*")), json!({"query": {"Action": "List"}})] {
            assert!(widens(access(looser.clone(), warned.clone())), "{looser}");
        }
        for tighter in [read.clone(), action(json!("GetUser*")), action(json!(["GetUser", "List"]))] {
            assert!(!widens(access(tighter.clone(), warned.clone())), "{tighter}");
        }
        assert!(widens(access(read.clone(), action(json!("DeleteUser")))));
    }

    #[test]
    fn a_dropped_warning_widens_wherever_the_paths_overlap() {
        let widens = |allowed: &str, warned: &str| {
            let rule = |path, loses_data| json!({"access": "write", "methods": ["POST"], "path": path, "loses_data": loses_data});
            let access = |rules: Json| -> Access {
                serde_json::from_value(json!({"endpoints": {"api": {"url": "", "rules": rules}}})).unwrap()
            };
            let old = access(json!([rule(allowed, false), rule(warned, true)]));
            beyond(&access(json!([rule(allowed, false)])), &old) != Access::default()
        };
        assert!(widens("/vms/**", "/*/*/wipe") && widens("/vms/*/", "/*/a") && widens("/vms/a:wipe", "/vms/*:wipe"));
        assert!(!widens("/vms/**", "/disks/*") && !widens("/vms/*:start", "/vms/*:wipe") && !widens("/*", "/*/*"));
    }

    #[test]
    fn narrowing_and_rewording_do_not_widen() {
        assert!(!widens("/endpoints/api/rules/0/path", json!("/zones/main")));
        assert!(!widens("/endpoints/api/rules/1/path", json!("/zones/*/records")));
        assert!(!widens("/endpoints/api/credential", Json::Null));
        assert!(!widens("/commands/flush/description", json!("empties the cache")));
    }
}
