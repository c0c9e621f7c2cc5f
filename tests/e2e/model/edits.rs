//! Random changes to the declarations and to the disk. Names and values are few, so that they often meet.
//! The caller discards a change that leads to a fight.

use super::declarations::{Declaration, Form, Item, Shape, Spelling};
use super::disk::{Disk, Node, key_of, parents};
use super::random::Random;

const NAMES: [&str; 3] = ["a", "b", "c"];
const SPELLINGS: [Spelling; 4] = [Spelling::Relative, Spelling::Dotted, Spelling::Absolute, Spelling::ThroughLink];
/// A folder beside the managed one, which links lead to and nothing may touch.
pub const OUTSIDE: &str = "outside";

pub struct Editor {
    pub random: Random,
    names_given: usize,
}

impl Editor {
    pub fn new(seed: u64) -> Self {
        Self { random: Random(seed), names_given: 0 }
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names_given += 1;
        format!("{prefix}{}", self.names_given)
    }

    /// Mostly at, below or beside something that is there or is declared.
    fn path(&mut self, disk: &Disk, declarations: &[Declaration]) -> String {
        let declared = declarations.iter().flat_map(|declaration| &declaration.items).map(|item| &item.path);
        let near = self.random.pick(disk.nodes.keys().chain(declared).filter(|path| !path.contains(".lectern")));
        let name = self.random.of(NAMES);
        match (near, self.random.below(6)) {
            (Some(near), 0 | 1) => near.clone(),
            (Some(near), 2) => format!("{near}/{name}"),
            (Some(near), 3) => parents(near).last().map_or(name.into(), |parent| format!("{parent}/{name}")),
            _ => (0..self.random.below(3)).fold(name.into(), |path, _| format!("{path}/{}", self.random.of(NAMES))),
        }
    }

    fn line(&mut self) -> String {
        format!("{}={}", self.random.of(["x", "y"]), self.random.below(3))
    }

    fn content(&mut self) -> String {
        let more = if self.random.one_in(2) { "z=0\n" } else { "" };
        format!("{}\n{more}", self.line())
    }

    /// Leads nowhere, or from the top of the managed folder to a foreign one.
    fn target(&mut self) -> String {
        if self.random.one_in(2) { format!("../{OUTSIDE}") } else { "nowhere".into() }
    }

    fn node(&mut self) -> Node {
        match self.random.below(6) {
            0 => Node::Link(self.target()),
            1 | 2 => Node::Folder,
            _ => Node::File(self.content()),
        }
    }

    /// Adds an entry to a tree's source, drops one, or changes its content or type.
    fn edit_source(&mut self, source: &mut Disk) {
        let path = self.path(source, &[]);
        if source.nodes.contains_key(&path) && self.random.one_in(3) {
            source.remove(&path);
        } else {
            source.put(&path, self.node());
        }
    }

    fn shape(&mut self) -> Shape {
        match self.random.below(12) {
            0 | 1 => Shape::File(Some(self.content())),
            2 => Shape::File(None),
            3 | 4 => Shape::Directory,
            5 => Shape::Symlink(self.target()),
            6 | 7 => Shape::Line { text: self.line(), matches_key: self.random.one_in(2) },
            8 | 9 => Shape::Block { marker: self.marker(), content: self.fresh("text") },
            _ => {
                let mut source = Disk::default();
                (0..2).for_each(|_| self.edit_source(&mut source));
                Shape::Tree { source, purge: self.random.one_in(4) }
            }
        }
    }

    fn marker(&mut self) -> Option<String> {
        self.random.of([None, Some("one"), Some("two")]).map(String::from)
    }

    fn edit_in_place(&mut self, shape: &mut Shape) {
        match shape {
            Shape::File(content) => *content = (!self.random.one_in(4)).then(|| self.content()),
            Shape::Directory => {}
            Shape::Symlink(target) => *target = self.target(),
            Shape::Line { matches_key, .. } if self.random.one_in(3) => *matches_key ^= true,
            Shape::Line { text, .. } => *text = self.line(),
            Shape::Block { marker, .. } if self.random.one_in(2) => *marker = self.marker(),
            Shape::Block { content, .. } => *content = self.fresh("text"),
            Shape::Tree { purge, .. } if self.random.one_in(5) => *purge ^= true,
            Shape::Tree { source, .. } => self.edit_source(source),
        }
    }

    fn item(&mut self, path: String, shape: Shape) -> Item {
        let spelling = if self.random.one_in(3) { self.random.of(SPELLINGS) } else { Spelling::Relative };
        Item { name: self.fresh("i"), path, spelling, shape }
    }

    fn declare(&mut self, path: String, shape: Shape) -> Declaration {
        let items = vec![self.item(path, shape)];
        Declaration { id: self.fresh("r"), form: Form::Single, items, moved_from: None, ordered: self.random.one_in(3) }
    }

    pub fn add(&mut self, declarations: &mut Vec<Declaration>, disk: &Disk) -> Option<String> {
        let (path, shape) = (self.path(disk, declarations), self.shape());
        let mut new = self.declare(path, shape.clone());
        if self.random.one_in(3) {
            new.form = self.random.of([Form::ListByPosition, Form::ListByPosition, Form::ListByKey]);
            for _ in 0..=self.random.below(2) {
                let path = self.path(disk, declarations);
                new.items.push(self.item(path, shape.clone()));
            }
        }
        let said = format!("add {}", new.id);
        declarations.push(new);
        Some(said)
    }

