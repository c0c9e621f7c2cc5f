//! Declarations, their project file, and what they ask of the disk.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::disk::{Disk, Node, Object, Objects, is_below, is_within, key_of, parents};

/// The managed folder, and a link to it.
pub const TOP: &str = "m";
pub const LINK_TO_TOP: &str = "via";
/// Stands for the project's folder, so that a failure reads the same wherever it ran.
pub const ROOT: &str = "$PWD";

#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Relative,
    Dotted,
    Absolute,
    ThroughLink,
}

#[derive(Clone, PartialEq)]
pub enum Shape {
    /// Without content, the file only has to exist.
    File(Option<String>),
    Directory,
    Symlink(String),
    Line {
        text: String,
        matches_key: bool,
    },
    Block {
        marker: Option<String>,
        content: String,
    },
    Tree {
        source: Disk,
        purge: bool,
    },
}

impl Shape {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::File(_) => "file",
            Self::Directory => "directory",
            Self::Symlink(_) => "symlink",
            Self::Line { .. } => "line",
            Self::Block { .. } => "block",
            Self::Tree { .. } => "tree",
        }
    }
}

/// One resource: a whole declaration, or an item of its `for_each`.
#[derive(Clone, PartialEq)]
pub struct Item {
    pub name: String,
    pub path: String,
    pub spelling: Spelling,
    pub shape: Shape,
}

impl Item {
    pub fn source_folder(&self) -> String {
        format!("src/{}", self.name)
    }

    fn fields(&self) -> Vec<(&'static str, Json)> {
        let path = match self.spelling {
            Spelling::Relative => format!("{TOP}/{}", self.path),
            Spelling::Dotted => format!("./{TOP}/{}", self.path),
            Spelling::Absolute => format!("{ROOT}/{TOP}/{}", self.path),
            Spelling::ThroughLink => format!("{LINK_TO_TOP}/{}", self.path),
        };
        let mut fields = vec![("path", json!(path))];
        fields.extend(match &self.shape {
            Shape::File(content) => vec![("content", json!(content))],
            Shape::Directory => vec![],
            Shape::Symlink(target) => vec![("target", json!(target))],
            Shape::Line { text, matches_key } => {
                vec![("line", json!(text)), ("match", json!(matches_key.then(|| format!("^{}=", key_of(text)))))]
            }
            Shape::Block { marker, content } => vec![("marker", json!(marker)), ("content", json!(content))],
            Shape::Tree { purge, .. } => vec![("source", json!(self.source_folder())), ("purge", json!(purge))],
        });
        fields.retain(|(_, value)| !value.is_null());
        fields
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Single,
    ListByPosition,
    ListByKey,
}

#[derive(Clone)]
pub struct Declaration {
    pub id: String,
    pub form: Form,
    pub items: Vec<Item>,
    pub moved_from: Option<String>,
    /// It depends on the earlier declarations that hold its file or a folder above it.
    pub ordered: bool,
}

impl Declaration {
    /// The items of a list share one `with`, and a default marker would change with their addresses.
    fn is_well_formed(&self) -> bool {
        let outline = |item: &Item| (item.shape.kind(), Vec::from_iter(item.fields().into_iter().map(|field| field.0)));
        let fits = |item: &Item| {
            outline(item) == outline(&self.items[0]) && !matches!(item.shape, Shape::Block { marker: None, .. })
        };
        !self.items.is_empty()
            && if self.form == Form::Single { self.items.len() == 1 } else { self.items.iter().all(fits) }
    }

