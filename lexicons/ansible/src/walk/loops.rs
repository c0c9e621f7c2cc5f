//! `loop` and `with_*`.

use std::collections::BTreeSet;

use lectern_sdk::Json;

use super::{Condition, Context, Converter};
use crate::Carried;
use crate::read::arguments;
use crate::read::yaml::Node;
use crate::values::expr::{ENTRY_VALUE, Expr, ITEM, NULL, Op};
use crate::values::possible::{ANYTHING, as_text, is_known};
use crate::values::variables::{Layer, Rank};

const MOST_ROUNDS: usize = 200;
pub const INDEX: Expr = Expr::Name("each.index");

#[derive(Clone, PartialEq)]
pub struct Loop {
    /// A list, or a map whose entries are the items.
    pub over: Expr,
    pub is_map: bool,
}

fn with_item(cx: &Context, task: &Node, item: Expr, index: Expr) -> Context {
    let control = |key: &str| task.get("loop_control")?.get(key)?.text();
    let inner = cx.with(Layer::one(Rank::Loop, &control("loop_var").unwrap_or("item".into()), Ok(item)));
    let is_extended = task.get("loop_control").is_some_and(|it| it.get("extended").is_some());
    let position =
        [("index0", index.clone()), ("index", index.clone().binary("+", 1)), ("first", index.clone().binary("==", 0))];
    let position = Expr::Record("ansible_loop".into(), position.map(|(name, it)| (name.into(), it)).into());
    let inner = if is_extended { inner.with(Layer::one(Rank::Loop, "ansible_loop", Ok(position))) } else { inner };
    control("index_var").map_or(inner.clone(), |name| inner.with(Layer::one(Rank::Loop, &name, Ok(index))))
}

fn is_loop(key: &str) -> bool {
    key == "loop" || key.starts_with("with_")
}

pub(super) fn written_loop(task: &Node) -> Option<&(String, Node)> {
    task.entries().iter().find(|(key, _)| is_loop(key))
}

impl Context {
    /// The item for a template. A map keeps its order only if it is picked by name, so one from `subelements` is looked
    /// up again in its list. `chains` are the keys that the template reads.
    pub fn item_in_written_order(&self, chains: &[Vec<String>]) -> Expr {
        let is_part = |keys: &Vec<String>| match &keys[..] {
            [first, rest @ ..] => {
                first == "1" || rest.first().is_some_and(|key| !crate::is_among(key, "items keys values"))
            }
            [] => false,
        };
        match &self.items {
            // `with_subelements` takes its key out of that map, so the whole of it would differ.
            _ if !chains.iter().all(is_part) => ITEM,
            Some(Expr::Op(Op::Filter(name), parts)) if name == "subelements" && matches!(parts[0], Expr::Bound(_)) => {
                let position = parts[0].clone().filter("method", ["index".into(), ITEM.part(0)]);
                Expr::list([parts[0].clone().part(position), ITEM.part(1)])
            }
            _ => ITEM,
        }
    }
}

impl Converter {
    /// The context of a task that becomes a resource with `for_each`, if it has a loop.
    pub(super) fn looped(&mut self, cx: &Context, task: &Node) -> (Context, Carried<Option<Loop>>) {
        if written_loop(task).is_some_and(|(key, _)| key == "with_first_found") {
            return match self.rounds(cx, task) {
                Ok(mut rounds) => (rounds.pop().unwrap_or_else(|| cx.only_if(Ok(false.into()))), Ok(None)),
                Err(reason) => (cx.clone(), Err(reason)),
            };
        }
        if let Some((over, fields)) = self.looped_results(cx, task) {
            if fields
                .iter()
                .any(|(_, it)| it.any(&mut |it| matches!(it, Expr::Output(from, _) if from.scope != cx.scope)))
            {
                return (cx.clone(), Err("it loops over the results of a task in another role".into()));
            }
            let inner = with_item(cx, task, Expr::result_of_item(fields, "each.index", ITEM), INDEX);
            return (Context { items: Some(over.clone()), ..inner }, Ok(Some(Loop { over, is_map: false })));
        }
        match self.loop_of(cx, task) {
            Ok(None) => (cx.clone(), Ok(None)),
            Ok(Some(Loop { over, is_map: true })) => {
                let item = Expr::map([("key", Expr::Name("each.key")), ("value", ENTRY_VALUE)]);
                let items = Some(over.clone().filter("dict2items", []));
                (Context { items, ..with_item(cx, task, item, INDEX) }, Ok(Some(Loop { over, is_map: true })))
            }
            found => {
                let items = Some(found.clone().ok().flatten().map_or(Expr::Missing, |it| it.over));
                (Context { items, ..with_item(cx, task, ITEM, INDEX) }, found)
            }
        }
    }

