use std::collections::BTreeSet;

use lectern_sdk::{Json, Problem, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use super::traffic::{ANY, Stored, Traffic, Verdict, address, ports};
use super::{CHANGE_FIREWALL, Firewall, check_connection};
use crate::context::{Context, fields, only_declared};
use crate::draft::Draft;
use crate::fields::{OneLine, at_most_one, invalid, is_word};
use crate::names::member;
use crate::objects::shared;
use crate::resource::Resource;

/// One rule of the firewall ufw. The first rule that matches a connection decides, and a new rule goes last.
#[derive(Deserialize, JsonSchema)]
pub struct UfwRule {
    /// What becomes of the traffic. `limit` allows five connections from one address in 30 seconds. The default
    /// is `allow`. With `state: absent`, only such a rule is deleted, and by default an `allow` or a `limit`.
    rule: Option<Rule>,
    /// Whether the traffic comes to the machine or leaves it.
    #[serde(default)]
    direction: Direction,
    /// The port that it goes to: a number, a service's name, or numbers and `FIRST:LAST` ranges with commas.
    port: Option<OneLine>,
    /// Such as `tcp` or `udp`. Several ports need one.
    proto: Option<String>,
    /// The address or network that it comes from.
    from: Option<String>,
    /// The port or ports that it comes from, by number.
    from_port: Option<OneLine>,
    /// The address or network that it goes to.
    to: Option<String>,
    /// One of the profiles that `ufw app list` shows, in place of `port` and `proto`.
    app: Option<String>,
    /// The network interface that it passes.
    interface: Option<String>,
    /// Applies to traffic that the machine forwards.
    #[serde(default)]
    route: bool,
    /// Logs each new connection.
    #[serde(default)]
    log: bool,
    /// A remark for `ufw status`.
    comment: Option<OneLine>,
    /// Puts a new rule before all others.
    #[serde(default)]
    first: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Rule {
    #[default]
    Allow,
    Deny,
    Reject,
    Limit,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Direction {
    #[default]
    In,
    Out,
}

const CLASS: &str = "firewall-rules";

fn object(traffic: &Traffic) -> String {
    member(CLASS, &json!(traffic.identity()).to_string())
}

fn stored<'a>(firewall: &'a Firewall, traffic: &[Traffic]) -> Vec<&'a Stored> {
    firewall.rules.iter().filter(|rule| traffic.iter().any(|it| it.identity() == rule.traffic.identity())).collect()
}

/// ufw deletes a rule only if it is told its verdict. One that an upstream may yet add is taken to have the `likely` one.
fn remove(cx: &Context, traffic: &Traffic, found: &[&Stored], likely: Verdict) -> (Draft, Vec<Vec<String>>) {
    // Once a profile is gone, only the stored spelling finds its rule.
    let traffic = &Traffic { app: found.first().map_or(traffic, |rule| &rule.traffic).app.clone(), ..traffic.clone() };
    let mut verdicts: BTreeSet<_> = found.iter().map(|rule| rule.verdict.clone()).collect();
    let (mut draft, before) = (Draft::default(), verdicts.first().map(|verdict| json!({"rule": verdict.rule})));
    if draft.compare(cx, &traffic.describe(), before, None) && verdicts.is_empty() {
        verdicts.insert(likely);
    }
    let commands: Vec<_> = verdicts.iter().map(|verdict| traffic.words(Some("delete"), verdict)).collect();
    commands.iter().for_each(|words| draft.effect(CHANGE_FIREWALL.step().flag("check", true).list("rule", words)));
    (draft, commands)
}

/// ufw looks for its keywords among all its arguments, so such a comment gets a space, which is not compared.
fn as_argument(comment: &str) -> String {
    match comment {
        "in" | "out" | "log" | "log-all" | "delete" => format!("{comment} "),
        _ if comment.starts_with('-') => format!(" {comment}"),
        _ => comment.into(),
    }
}

impl UfwRule {
    /// For a `route`, ufw looks for the direction in the text of the whole command.
    fn comment_reads_as_a_direction(&self) -> bool {
        let text = format!(" {}", as_argument(self.comment.as_deref().unwrap_or_default()));
        let phrases = if self.interface.is_some() { [" in on ", " out on "] } else { [" in ", " out "] };
        self.route && phrases.iter().any(|phrase| text.contains(phrase))
    }

    fn verdict(&self) -> Verdict {
        let rule = ["allow", "deny", "reject", "limit"][self.rule.unwrap_or_default() as usize];
        Verdict { rule: rule.into(), log: self.log.then(|| "log".into()) }
    }

    fn service(&self) -> Option<&str> {
        self.port.as_deref().filter(|port| *port != ANY && port.starts_with(|c: char| c.is_ascii_alphabetic()))
    }

    /// As declared, so a service still has its name.
    fn traffic(&self) -> Result<Traffic> {
        let part = |field, text: Option<&str>, canonical: fn(&str) -> Option<String>, what| {
            let text = text.unwrap_or(ANY);
            canonical(text).ok_or_else(|| invalid(field, format!("{text:?} is not {what}")))
        };
        let word: fn(&str) -> Option<String> = |text| is_word(text, "._-+").then(|| text.into());
        let direction = ["in", "out"][self.direction as usize];
        let traffic = Traffic {
            route: self.route,
            way: match self.interface.as_deref() {
                None if self.route => "in".into(),
                None => direction.into(),
                interface => format!("{direction}_{}", part("interface", interface, word, "an interface")?),
            },
            proto: part("proto", self.proto.as_deref(), word, "a protocol")?.to_lowercase(),
            from: part("from", self.from.as_deref(), address, "an address or a network")?,
            from_port: part("from_port", self.from_port.as_deref(), ports, "a list of ports")?,
            to: part("to", self.to.as_deref(), address, "an address or a network")?,
            port: part(
                "port",
                self.port.as_deref(),
                if self.service().is_some() { word } else { ports },
                "a list of ports",
            )?,
            app: self.app.clone(),
        };
        let is_several = |ports: &str| ports.contains([',', ':']);
        for (field, value) in [("port", &traffic.port), ("proto", &traffic.proto), ("from_port", &traffic.from_port)] {
            at_most_one(&[("app", self.app.is_some()), (field, value != ANY)])?;
        }
        match () {
            () if traffic.proto == ANY && (is_several(&traffic.port) || is_several(&traffic.from_port)) => {
                Err(invalid("port", "several ports need a `proto`, `tcp` or `udp`"))
            }
            () if traffic.from != ANY
                && traffic.to != ANY
                && traffic.from.contains(':') != traffic.to.contains(':') =>
            {
                Err(invalid("to", "`from` and `to` must both be IPv4 or both be IPv6"))
            }
            () if self.app.as_ref().is_some_and(|app| !is_word(app, " ._-+")) => {
                Err(invalid("app", "this is not a profile's name"))
            }
            () if self.comment.as_ref().is_some_and(|comment| comment.contains('\'') || comment.starts_with('-')) => {
                Err(invalid("comment", "ufw takes no comment that holds a `'` or starts with a `-`"))
            }
            () if self.comment_reads_as_a_direction() => {
                Err(invalid("comment", "with `route`, ufw would take this comment's `in` or `out` for a direction"))
            }
            () => Ok(traffic),
        }
    }

    /// The traffic as ufw stores it. There is none for a service that the machine does not know yet.
    fn resolve(&self, cx: &Context, firewall: &Firewall, declared: &Traffic) -> Result<Vec<Traffic>> {
        let mut traffic = declared.clone();
        if let Some(service) = self.service() {
            let known: Vec<_> = firewall.service.iter().filter_map(|it| it.split_once('/')).collect();
            let Some((port, proto)) = known.iter().find(|(_, proto)| [ANY, proto].contains(&&*declared.proto)) else {
                cx.tolerate(Problem::failed(format!("the machine knows no such service: {service}")).field("/port"))?;
                return Ok(Vec::new());
            };
            traffic.port = port.to_string();
            if known.len() == 1 {
                traffic.proto = proto.to_string();
            }
        }
        Ok(traffic.in_each_family(firewall.setting("IPV6") != "no"))
    }

    async fn converge(
        &self,
        cx: &Context<'_>,
        firewall: &Firewall,
        declared: &Traffic,
        each: &[Traffic],
    ) -> Result<Draft> {
        let (verdict, found) = (self.verdict(), stored(firewall, each));
        let is_missing = |traffic: &Traffic| found.iter().all(|rule| rule.traffic.identity() != traffic.identity());
        for traffic in each {
            let mut rule = shared(is_missing(traffic));
            rule.sets.extend([("rule".into(), verdict.rule.clone()), ("log".into(), self.log.to_string())]);
            rule.sets.extend(self.comment.as_ref().map(|comment| ("comment".into(), comment.to_string())));
            cx.objects.hold(object(traffic), rule);
        }
        let comment = self.comment.as_deref().map(str::trim);
        let after = fields([("rule", json!(verdict.rule)), ("log", json!(self.log)), ("comment", json!(comment))]);
        let describe = |it: &&Stored| {
            only_declared(
                json!({"rule": it.verdict.rule, "log": it.verdict.log.is_some(), "comment": it.comment.trim()}),
                &after,
            )
        };
        let mut draft = Draft { is_new: each.is_empty() || each.iter().any(is_missing), ..Draft::default() };
        let differing = found.iter().map(describe).find(|before| *before != after);
        let before = (!draft.is_new).then(|| differing.unwrap_or_else(|| after.clone()));
        if !draft.compare(cx, &declared.describe(), before, Some(after)) {
            return Ok(draft);
        }
        // ufw replaces the whole rule, with its comment.
        let comment = comment.or_else(|| found.iter().map(|rule| rule.comment.trim()).find(|it| !it.is_empty()));
        // `prepend` leaves a rule that exists as it is.
        let prepends = self.first && (draft.is_new || cx.uncertain);
        let adds = !self.first || !found.is_empty() || cx.uncertain;
        for verb in [prepends.then_some(Some("prepend")), adds.then_some(None)].into_iter().flatten() {
            let mut words = declared.words(verb, &verdict);
            words.extend(comment.iter().filter(|it| !it.is_empty()).flat_map(|it| ["comment".into(), as_argument(it)]));
            let blocks = matches!(self.rule, Some(Rule::Deny | Rule::Reject));
            if blocks {
                check_connection(cx, |command| command.texts("rule", &words)).await?;
            }
            draft.effect(CHANGE_FIREWALL.step().flag("check", blocks).list("rule", words));
        }
        Ok(draft)
    }
}

impl Resource for UfwRule {
    const NAME: &'static str = "ufw_rule";

    fn manifest() -> Json {
        json!({"outputs": {}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        // Several resources may want one rule.
        self.traffic().map(|_| Vec::new())
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let firewall = Firewall::observe(cx, self.service().unwrap_or_default()).await?;
        firewall.require(cx)?;
        let declared = self.traffic()?;
        let each = self.resolve(cx, &firewall, &declared)?;
        if !cx.absent {
            return self.converge(cx, &firewall, &declared, &each).await;
        }
        // To delete a `deny` in place of an `allow` would open what was meant to be closed.
        let is_meant = |it: &&Stored| {
            it.verdict.rule == self.verdict().rule || (self.rule.is_none() && it.verdict.rule == "limit")
        };
        let (meant, others): (Vec<_>, Vec<_>) = stored(&firewall, &each).into_iter().partition(is_meant);
        match others.first() {
            None => each.iter().for_each(|traffic| cx.objects.remove(object(traffic))),
            Some(_) if cx.verifying => {}
            Some(other) => {
                cx.subject.warn(&format!("the `{}` rule for {} stays", other.verdict.rule, declared.describe()))
            }
        }
        let (draft, commands) = remove(cx, &declared, &meant, self.verdict());
        for words in commands {
            check_connection(cx, |command| command.texts("rule", words)).await?;
        }
        Ok(draft)
    }

    /// What else goes or comes first is not known here, so only the write checks the connection.
    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let (firewall, mut draft) = (Firewall::observe(cx, "").await?, Draft::default());
        for traffic in cx.objects.released_members(CLASS).iter().filter_map(|name| serde_json::from_str(name).ok()) {
            draft.supersede(remove(cx, &traffic, &stored(&firewall, std::slice::from_ref(&traffic)), self.verdict()).0);
        }
        // After a firewall of the same batch is turned off.
        Ok(Draft { turns: cx.absent.into(), ..draft })
    }
}