    pub fn yaml(&self, earlier: &[Self]) -> String {
        let map = |fields: Vec<(&str, Json)>| {
            let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}: {value}")).collect();
            format!("{{{}}}", fields.join(", "))
        };
        let mut keys = vec![format!("kind: machine.{}", self.items[0].shape.kind())];
        keys.extend(self.moved_from.iter().map(|id| format!("moved_from: {id}")));
        let holds_mine = |item: &Item| self.items.iter().any(|mine| is_within(&mine.path, &item.path));
        let upstreams = earlier.iter().filter(|other| self.ordered && other.items.iter().any(holds_mine));
        let upstreams: Vec<_> = upstreams.map(|other| other.id.as_str()).collect();
        if !upstreams.is_empty() {
            keys.push(format!("depends_on: [{}]", upstreams.join(", ")));
        }
        let mut with = self.items[0].fields();
        if self.form != Form::Single {
            let items = self.items.iter().map(|item| map([vec![("name", json!(item.name))], item.fields()].concat()));
            keys.push(format!("for_each: [{}]", items.collect::<Vec<_>>().join(", ")));
            with.iter_mut().for_each(|(name, value)| *value = json!(format!("${{{{ each.value.{name} }}}}")));
        }
        if self.form == Form::ListByKey {
            keys.push(r#"key: "${{ each.value.name }}""#.into());
        }
        format!("{}: {{{}, with: {}}}", self.id, keys.join(", "), map(with))
    }
}

pub fn project_file(declarations: &[Declaration]) -> String {
    let lines = declarations.iter().enumerate().map(|(at, one)| format!("\n  {}", one.yaml(&declarations[..at])));
    format!(
        "stack: model\nresources:{}\n",
        if declarations.is_empty() { " {}".into() } else { String::from_iter(lines) }
    )
}

/// What a set of declarations holds and needs.
#[derive(Default)]
pub struct Wanted {
    pub objects: Objects,
    /// The files that are declared whole, with their content if that is declared.
    pub files: BTreeMap<String, Option<String>>,
    /// Each tree's path with that of each of its entries.
    pub entries: BTreeSet<(String, String)>,
    /// Whether the tree at a path purges.
    pub trees: BTreeMap<String, bool>,
    /// The paths that declarations name.
    pub named: BTreeSet<String>,
    /// The lines that replace another of their key.
    pub matching: BTreeSet<Object>,
}

impl Wanted {
    /// None if the declarations would fight.
    pub fn of<'a>(declarations: impl IntoIterator<Item = &'a Declaration>) -> Option<Self> {
        let (mut wanted, mut claimed) = (Self::default(), BTreeSet::new());
        for declaration in declarations {
            declaration.is_well_formed().then_some(())?;
            for item in &declaration.items {
                let is_edit = matches!(item.shape, Shape::Line { .. } | Shape::Block { .. });
                (is_edit || claimed.insert(&item.path)).then_some(())?;
                wanted.add(&declaration.id, item)?;
            }
        }
        let (parts, nodes): (Vec<_>, Vec<_>) = wanted.objects.keys().partition(|object| object.is_part_of_file());
        let one_node_a_path = BTreeSet::from_iter(nodes.iter().map(|node| node.path())).len() == nodes.len();
        let edits_declared_content = parts.iter().any(|part| wanted.content(part.path()).is_some());
        (one_node_a_path && !edits_declared_content).then_some(wanted)
    }

    fn add(&mut self, id: &str, item: &Item) -> Option<()> {
        let path = &item.path;
        self.named.insert(path.clone());
        self.objects.extend(parents(path).map(|parent| Node::Folder.object(parent)));
        match &item.shape {
            Shape::File(Some(content)) => self.add_node(path, &Node::File(content.clone())),
            Shape::File(None) => {
                self.objects.insert(Object::File(path.clone()), String::new());
                self.files.insert(path.clone(), None).is_none().then_some(())
            }
            Shape::Directory => self.add_node(path, &Node::Folder),
            Shape::Symlink(target) => self.add_node(path, &Node::Link(target.clone())),
            Shape::Line { text, matches_key } => {
                let line = Object::Line(path.clone(), text.clone());
                self.objects.keys().all(|other| other.line_key() != line.line_key()).then_some(())?;
                self.matching.extend(matches_key.then(|| line.clone()));
                self.add_part(line, text)
            }
            Shape::Block { marker, content } => {
                self.add_part(Object::Block(path.clone(), marker.as_deref().unwrap_or(id).into()), content)
            }
            Shape::Tree { source, purge } => {
                self.trees.insert(path.clone(), *purge);
                for (entry, node) in &source.nodes {
                    self.entries.insert((path.clone(), format!("{path}/{entry}")));
                    self.add_node(&format!("{path}/{entry}"), node)?;
                }
                self.add_node(path, &Node::Folder)
            }
        }
    }

    /// Only a folder can be shared.
    fn add_node(&mut self, path: &str, node: &Node) -> Option<()> {
        if let Node::File(content) = node {
            self.files.insert(path.into(), Some(content.clone()));
        }
        let (object, value) = node.object(path);
        (self.objects.insert(object, value).is_none() || *node == Node::Folder).then_some(())
    }

    fn add_part(&mut self, part: Object, value: &str) -> Option<()> {
        self.objects.insert(Object::File(part.path().into()), String::new());
        self.objects.insert(part, value.into()).is_none().then_some(())
    }

    pub fn content(&self, path: &str) -> Option<&str> {
        self.files.get(path)?.as_deref()
    }

    /// The declared line that takes this one's place.
    pub fn replacement(&self, line: &Object) -> Option<&Object> {
        self.matching.iter().find(|matching| *matching != line && matching.line_key() == line.line_key())
    }

    /// The innermost tree that purges this path.
    pub fn purged_by(&self, path: &str) -> Option<&str> {
        let is_wanted = self.objects.keys().any(|object| object.path() == path);
        let mut trees = self.trees.iter().rev();
        trees.find(|(top, purges)| **purges && !is_wanted && is_below(path, top)).map(|(top, _)| top.as_str())
    }

    /// The declarations themselves say that this object is to go, whoever made it.
    pub fn displaces(&self, object: &Object) -> bool {
        (object.is_part_of_file() && self.content(object.path()).is_some())
            || self.replacement(object).is_some()
            || self.purged_by(object.path()).is_some()
    }
}