    /// For a loop over the results of another: that loop's list, and the fields of one result.
    fn looped_results(&mut self, cx: &Context, task: &Node) -> Option<(Expr, Vec<(String, Expr)>)> {
        let (key, node) = written_loop(task).filter(|(key, _)| key == "loop" || key == "with_items")?;
        let list = match self.value(cx, node, "item").ok()? {
            Expr::Op(Op::List, mut terms) if key == "with_items" && terms.len() == 1 => terms.remove(0),
            other => other,
        };
        if let Expr::Results(over, fields) = list { Some((*over, fields)) } else { None }
    }

    /// A context for each item, for a task that no `for_each` can repeat.
    pub(super) fn rounds(&mut self, cx: &Context, task: &Node) -> Carried<Vec<Context>> {
        if let Some((_, node)) = written_loop(task).filter(|(key, _)| key == "with_first_found") {
            let term = self.value(cx, node, "")?;
            return Ok(match self.first_found(cx, term)? {
                (name, true) if name == "".into() => Vec::new(),
                (name, true) => {
                    vec![with_item(cx, task, name.clone(), 0.into()).only_if(Ok(name.binary("==", "").negated()))]
                }
                (name, false) => vec![with_item(cx, task, name, 0.into())],
            });
        }
        if let Some((over, fields)) = self.looped_results(cx, task)
            && let [Json::Array(items)] = &self.possible(cx, &over)[..]
            && (1..=MOST_ROUNDS).contains(&items.len())
        {
            self.note(cx, "this loop is written out for the items that it has now, so adding one has no effect");
            let result = |at: usize| Expr::result_of_item(fields.clone(), &at.to_string(), over.clone().part(at));
            return Ok((0..items.len()).map(|at| with_item(cx, task, result(at), at.into())).collect());
        }
        let Some(Loop { over, is_map }) = self.loop_of(cx, task)? else { return Ok(vec![cx.clone()]) };
        let items: Vec<_> = match (self.bindings.behind(&over), &self.possible(cx, &over)[..]) {
            (Expr::Map(entries), _) if is_map => entries
                .iter()
                .map(|(key, _)| Expr::map([("key", key.as_str().into()), ("value", over.clone().part(key.as_str()))]))
                .collect(),
            (Expr::Op(Op::List, items), _) if !matches!(over, Expr::Bound(_)) => items.clone(),
            (_, [Json::Array(items)]) => (0..items.len()).map(|index| over.clone().part(index)).collect(),
            (_, []) => return Err("its list is not defined; if that is a group, add it to the inventory".into()),
            _ => return Err("this loop must have the same items on all hosts, and be known before the run".into()),
        };
        if items.len() > MOST_ROUNDS {
            return Err(format!("this loop has more than {MOST_ROUNDS} items"));
        } else if over.any(&mut |it| matches!(it, Expr::Bound(_))) {
            self.note(cx, "this loop is written out for the items that it has now, so adding one has no effect");
        }
        Ok(items.into_iter().enumerate().map(|(index, item)| with_item(cx, task, item, index.into())).collect())
    }

    /// For a loop over one of several maps: a context for each key that any has, in no particular order, and the
    /// condition that the map is undefined.
    pub(super) fn rounds_by_key(&mut self, cx: &Context, task: &Node) -> Option<(Vec<Context>, Expr)> {
        let Loop { over, .. } = self.loop_of(cx, task).ok()?.filter(|it| it.is_map)?;
        let possible = self.possible(cx, &over);
        let maps = possible.iter().map(Json::as_object).collect::<Option<Vec<_>>>()?;
        let keys: BTreeSet<_> = maps.iter().flat_map(|map| map.keys()).collect();
        let has_index = task.get("loop_control").is_some_and(|it| it.get("index_var").or(it.get("extended")).is_some());
        if maps.is_empty() || keys.len() > MOST_ROUNDS || has_index {
            return None;
        }
        self.note(cx, "this loop is written out for the items that it has now, so adding one has no effect");
        let is_undefined = if self.bindings.may_be_missing(&over) { over.clone().test("none") } else { false.into() };
        let round = |key: &String| {
            let item = Expr::map([("key", key.as_str().into()), ("value", over.clone().part(key.as_str()))]);
            let is_in_all = maps.iter().all(|map| map.contains_key(key));
            let has_key = (!is_in_all).then(|| Expr::from(key.as_str()).binary("in", over.clone()));
            let is_present = Expr::all([is_undefined.clone().negated()].into_iter().chain(has_key));
            let mut inner = with_item(cx, task, item, 0.into());
            // The written conditions may read the item.
            let first_written = inner.conditions.iter().take_while(|it| matches!(it, Condition::Translated(_))).count();
            inner.conditions.insert(first_written, Condition::Translated(Ok(is_present)));
            inner
        };
        Some((keys.into_iter().map(round).collect(), is_undefined))
    }