    /// Says what it did.
    pub fn edit(&mut self, declarations: &mut Vec<Declaration>, disk: &Disk) -> Option<String> {
        let Some(at) = self.random.pick(0..declarations.len()).filter(|_| !self.random.one_in(10)) else {
            return self.add(declarations, disk);
        };
        let (elsewhere, id) = (self.path(disk, declarations), declarations[at].id.clone());
        let declaration = &mut declarations[at];
        let position = self.random.below(declaration.items.len());
        let item = &mut declaration.items[position];
        let verb = match self.random.below(if declaration.form == Form::Single { 13 } else { 18 }) {
            0 | 1 => {
                declarations.remove(at);
                "remove"
            }
            2 => {
                declaration.id = self.fresh("r");
                declaration.moved_from = self.random.one_in(2).then(|| id.clone());
                "rename"
            }
            3 | 4 => {
                item.path = elsewhere;
                "move"
            }
            5 => {
                item.spelling = self.random.of(SPELLINGS);
                "respell"
            }
            6 | 7 => {
                self.edit_in_place(&mut item.shape);
                "edit"
            }
            8 | 9 => {
                declarations[at] = self.with_other_kind(item)?;
                "change the kind of"
            }
            10 => {
                item.path = self.nested(&item.path);
                "nest"
            }
            11 => {
                let (path, shape) = (self.nested(&item.path), self.shape());
                let path = if self.random.one_in(3) { item.path.clone() } else { path };
                declarations.push(self.declare(path, shape));
                "declare something in or around"
            }
            12 | 13 => {
                declaration.form = self.random.of([Form::Single, Form::ListByPosition, Form::ListByKey]);
                "re-key"
            }
            14 | 15 => {
                declaration.items.remove(position);
                "drop an item of"
            }
            16 => {
                let new = self.item(elsewhere, item.shape.clone());
                declaration.items.insert(position, new);
                "insert an item in"
            }
            _ => {
                declaration.items.rotate_left(1);
                "reorder"
            }
        };
        Some(format!("{verb} {id}"))
    }

    /// One level down, or up.
    fn nested(&mut self, path: &str) -> String {
        let parent = parents(path).last().filter(|_| self.random.one_in(2));
        parent.map_or_else(|| format!("{path}/{}", self.random.of(NAMES)), String::from)
    }

    /// Under a new id, since an applied id keeps its kind. Half of these declare the same thing in another way.
    fn with_other_kind(&mut self, item: &Item) -> Option<Declaration> {
        let (path, same_thing) = (item.path.clone(), self.random.one_in(2));
        let (path, shape) = match &item.shape {
            Shape::Line { text, .. } if same_thing => (path, Shape::File(Some(format!("{text}\n")))),
            Shape::File(Some(content)) if same_thing && self.random.one_in(2) => {
                (path, Shape::Line { text: content.lines().next()?.into(), matches_key: self.random.one_in(2) })
            }
            Shape::File(Some(content)) if same_thing => {
                let ((folder, name), mut source) = (path.rsplit_once('/')?, Disk::default());
                source.put(name, Node::File(content.clone()));
                (folder.into(), Shape::Tree { source, purge: false })
            }
            Shape::Tree { source, .. } if same_thing => {
                let (entry, node) = self.random.pick(&source.nodes)?;
                let shape = match node.clone() {
                    Node::Folder => Shape::Directory,
                    Node::File(content) => Shape::File(Some(content)),
                    Node::Link(target) => Shape::Symlink(target),
                };
                (format!("{path}/{entry}"), shape)
            }
            _ => (path, self.shape()),
        };
        (shape.kind() != item.shape.kind()).then(|| self.declare(path, shape))
    }

    /// A declaration that wants something else of a file whose content is declared.
    pub fn rival(&mut self, path: &str) -> Declaration {
        let text = self.fresh("rival");
        let shape = match self.random.below(3) {
            0 => Shape::File(Some(text)),
            1 => Shape::Line { text, matches_key: false },
            _ => Shape::Block { marker: self.marker(), content: text },
        };
        self.declare(path.into(), shape)
    }

    /// Makes something where there is nothing.
    pub fn create(&mut self, disk: &mut Disk) -> Option<String> {
        let path = self.path(disk, &[]);
        let is_free = |parent: &str| disk.nodes.get(parent).is_none_or(|node| *node == Node::Folder);
        (!disk.nodes.contains_key(&path) && parents(&path).all(is_free)).then_some(())?;
        let node = match self.node() {
            Node::File(text) if self.random.one_in(3) => Node::File(text + "# BEGIN one\ntheirs\n# END one\n"),
            node => node,
        };
        let said = format!("create {path} as {node:?}");
        disk.put(&path, node);
        Some(said)
    }

    pub fn tamper(&mut self, disk: &mut Disk) -> Option<String> {
        let (path, node) = self.random.pick(&mut disk.nodes).filter(|(path, _)| !path.contains(".lectern"))?;
        let path = path.clone();
        match (node, self.random.below(6)) {
            (Node::File(text), 0 | 1) => {
                let note = format!("{}=1", self.fresh("note"));
                text.push_str(&format!("{note}\n"));
                Some(format!("append {note} to {path}"))
            }
            (Node::File(text), choice @ (2 | 3)) => {
                let old = self.random.pick(text.lines().filter(|line| !line.starts_with('#')))?.to_owned();
                let new = if choice == 2 { String::new() } else { format!("{}={}\n", key_of(&old), self.fresh("v")) };
                *text = text.lines().map(|line| if line == old { new.clone() } else { format!("{line}\n") }).collect();
                Some(format!("replace {old} with {new:?} in {path}"))
            }
            (Node::Link(target), 0..=2) => {
                *target = self.fresh("elsewhere");
                Some(format!("point {path} to {target}"))
            }
            (_, 4) => {
                disk.remove(&path);
                Some(format!("delete {path}"))
            }
            _ => self.create(disk),
        }
    }
}
