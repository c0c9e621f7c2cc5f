//! Finds the collections whose objects can be made, read and deleted.

use super::document::ApiDocument;
use super::words::{UniqueNames, singular, snake};
use crate::model::{Problem, Result};

#[derive(Clone)]
pub struct ApiResource<'a> {
    pub name: String,
    /// Where an object is made.
    pub path: &'a str,
    /// `post`, or `put` if `path` is the item's.
    pub method: &'static str,
    pub collection: &'a str,
    pub item: &'a str,
}

/// The name in a segment that is all placeholder.
pub fn placeholder(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}').filter(|name| !name.contains(['{', '}']))
}

pub fn placeholders(path: &str) -> Vec<&str> {
    path.split('/').filter_map(placeholder).collect()
}

/// Whether every segment is a placeholder, or a word that an access rule takes literally.
fn is_plain(path: &str) -> bool {
    let is_word = |it: &str| {
        !["", ".", ".."].contains(&it) && it.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~:@$".contains(c))
    };
    let rest = without_slash(path).strip_prefix('/');
    rest.is_some_and(|rest| rest.split('/').all(|it| placeholder(it).is_some() || is_word(it)))
}

pub fn without_slash(path: &str) -> &str {
    path.strip_suffix('/').unwrap_or(path)
}

/// Without a final slash, which a collection and its items need not agree on.
fn parent_of_item(path: &str) -> Option<&str> {
    without_slash(path)
        .rsplit_once('/')
        .filter(|(parent, last)| !parent.is_empty() && placeholder(last).is_some())
        .map(|(parent, _)| parent)
}

pub fn find_all(document: &ApiDocument) -> Result<Vec<ApiResource<'_>>> {
    let has = |path, method| document.operation(path, method).is_some();
    let takes_object = |path, method| !document.object(document.body(path, method)).properties.is_empty();
    let paths: Vec<_> = document.paths().filter(|path| is_plain(path)).collect();
    let items: Vec<_> =
        paths.iter().copied().filter(|path| parent_of_item(path).is_some() && has(path, "delete")).collect();
    let mut found = Vec::<ApiResource<'_>>::new();
    for &path in paths.iter().filter(|path| takes_object(path, "post") && parent_of_item(path).is_none()) {
        if found.iter().any(|other| without_slash(other.path) == without_slash(path)) {
            continue;
        }
        let below = items.iter().find(|item| parent_of_item(item) == Some(without_slash(path)));
        // Such as `/teams/{id}` for `/orgs/{org}/teams`.
        let made = document.reply(path, "post");
        let apart = items.iter().find(|item| {
            let is_within_reach = [1, placeholders(path).len() + 1].contains(&placeholders(item).len());
            let is_alike = !made.is_null() && std::ptr::eq(document.reply(item, "get"), made);
            has(path, "get") && is_alike && is_within_reach && nouns(path).last() == nouns(item).last()
        });
        let Some(&item) = below.or(apart) else { continue };
        let resource = ApiResource { name: String::new(), path, method: "post", collection: path, item };
        if has(path, "get") || (has(item, "get") && super::kind::is_named_in_path(document, &resource)) {
            found.push(resource);
        }
    }
    for &item in items.iter().filter(|item| takes_object(item, "put") && has(item, "get")) {
        let collection = parent_of_item(item).unwrap_or(item);
        let takes_post = paths.iter().any(|path| without_slash(path) == collection && has(path, "post"));
        if found.iter().all(|other| without_slash(other.item) != without_slash(item)) && !takes_post {
            found.push(ApiResource { name: String::new(), path: item, method: "put", collection, item });
        }
    }
    if found.is_empty() {
        return Err(Problem::invalid("the document has no resource that a kind can be made of").hint(
            "one needs a POST or a PUT that takes a JSON object, a GET, and a DELETE of one item; references to other \
             files are not supported",
        ));
    }
    name_all(&mut found);
    Ok(found)
}

fn nouns(path: &str) -> Vec<String> {
    without_slash(path)[1..]
        .split('/')
        .filter(|segment| placeholder(segment).is_none())
        .map(|word| singular(&snake(word)))
        .collect()
}

/// Each gets the fewest of its path's last nouns that no other path ends in.
fn name_all(resources: &mut [ApiResource<'_>]) {
    let (all, mut names) = (Vec::from_iter(resources.iter().map(|it| nouns(it.collection))), UniqueNames::new(""));
    for (resource, own) in resources.iter_mut().zip(&all) {
        let is_shared = |start: &usize| all.iter().filter(|other| other.ends_with(&own[*start..])).count() > 1;
        let start = (0..own.len()).rev().find(|start| !is_shared(start)).unwrap_or(0);
        resource.name = names.take(&snake(&format!("{:.56}", own[start..].join("_"))));
    }
}
