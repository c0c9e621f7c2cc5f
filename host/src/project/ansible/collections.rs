//! The filters over lists and maps.

use std::collections::HashSet;

use minijinja::machinery::ast::BinOpKind;

use super::operators::{attribute, binary, compare, item};
use super::value::{Py, PyArguments, PyResult, Shape, flag_or, given, needed, text_or};
use super::{methods, predicates};

pub const FILTERS: &str = "batch combine count dict2items dictsort difference first flatten groupby intersect items \
    items2dict join last length list max min product reject rejectattr reverse select selectattr sort subelements sum \
    symmetric_difference union unique zip zip_longest";

fn tuple(items: impl IntoIterator<Item = Py>) -> PyResult {
    Py::sequence(Shape::Tuple, items)
}

/// Follows a path such as `owner.name`.
pub fn part(value: &Py, path: Option<&Py>) -> PyResult {
    match given(path) {
        Some(Py::Text(path)) => path.split('.').try_fold(value.clone(), |whole, step| match step.parse::<usize>() {
            Ok(position) => item(&whole, &position.into()),
            Err(_) if whole.is_dict() => item(&whole, &step.into()),
            Err(_) => attribute(&whole, step),
        }),
        Some(key) => item(value, key),
        None => Ok(value.clone()),
    }
}

fn sort_key(value: &Py, path: Option<&Py>, case_sensitive: Option<&Py>) -> PyResult {
    Ok(match part(value, path)? {
        Py::Text(text) if !flag_or(case_sensitive, false)? => text.to_lowercase().into(),
        other => other,
    })
}

/// Stable. It merges by hand because a comparison can fail.
fn sort_keyed<T>(mut left: Vec<(Py, T)>, reverse: bool) -> PyResult<Vec<(Py, T)>> {
    if left.len() < 2 {
        return Ok(left);
    }
    let right = left.split_off(left.len() / 2);
    let (mut merged, mut right) = (Vec::new(), sort_keyed(right, reverse)?.into_iter().peekable());
    for entry in sort_keyed(left, reverse)? {
        while let Some((key, _)) = right.peek() {
            let order = compare(key, &entry.0)?;
            if order.is_eq() || order.is_gt() != reverse {
                break;
            }
            merged.extend(right.next());
        }
        merged.push(entry);
    }
    merged.extend(right);
    Ok(merged)
}

/// Sorts `value`'s `items`. Ties keep their order, so they need one.
fn sorted(value: &Py, items: Vec<Py>, reverse: bool, key: impl Fn(&Py) -> PyResult) -> PyResult<Vec<(Py, Py)>> {
    let all = sort_keyed(items.into_iter().map(|it| Ok((key(&it)?, it))).collect::<PyResult<_>>()?, reverse)?;
    for pair in all.windows(2).filter(|_| !value.is_ordered()) {
        if compare(&pair[0].0, &pair[1].0)?.is_eq() && pair[0].1.identity()? != pair[1].1.identity()? {
            value.items()?;
        }
    }
    Ok(all)
}

pub fn sorted_pairs(value: &Py) -> PyResult<Vec<(Py, Py)>> {
    sort_keyed(value.unordered_pairs()?, false)
}

