//! Finds the objects in a file or folder of manifests.

use std::path::Path;

use lectern_sdk::{FileKind, Json, Problem, Result, Subject};

use crate::api::text;
use crate::declared::Declared;
use crate::yaml;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const BYTE_ORDER_MARK: char = '\u{feff}';

pub fn read(subject: &Subject, path: &str, recursive: bool) -> Result<Vec<Declared>> {
    let mut objects = Vec::new();
    for file in files(subject, path, recursive)? {
        let bytes = subject.read_file(&file)?.ok_or_else(|| Problem::invalid(format!("{file} does not exist")))?;
        let text = String::from_utf8(bytes).map_err(|_| {
            Problem::invalid(format!("{file} is not UTF-8 text"))
                .hint("save it as UTF-8; `>` in Windows PowerShell writes UTF-16")
        })?;
        // In a folder, the other files would hide that this one's generator has failed.
        if file != path && text.trim_start_matches(BYTE_ORDER_MARK).trim().is_empty() {
            let hint = "if that is meant, delete the file or put a comment in it";
            return Err(Problem::invalid(format!("{file} is empty")).hint(hint));
        }
        let documents = documents(&text).map_err(|(line, why)| Problem::invalid(format!("{file}:{line}: {why}")))?;
        for (line, document) in documents {
            unpack(document, &format!("{file}:{line}"), &mut objects)?;
        }
    }
    if objects.is_empty() {
        // An empty file is more often a failed generator than a wish to delete everything.
        let hint = "to delete all of its objects, remove the resource; to read subfolders, set `recursive: true`";
        return Err(Problem::invalid(format!("{path} holds no Kubernetes object")).hint(hint));
    }
    Ok(objects)
}

fn files(subject: &Subject, path: &str, recursive: bool) -> Result<Vec<String>> {
    let found = subject.walk(path, (!recursive).then_some(1), false)?;
    if found.first().is_none_or(|top| top.kind != FileKind::Directory) {
        return Ok(vec![path.into()]);
    }
    let is_manifest = |name: &str| {
        let extension = Path::new(name).extension().unwrap_or_default();
        EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)) && !name.split('/').any(|it| it.starts_with('.'))
    };
    let manifests = found.iter().filter(|file| file.kind != FileKind::Directory && is_manifest(&file.path));
    Ok(manifests.map(|file| format!("{}/{}", path.trim_end_matches('/'), file.path)).collect())
}

fn documents(text: &str) -> Result<Vec<(usize, Json)>, yaml::Error> {
    // Files that were joined into one each bring their mark.
    let text = text.trim_start_matches(BYTE_ORDER_MARK).replace(&format!("\n{BYTE_ORDER_MARK}"), "\n");
    let is_json = text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
    if !is_json || text.contains("\n---") {
        return yaml::documents(&text);
    }
    let (mut stream, mut documents) = (serde_json::Deserializer::from_str(&text).into_iter(), Vec::new());
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        match stream.next() {
            Some(Ok(document)) => documents.push((text[..start].matches('\n').count() + 1, document)),
            Some(Err(error)) => return Err((error.line(), format!("it is not valid JSON: {error}"))),
            None => return Ok(documents),
        }
    }
}

fn unpack(mut document: Json, source: &str, objects: &mut Vec<Declared>) -> Result<()> {
    let item_kind = text(&document["kind"]).strip_suffix("List").map(str::to_owned);
    let items = match (&mut document, &item_kind) {
        (Json::Null, _) => return Ok(()),
        (Json::Array(items), _) => std::mem::take(items),
        (Json::Object(list), Some(_)) if list.get("items").is_some_and(|it| it.is_array() || it.is_null()) => {
            list["items"].as_array_mut().map(std::mem::take).unwrap_or_default()
        }
        _ => return Declared::new(document.into(), source.into()).map(|object| objects.push(object)),
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The items of a list such as a ConfigMapList may leave these out.
        if let (Json::Object(item), Some(kind)) = (&mut item, item_kind.as_deref().filter(|kind| !kind.is_empty())) {
            item.entry("kind").or_insert(kind.into());
            item.entry("apiVersion").or_insert(document["apiVersion"].clone());
        }
        unpack(item, &format!("{source}, item {}", index + 1), objects)?;
    }
    Ok(())
}
