//! The names under which the host knows a machine's objects.
//!
//! A directory's name is its path without symlinks, and a file's or a link's adds `:file` or `:link`. What lies in a
//! file follows its name after a `/`. Anything else is named `CLASS/NAME`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Directory,
    File,
    Link,
    Special,
}

/// Some lines of a file.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Line(String),
    /// A line by its keyed digest.
    SecretLine(String),
    Block([String; 2]),
    /// The headers of an INI section.
    Section(String),
    /// The lines that set an INI option. Its section is empty at the top of the file.
    Option {
        section: String,
        option: String,
    },
}

/// Keeps `:` for forms.
fn escape_path(path: &str) -> String {
    path.replace('%', "%25").replace(':', "%3A")
}

/// Also keeps `/` for nesting.
fn escape(text: &str) -> String {
    escape_path(text).replace('/', "%2F")
}

pub fn unescape(text: &str) -> String {
    text.replace("%2F", "/").replace("%3A", ":").replace("%25", "%")
}

/// `path` has no symlink above its end, and starts with `/` or `.`. The root is empty.
pub fn node(path: &str, form: Form) -> String {
    let suffix = match form {
        Form::Directory => "",
        Form::File => ":file",
        Form::Link => ":link",
        Form::Special => ":special",
    };
    escape_path(path) + suffix
}

/// Stands for an archive's file or link, given the name of a directory at its path. It is not that node's own name,
/// since other kinds may edit or replace the node.
pub fn unpacked(place: &str) -> String {
    format!("{place}%20(unpacked)")
}

pub fn member(class: &str, name: &str) -> String {
    format!("{class}/{}", escape(name))
}

pub fn part(file: &str, part: &Part) -> String {
    match part {
        Part::Line(text) => member(file, &format!("line {text}")),
        Part::SecretLine(digest) => member(file, &format!("secret {digest}")),
        Part::Block([begin, end]) => member(file, &format!("block {begin}\n{end}")),
        Part::Section(section) => member(file, &format!("section {section}")),
        Part::Option { section, option } => {
            member(&self::part(file, &Part::Section(section.clone())), &format!("option {option}"))
        }
    }
}

/// The path and form of a node, and the part of it, if the name is that of one.
pub fn parse(name: &str) -> Option<(String, Form, Option<Part>)> {
    let name = Some(name).filter(|name| name.starts_with(['/', '.']))?;
    let Some((path, rest)) = name.split_once(':') else { return Some((unescape(name), Form::Directory, None)) };
    let (form, part) = match rest {
        "file" => (Form::File, None),
        "link" => (Form::Link, None),
        _ => (Form::File, Some(parse_part(rest.strip_prefix("file/")?)?)),
    };
    Some((unescape(path), form, part))
}

fn parse_part(name: &str) -> Option<Part> {
    if let Some((section, option)) = name.strip_prefix("section ").and_then(|rest| rest.split_once("/option ")) {
        return Some(Part::Option { section: unescape(section), option: unescape(option) });
    }
    match unescape(name).split_once(' ')? {
        ("section", section) => Some(Part::Section(section.into())),
        ("line", text) => Some(Part::Line(text.into())),
        ("secret", digest) => Some(Part::SecretLine(digest.into())),
        ("block", markers) => markers.split_once('\n').map(|(begin, end)| Part::Block([begin.into(), end.into()])),
        _ => None,
    }
}

/// The one spelling under which names are compared, given the name of the working directory.
pub fn absolute(name: &str, base: Option<&str>) -> String {
    let Some(base) = base.filter(|_| name.starts_with('.')) else { return name.into() };
    name.split('/').skip(1).fold(base.into(), |whole: String, part| match part {
        ".." => whole[..whole.rfind('/').unwrap_or(0)].into(),
        part => format!("{whole}/{part}"),
    })
}

/// Whether `name` is `outer`, or lies within it.
pub fn is_within(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_path_and_text_can_be_read_back() {
        let (path, line) = ("./a:file/%3A b", Part::Line("x: /y %2F".into()));
        let file = node(path, Form::File);
        assert_eq!(parse(&file), Some((path.into(), Form::File, None)));
        assert_eq!(parse(&node(path, Form::Directory)), Some((path.into(), Form::Directory, None)));
        assert_eq!(parse(&part(&file, &line)), Some((path.into(), Form::File, Some(line))));
        assert_eq!(parse(&member("users", "a")), None);
    }
}