pub fn filter(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    match name {
        "select" | "reject" | "selectattr" | "rejectattr" => select(name, value, arguments),
        "difference" | "intersect" | "union" | "symmetric_difference" => {
            set_operation(name, value, arguments.only("b")?)
        }
        "sort" | "dictsort" | "min" | "max" | "groupby" => by_order(name, value, arguments),
        "combine" => {
            let (others, named) = arguments.split();
            let [recursive, lists] = named.bind(["recursive", "list_merge"])?;
            let mut maps = Vec::new();
            flatten(&[std::slice::from_ref(value), others].concat(), 1, true, &mut maps)?;
            let (recursive, lists) = (flag_or(recursive, false)?, text_or(lists, "replace")?);
            // From the right, as Ansible does: the grouping shows when types differ.
            let last = maps.pop().map_or_else(|| Py::dict([]), Ok)?;
            maps.iter().rev().try_fold(last, |high, low| merge(low, &high, recursive, lists))
        }
        "subelements" => {
            let ([path, skip_missing], mut pairs) = (arguments.bind(["subelements", "skip_missing"])?, Vec::new());
            for item in value.items()? {
                match part(&item, Some(needed(path)?))? {
                    missing if missing.is_undefined() && flag_or(skip_missing, false)? => {}
                    inner if !inner.is_list() => return inner.not("a list"),
                    inner => pairs.extend(inner.items()?.into_iter().map(|inner| Py::list([item.clone(), inner]))),
                }
            }
            Py::try_list(pairs)
        }
        "flatten" => {
            let ([levels, skip_nulls], mut all) = (arguments.bind(["levels", "skip_nulls"])?, Vec::new());
            let levels = given(levels).map_or(Ok(usize::MAX), Py::count)?;
            flatten(&value.items()?, levels, flag_or(skip_nulls, true)?, &mut all)?;
            Py::list(all)
        }
        "dict2items" | "items2dict" => {
            let [key, content] = arguments.bind(["key_name", "value_name"])?;
            let (key, content) = (Py::from(text_or(key, "key")?), Py::from(text_or(content, "value")?));
            if name == "dict2items" {
                let entry = |(name, part)| Py::dict([(key.clone(), name), (content.clone(), part)]);
                return Ok(
                    Py::try_list(value.unordered_pairs()?.into_iter().map(entry))?.ordered_if(value.is_ordered())
                );
            }
            let pair = |entry: &Py| match item(entry, &content)? {
                missing if missing.is_undefined() => missing.not("a value"),
                found => Ok((item(entry, &key)?, found)),
            };
            Py::dict(value.items()?.iter().map(pair).collect::<PyResult<Vec<_>>>()?)
        }
        "join" => {
            let [separator, path] = arguments.bind(["d", "attribute"])?;
            let parts = value.items()?.iter().map(|it| part(it, path)?.string()).collect::<PyResult<Vec<_>>>()?;
            methods::join(&parts, &separator.map_or(Ok(String::new()), Py::string)?)
        }
        "sum" => {
            let [path, start] = arguments.bind(["attribute", "start"])?;
            let start = start.cloned().unwrap_or(Py::Int(0));
            value.items()?.iter().try_fold(start, |sum, it| binary(&BinOpKind::Add, &sum, &part(it, path)?))
        }
        "unique" => {
            let [case_sensitive, path] = arguments.bind(["case_sensitive", "attribute"])?;
            let items = value.items()?;
            // With lists or maps among the items, Ansible compares all of them exactly.
            let is_exact =
                path.is_none() && items.iter().any(|it| matches!(it.shape(), Some(Shape::List | Shape::Dict)));
            Py::list(distinct(items, |it| if is_exact { Ok(it.clone()) } else { sort_key(it, path, case_sensitive) })?)
        }
        "batch" => {
            let (size, items) = (arguments.only("linecount")?.count()?, value.items()?);
            if size == 0 {
                return Err("a batch needs at least one item".into());
            }
            Py::try_list(items.chunks(size).map(|chunk| Py::list(chunk.to_vec())))
        }
        "zip" => {
            arguments.split().1.bind([])?;
            let lists = std::iter::once(value).chain(arguments.all()).map(Py::items).collect::<PyResult<Vec<_>>>()?;
            let size = lists.iter().map(Vec::len).min().unwrap_or(0);
            Py::try_list((0..size).map(|at| tuple(lists.iter().map(|list| list[at].clone()))))
        }
        "zip_longest" => {
            let (others, named) = arguments.split();
            let fill = named.bind(["fillvalue"])?[0].unwrap_or(&Py::None);
            let lists = std::iter::once(value).chain(others).map(Py::items).collect::<PyResult<Vec<_>>>()?;
            let size = lists.iter().map(Vec::len).max().unwrap_or(0);
            Py::try_list((0..size).map(|at| tuple(lists.iter().map(|list| list.get(at).unwrap_or(fill).clone()))))
        }
        "product" => {
            let (left, right) = (value.items()?, arguments.only("")?.items()?);
            Py::try_list(left.iter().flat_map(|a| right.iter().map(move |b| tuple([a.clone(), b.clone()]))))
        }
        _ => {
            arguments.bind([])?;
            without_arguments(name, value)
        }
    }
}

fn no_item() -> Py {
    Py::Undefined("the list is empty".into())
}

fn without_arguments(name: &str, value: &Py) -> PyResult {
    Ok(match (name, value) {
        ("length" | "count", Py::Text(text)) => text.chars().count().into(),
        ("length" | "count", Py::Collection(all)) => all.size().into(),
        ("length" | "count", _) => return value.not("text, a list or a map"),
        ("list", _) => Py::list(value.members()?)?.ordered_if(value.is_ordered()),
        ("items", _) => Py::try_list(value.pairs()?.into_iter().map(|(key, part)| tuple([key, part])))?,
        ("first", _) => value.items()?.into_iter().next().unwrap_or_else(no_item),
        ("last", _) => value.items()?.pop().unwrap_or_else(no_item),
        (_, Py::Text(text)) => text.chars().rev().collect::<String>().into(),
        _ => Py::list(value.items()?.into_iter().rev())?,
    })
}