    fn loop_of(&mut self, cx: &Context, task: &Node) -> Carried<Option<Loop>> {
        let Some((key, node)) = written_loop(task) else { return Ok(None) };
        if task.entries().iter().filter(|(key, _)| is_loop(key)).count() > 1 {
            return Err("a task can have only one loop".into());
        }
        for (key, _) in task.get("loop_control").map_or(&[][..], Node::entries) {
            if key == "pause" {
                self.note(cx, "there is no `pause` between the items of this loop");
            } else if !crate::is_among(key, "loop_var index_var label extended extended_allitems") {
                return Err(format!("`loop_control.{key}` has no counterpart"));
            }
        }
        if key == "with_sequence" {
            return self.sequence(cx, &node.text().unwrap_or_default()).map(|over| Some(Loop { over, is_map: false }));
        }
        let mut node = node.clone();
        if let Some(text) = node.text().filter(|it| it.starts_with("groups.") || it.starts_with("groups[")) {
            self.note(cx, "this takes the bare name for a variable, as Ansible did before 2.2");
            node = node.with_text(&format!("{{{{ {text} }}}}"));
        }
        let value = match self.value(cx, &node, "item")? {
            Expr::Op(Op::List, terms) => {
                Expr::list(terms.into_iter().map(|it| self.with_results_listed(cx, it)).collect::<Carried<Vec<_>>>()?)
            }
            other => self.with_results_listed(cx, other)?,
        };
        let value = self.with_changes_marked(value);
        value.check_writable()?;
        let possible = self.possible(cx, &value);
        let terms = if let Expr::Op(Op::List, terms) = &value { terms.clone() } else { Vec::new() };
        let key = key.replace("ansible.builtin.", "").replace("community.general.", "");
        let over = match (key.as_str(), &terms[..]) {
            ("loop" | "with_list", _) => value,
            ("with_dict", [only]) => only.clone().filter("dict2items", []),
            ("with_dict", _) => value.filter("dict2items", []),
            // Without a filter, the maps in it keep their order.
            ("with_items", [only]) if self.possible(cx, only).iter().all(Json::is_array) => only.clone(),
            ("with_items" | "with_flattened", _) => {
                let sources = self.bindings.sources(&value);
                let may_be_list = |it: &Json| it.is_array() || (it == ANYTHING && sources.result && !sources.secret);
                let is_flat = |list: &Json| list.as_array().is_some_and(|items| !items.iter().any(may_be_list));
                let levels = (key == "with_items").then(|| Expr::op(Op::Named("levels".into()), vec![1.into()]));
                match value {
                    _ if possible.iter().all(is_flat) => value,
                    _ if possible.iter().all(|it| !it.is_array() && is_known(it)) => Expr::list([value]),
                    _ => value.filter("flatten", levels),
                }
            }
            ("with_nested" | "with_cartesian", [first, rest @ ..]) => {
                first.clone().filter("product", rest.to_vec()).filter("list", [])
            }
            ("with_together", [first, rest @ ..]) => {
                self.note(cx, "the loop ends with the shortest list, where Ansible fills it up");
                first.clone().filter("zip", rest.to_vec()).filter("list", [])
            }
            ("with_subelements", [list, key, flags @ ..]) => {
                let skips = flags.iter().any(|flags| flags.clone().part("skip_missing") == true.into());
                list.clone().filter("subelements", [key.clone(), skips.into()])
            }
            ("with_indexed_items", _) => {
                Expr::op(Op::Range, vec![value.clone().filter("length", [])]).filter("zip", [value]).filter("list", [])
            }
            ("with_fileglob", _) => self.matching_files(cx, &value)?,
            _ => return Err(format!("`{key}` has no counterpart")),
        };
        Ok(Some(match over {
            Expr::Op(Op::Filter(name), mut parts) if name == "dict2items" && parts.len() == 1 => {
                Loop { over: parts.remove(0), is_map: true }
            }
            over => Loop { over, is_map: false },
        }))
    }

