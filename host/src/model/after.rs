//! The order of a plan's changes, as their `after` lists give it.
//!
//! An entry is an address or, in a plan of format 2, a set: `all of ID` or `all of ID@MACHINE` stands for the changes
//! of that id or in that module, on that machine, that come earlier in the plan.

use std::collections::HashMap;

use super::{LOCAL, PlanChange};

/// The format of a plan whose `after` lists name sets. Any other plan has [`PLAN_FORMAT`](super::PLAN_FORMAT).
pub(crate) const WIDE_PLAN_FORMAT: u32 = 2;

/// No address can be mistaken for it, since ids hold no spaces.
pub(crate) fn set_name(id: &str, machine: Option<&str>) -> String {
    machine.map_or_else(|| format!("all of {id}"), |machine| format!("all of {id}@{machine}"))
}

/// An address without its `@machine`, and the machine that it names, which is `local` if it names none.
pub(crate) fn split_address(address: &str) -> (&str, &str) {
    // A pruned object's key is its claim, in which nothing is escaped.
    let is_name = |name: &str| name.find(']').is_none_or(|end| name[..end].contains('['));
    address.rsplit_once('@').filter(|(_, name)| is_name(name)).unwrap_or((address, LOCAL))
}

/// An address without its machine and its last key.
pub(crate) fn declaration_id(address: &str) -> &str {
    let (instance, _) = split_address(address);
    instance.strip_suffix(']').and_then(|keyed| keyed.rsplit_once('[')).map_or(instance, |(id, _)| id)
}

/// The modules that an id lies in, from the outermost: `app[eu].db` is in `app` and in `app[eu]`.
pub(crate) fn enclosing_modules(id: &str) -> impl DoubleEndedIterator<Item = &str> {
    let mut in_key = false;
    let ends = id.match_indices(['[', ']', '.']).filter(|(_, sign)| {
        in_key = *sign == "[" || (in_key && *sign == ".");
        *sign == "[" || (*sign == "." && !in_key)
    });
    ends.map(|(end, _)| &id[..end]).collect::<Vec<_>>().into_iter()
}

/// A change, or a set that changes wait for.
pub(crate) struct OrderPoint {
    /// Its position among the changes; none for a set.
    pub change: Option<usize>,
    /// The positions of earlier points.
    pub after: Vec<usize>,
}

/// A graph that is no larger than the plan. An address that names no earlier change is left out.
pub(crate) fn order_points(changes: &[PlanChange]) -> Vec<OrderPoint> {
    let mut points: Vec<OrderPoint> = Vec::new();
    // The points that together stand for each name.
    let mut named: HashMap<&str, Vec<usize>> =
        changes.iter().flat_map(|change| &change.after).map(|name| (name.as_str(), Vec::new())).collect();
    for (position, change) in changes.iter().enumerate() {
        let mut after = Vec::new();
        for name in &change.after {
            let members = named.entry(name).or_default();
            if members.len() > 1 {
                points.push(OrderPoint { change: None, after: std::mem::replace(members, vec![points.len()]) });
            }
            after.extend(members.first());
        }
        let id = declaration_id(&change.address);
        let own = [change.address.clone(), set_name(id, None), set_name(id, Some(&change.machine))];
        for name in own.into_iter().chain(enclosing_modules(id).map(|module| set_name(module, None))) {
            if let Some(members) = named.get_mut(name.as_str()) {
                members.push(points.len());
            }
        }
        points.push(OrderPoint { change: Some(position), after });
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_found_whatever_the_keys_and_the_machine() {
        assert_eq!(declaration_id("app[eu].conf[a]@node[x]"), "app[eu].conf");
        assert_eq!(declaration_id("app[eu].conf@web"), "app[eu].conf");
        assert_eq!(declaration_id("local"), "local");
        assert_eq!(declaration_id("mail.user[ann@example.com]"), "mail.user");
        assert!(enclosing_modules("app[a.b].db.conf").eq(["app", "app[a.b]", "app[a.b].db"]));
    }
}
