//! Reads YAML with every scalar as its text, so that `3.20` and `off` stay what was written.

use lectern_sdk::Json;
use lectern_yaml_reader::{Dialect, Error, documents};

pub fn parse(text: &str) -> Result<Json, Error> {
    let all = documents(text, &Dialect { plain, repeats_keys: false, heeds_tags: false })?;
    let mut filled = all.into_iter().filter(|(_, document)| !document.is_null());
    match (filled.next(), filled.next()) {
        (_, Some((line, _))) => Err((line, "a Blueprint is one YAML document, and this is a second".into())),
        (first, None) => Ok(first.map_or(Json::Null, |(_, document)| document)),
    }
}

fn plain(text: &str) -> Json {
    if matches!(text, "" | "~" | "null" | "Null" | "NULL") { Json::Null } else { text.into() }
}

#[cfg(test)]
mod tests {
    use lectern_sdk::json;

    use super::*;

    #[test]
    fn scalars_stay_text_whatever_their_tags() {
        let expected = json!(["3.20", "off", "a", "5", null]);
        assert_eq!(parse("\u{feff}---\n[3.20, off, !own a, !!int 5, ~]\n---\n").unwrap(), expected);
    }
}
