//! A project file whose maps keep their order.

use std::collections::BTreeSet;

use lectern_sdk::{Json, json};

pub enum Tree {
    Leaf(Json),
    List(Vec<Tree>),
    Map(Vec<(String, Tree)>),
}

impl<T: Into<Json>> From<T> for Tree {
    fn from(value: T) -> Self {
        Self::Leaf(value.into())
    }
}

fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

impl Tree {
    fn into_json(self, pointer: &str, order: &mut Json) -> Json {
        match self {
            Self::Leaf(json) => json,
            Self::List(items) => items
                .into_iter()
                .enumerate()
                .map(|(at, item)| item.into_json(&format!("{pointer}/{at}"), order))
                .collect(),
            Self::Map(entries) => {
                if entries.len() > 1 {
                    order[pointer] = entries.iter().map(|(key, _)| key.as_str()).collect();
                }
                entries
                    .into_iter()
                    .map(|(key, part)| (key.clone(), part.into_json(&child(pointer, &key), order)))
                    .collect()
            }
        }
    }
}

struct Entry {
    section: &'static str,
    name: String,
    value: Tree,
    origin: String,
}

#[derive(Default)]
pub struct Document(Vec<Entry>);

impl Document {
    pub fn names(&self, section: &str) -> BTreeSet<String> {
        self.0.iter().filter(|entry| entry.section == section).map(|entry| entry.name.clone()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn remove(&mut self, section: &str, name: &str) {
        self.0.retain(|entry| entry.section != section || entry.name != name);
    }

    /// An entry that is set again keeps its position and its origin.
    pub fn set(&mut self, section: &'static str, name: &str, value: Tree, origin: &str) {
        match self.0.iter_mut().find(|entry| entry.section == section && entry.name == name) {
            Some(entry) => entry.value = value,
            None => self.0.push(Entry { section, name: name.into(), value, origin: origin.into() }),
        }
    }

    /// As `wit/conversion.schema.json` has a file: its sections, `order` and `origins`.
    pub fn into_json(self) -> Json {
        let (mut sections, mut origins) = (Vec::<(String, Tree)>::new(), json!({}));
        for Entry { section, name, value, origin } in self.0 {
            if !origin.is_empty() {
                origins[child(&format!("/{section}"), &name)] = origin.into();
            }
            match sections.iter_mut().find(|(known, _)| known == section) {
                Some((_, Tree::Map(entries))) => entries.push((name, value)),
                _ => sections.push((section.into(), Tree::Map(vec![(name, value)]))),
            }
        }
        let mut order = json!({});
        let mut file = Tree::Map(sections).into_json("", &mut order);
        (file["order"], file["origins"]) = (order, origins);
        file
    }
}