    fn sequence(&mut self, cx: &Context, text: &str) -> Carried<Expr> {
        let (pairs, rest) = arguments::parse(text, false);
        let (mut start, mut stop) = (Expr::from(1), None);
        for (key, text) in &pairs {
            let number = text
                .parse::<i64>()
                .map_or_else(|_| self.rendered(cx, text).map(|it| it.filter("int", [])), |it| Ok(it.into()))?;
            match key.as_str() {
                "start" if stop.is_none() => start = number,
                "count" => stop = Some(number.binary("+", start.clone())),
                "end" => stop = Some(number.binary("+", 1)),
                _ => return Err(format!("`{key}` of `with_sequence` has no counterpart here")),
            }
        }
        let stop = stop.filter(|_| rest.is_empty()).ok_or("`with_sequence` needs `end=` or `count=`")?;
        Ok(Expr::op(Op::Range, vec![start, stop]).filter("map", ["string".into()]))
    }

    /// A `key` that names each item by what it is, if the default does not. `identity` is what the resource is about.
    pub(super) fn loop_key(
        &mut self,
        cx: &Context,
        repeat: &Loop,
        when: &Expr,
        identity: Option<&Expr>,
    ) -> Option<Expr> {
        if repeat.is_map {
            return None;
        }
        let varying = identity.map(|identity| match identity {
            Expr::Op(Op::Text, parts) => match parts.iter().filter(|part| part.uses_item()).collect::<Vec<_>>()[..] {
                [only] => only.clone(),
                ref several => Expr::text(several.iter().flat_map(|part| [":".into(), (*part).clone()]).skip(1)),
            },
            other => other.clone(),
        });
        let (has_items, has_secrets) =
            (self.possible(cx, &repeat.over) != [Json::Array(Vec::new())], self.bindings.sources(&repeat.over).secret);
        // An item that is skipped needs a key too.
        let when = Expr::all(when.clone().conjuncts().into_iter().filter(|it| !it.uses_item()));
        let suits = |key: &Expr, is_identity: bool| {
            let rows = self.possible_by_item(cx, &Expr::choose(when.clone(), key.clone(), Expr::list([])));
            let is_distinct = |row: &Vec<Vec<Json>>| {
                let keys: Vec<_> =
                    row.iter().flatten().filter(|it| **it != Json::Array(Vec::new())).map(as_text).collect();
                // What the run finds for two items can be the same, as the home of two accounts is.
                let is_trusted = is_identity && !has_secrets && !self.bindings.sources(key).result;
                let is_fine = |(at, key): (usize, &String)| match is_known(&key.as_str().into()) {
                    true => !key.is_empty() && !keys[..at].contains(key),
                    false => is_trusted,
                };
                keys.iter().enumerate().all(is_fine)
            };
            key.uses_item()
                && !self.bindings.sources(key).secret
                && if has_items { rows.iter().all(is_distinct) } else { is_identity }
        };
        let candidates = [(Some(ITEM), false), (varying, true), (Some(ITEM.part("name")), false)];
        match candidates.into_iter().find_map(|(key, is_identity)| key.filter(|key| suits(key, is_identity))) {
            Some(key) if key == ITEM => None,
            Some(key) => Some(key),
            None => {
                self.note(
                    cx,
                    "nothing tells the items of this loop apart, so they are known by their positions; set `key`",
                );
                Some(INDEX)
            }
        }
    }

    /// Fails if two items are about the same thing wherever both apply, since their resources would clash.
    pub(super) fn check_distinct(&self, cx: &Context, when: &Expr, identity: &Expr) -> Carried<()> {
        // Delegated items may go to different machines.
        if cx.keyword("delegate_to").is_some() || self.possible_if(cx, when.clone(), identity).is_empty() {
            return Ok(());
        }
        let when = Expr::all(when.clone().conjuncts().into_iter().filter(Expr::uses_item));
        for row in self.possible_by_item(cx, &Expr::list([Expr::choose(when, identity.clone(), NULL), ITEM])) {
            let certain = row.iter().filter(|pairs| pairs.len() == 1).flatten().filter(|pair| pair[1] != ANYTHING);
            let names: Vec<_> = certain.map(|pair| &pair[0]).filter(|it| it.is_string() && is_known(it)).collect();
            if let Some((_, name)) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name)) {
                return Err(format!("two items of its loop manage {name}"));
            }
        }
        Ok(())
    }
}
