//! The little that the host understands of an object's name: `/` nests, `:` gives a form, `./` is relative.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound;

use crate::model::{Contents, Object};

/// The one spelling under which objects are compared.
pub(super) fn absolute<'a>(name: &'a str, base: Option<&str>) -> Cow<'a, str> {
    let Some(base) = base.filter(|_| name == "." || name.starts_with("./")) else { return name.into() };
    let mut whole = base.trim_end_matches('/').to_owned();
    for part in name.split('/').skip(1) {
        match part {
            ".." => whole.truncate(whole.rfind('/').unwrap_or(0)),
            part => whole.extend(["/", part]),
        }
    }
    whole.into()
}

/// The objects that this one lies within, innermost first.
pub(super) fn enclosing(name: &str) -> impl Iterator<Item = &str> {
    name.rmatch_indices('/').map(|(end, _)| &name[..end])
}

/// The name without its form. Two forms cannot be at one place.
pub(super) fn place(name: &str) -> &str {
    name.rsplit_once(':').filter(|(_, form)| !form.contains('/')).map_or(name, |(place, _)| place)
}

/// Whether a secret that was written to the object is still there once this use of it has applied.
pub(super) fn keeps_secret(name: &str, object: &Object) -> bool {
    place(name) != name && object.contents != Contents::Whole
}

pub(super) fn starting_with<T>(map: &BTreeMap<String, T>, prefix: String) -> impl Iterator<Item = (&String, &T)> {
    let from = map.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
    from.take_while(move |(name, _)| name.starts_with(&prefix))
}

pub(super) fn within<'a, T>(
    map: &'a BTreeMap<String, T>,
    name: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    starting_with(map, format!("{name}/"))
}

pub(super) fn at_or_within<'a, T>(
    map: &'a BTreeMap<String, T>,
    name: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    map.get_key_value(name).into_iter().chain(within(map, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_names_meet_their_absolute_spelling() {
        assert_eq!(absolute("./a/b:file", Some("/srv")), "/srv/a/b:file");
        assert_eq!(absolute("./../../a", Some("/srv")), "/a");
        assert_eq!(absolute("./a", Some("/")), "/a");
        assert_eq!(absolute(".", Some("/srv")), "/srv");
        assert_eq!(absolute("users/a", Some("/srv")), "users/a");
    }

    #[test]
    fn a_file_is_not_the_directory_of_the_same_path() {
        let map =
            BTreeMap::from(["/a", "/a-b", "/a/x:file", "/a:file", "/a:file/line x"].map(|name| (name.into(), ())));
        let inside = |name| within(&map, name).map(|(name, ())| name.as_str()).collect::<Vec<_>>();
        assert_eq!((inside("/a"), inside("/a:file")), (vec!["/a/x:file"], vec!["/a:file/line x"]));
        assert_eq!((place("/a:file"), place("/a:file/line x")), ("/a", "/a:file/line x"));
    }
}