fn by_order(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    match name {
        "sort" => {
            let [reverse, case_sensitive, path] = arguments.bind(["reverse", "case_sensitive", "attribute"])?;
            let paths = match path {
                Some(Py::Text(paths)) => paths.split(',').map(Py::from).collect(),
                _ => vec![path.cloned().unwrap_or(Py::None)],
            };
            let key = |it: &Py| Py::try_list(paths.iter().map(|path| sort_key(it, Some(path), case_sensitive)));
            Py::list(sorted(value, value.members()?, flag_or(reverse, false)?, key)?.into_iter().map(|(_, it)| it))
        }
        "dictsort" => {
            let [case_sensitive, by, reverse] = arguments.bind(["case_sensitive", "by", "reverse"])?;
            let by = text_or(by, "key")?;
            let by = Py::from(["key", "value"].iter().position(|it| *it == by).ok_or("sort by `key` or `value`")?);
            let pairs = value.unordered_pairs()?.into_iter().map(|(key, part)| tuple([key, part]));
            let key = |pair: &Py| sort_key(pair, Some(&by), case_sensitive);
            let all = sorted(value, pairs.collect::<PyResult<_>>()?, flag_or(reverse, false)?, key)?;
            Py::list(all.into_iter().map(|(_, pair)| pair))
        }
        "groupby" => {
            let path = Some(arguments.only("attribute")?);
            let all = sorted(value, value.items()?, false, |it| sort_key(it, path, None))?;
            let groups = all.chunk_by(|a, b| compare(&a.0, &b.0).is_ok_and(|order| order.is_eq()));
            Py::try_list(
                groups
                    .map(|group| tuple([part(&group[0].1, path)?, Py::list(group.iter().map(|(_, it)| it.clone()))?])),
            )
        }
        _ => {
            let [case_sensitive, path] = arguments.bind(["case_sensitive", "attribute"])?;
            let all = sorted(value, value.members()?, name == "max", |it| sort_key(it, path, case_sensitive))?;
            Ok(all.into_iter().next().map_or_else(no_item, |(_, it)| it))
        }
    }
}

/// Jinja's `map` and `select` take anything false for an empty list.
pub fn members_or_none(value: &Py) -> PyResult<Vec<Py>> {
    if value.is_true()? { value.members() } else { Ok(Vec::new()) }
}

fn select(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    let mut rest = arguments.positional.iter();
    let path = if name.ends_with("attr") { Some(needed(rest.next())?) } else { None };
    let test = rest.next().map(Py::text).transpose()?;
    let passed = PyArguments { positional: rest.cloned().collect(), named: arguments.named.clone() };
    let mut kept = Vec::new();
    for it in members_or_none(value)? {
        let subject = part(&it, path)?;
        let passes = test.map_or_else(|| subject.holds(), |test| predicates::test(test, &subject, &passed))?;
        kept.extend((passes == name.starts_with("select")).then_some(it));
    }
    Ok(Py::list(kept)?.ordered_if(value.is_ordered()))
}

fn distinct(items: Vec<Py>, key: impl Fn(&Py) -> PyResult) -> PyResult<Vec<Py>> {
    let (mut seen, mut kept) = (HashSet::new(), Vec::new());
    for it in items {
        kept.extend(seen.insert(key(&it)?.identity()?).then_some(it));
    }
    Ok(kept)
}

fn set_operation(name: &str, left: &Py, right: &Py) -> PyResult {
    let (left, right) = (left.members()?, right.members()?);
    let identities = |items: &[Py]| items.iter().map(Py::identity).collect::<PyResult<HashSet<_>>>();
    let (in_left, in_right) = (identities(&left)?, identities(&right)?);
    let mut kept = Vec::new();
    for it in distinct([left, right].concat(), |it| Ok(it.clone()))? {
        let identity = it.identity()?;
        let (a, b) = (in_left.contains(&identity), in_right.contains(&identity));
        let is_kept = match name {
            "difference" => !b,
            "intersect" => a && b,
            "union" => true,
            _ => a != b,
        };
        kept.extend(is_kept.then_some(it));
    }
    // Python's sets give text a new order in each run, so any will do. Numbers have one that is not copied here.
    let is_ordered = kept.iter().all(|it| it.float().is_err());
    Ok(Py::list(kept)?.ordered_if(is_ordered))
}

fn flatten(items: &[Py], levels: usize, skip_nulls: bool, all: &mut Vec<Py>) -> PyResult<()> {
    for it in items {
        match it {
            Py::Undefined(_) => return it.not("a value"),
            Py::None if skip_nulls => {}
            Py::Text(text) if skip_nulls && matches!(&**text, "None" | "null") => {}
            _ if it.is_list() && levels > 0 => flatten(&it.items()?, levels - 1, skip_nulls, all)?,
            _ => all.push(it.clone()),
        }
    }
    Ok(())
}

fn merge(low: &Py, high: &Py, recursive: bool, lists: &str) -> PyResult {
    let (mut pairs, overrides) = (low.unordered_pairs()?, high.unordered_pairs()?);
    if overrides.is_empty() {
        return Ok(low.clone());
    }
    if low.identity()? == high.identity()? {
        return Ok(Py::dict(overrides)?.ordered_if(high.is_ordered()));
    }
    for (key, new) in overrides {
        let old = item(low, &key)?;
        let are_lists = old.shape() == Some(Shape::List) && new.shape() == Some(Shape::List);
        let merged = match lists {
            _ if recursive && old.is_dict() && new.is_dict() => merge(&old, &new, recursive, lists)?,
            "append" if are_lists => binary(&BinOpKind::Add, &old, &new)?,
            "prepend" if are_lists => binary(&BinOpKind::Add, &new, &old)?,
            "keep" if are_lists => old,
            "replace" | "append" | "prepend" | "keep" => new,
            _ => return Err("`list_merge` can be replace, keep, append or prepend".into()),
        };
        pairs.push((key, merged));
    }
    Ok(Py::dict(pairs)?.ordered_if(low.is_ordered() && high.is_ordered()))
}
