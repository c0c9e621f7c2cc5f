//! File names cross the interface as strings, so each byte that is not UTF-8 travels as U+10FF00 plus that byte.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const FIRST: u32 = 0x10FF00;

fn stray_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(FIRST)?).ok().filter(|byte| !byte.is_ascii())
}

pub fn to_text(path: &Path) -> String {
    let strays = |bytes: &[u8]| bytes.iter().filter_map(|byte| char::from_u32(FIRST + u32::from(*byte))).collect();
    let spell = |c: char| if stray_byte(c).is_some() { strays(c.to_string().as_bytes()) } else { c.to_string() };
    let chunks = path.as_os_str().as_bytes().utf8_chunks();
    chunks.flat_map(|chunk| chunk.valid().chars().map(spell).chain([strays(chunk.invalid())])).collect()
}

pub fn to_path(text: &str) -> PathBuf {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match stray_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_survives_and_no_character_stands_for_a_slash_or_a_dot() {
        for name in [&b"caf\xe9/\xff"[..], "é\u{10FFE9}".as_bytes(), "\u{10FF2E}\u{10FF2F}".as_bytes()] {
            let path = PathBuf::from(OsString::from_vec(name.into()));
            assert_eq!(to_path(&to_text(&path)), path);
        }
        assert_eq!(to_path("\u{10FF2E}\u{10FF2F}").components().count(), 1);
    }
}
