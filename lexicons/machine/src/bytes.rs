//! Names that are not UTF-8.
//!
//! The host spells each stray byte of a name as the character U+10FF00 plus that byte, and so does this lexicon.

const FIRST: u32 = 0x10FF00;

fn stray_byte(c: char) -> Option<u8> {
    u32::from(c).checked_sub(FIRST).and_then(|byte| u8::try_from(byte).ok()).filter(|byte| !byte.is_ascii())
}

pub fn spell(name: &[u8]) -> String {
    let stray = |byte: &u8| char::from_u32(FIRST + u32::from(*byte));
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            match stray_byte(c) {
                Some(_) => text.extend(c.to_string().as_bytes().iter().filter_map(stray)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(stray));
    }
    text
}

pub fn unspell(text: &str) -> Vec<u8> {
    text.chars().flat_map(|c| stray_byte(c).map_or_else(|| c.to_string().into_bytes(), |byte| vec![byte])).collect()
}

/// A spelled name as one line for `printf %b`.
pub fn escape(name: &str) -> String {
    let escape = |c: char| match stray_byte(c) {
        Some(byte) => format!("\\0{byte:03o}"),
        None if c == '\\' || c.is_ascii_control() => format!("\\0{:03o}", u32::from(c)),
        None => c.into(),
    };
    name.chars().map(escape).collect()
}

/// A path as an argument, which has to be UTF-8. Scripts unescape one that starts with `//`.
pub fn argument(path: &str) -> String {
    if path.starts_with("//") || path.chars().any(|c| stray_byte(c).is_some()) {
        format!("//{}", escape(path))
    } else {
        path.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_reaches_a_script_as_its_own_bytes() {
        assert_eq!(argument(&spell("é\n".as_bytes())), "é\n");
        assert_eq!(argument(&spell(b"a\xe9\\")), r"//a\0351\0134");
        assert_eq!(argument(&spell("\u{10FFE9}".as_bytes())), r"//\0364\0217\0277\0251");
        assert_eq!(argument("//a"), "////a");
    }
}
