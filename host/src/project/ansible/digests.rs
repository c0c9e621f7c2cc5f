//! The filters that hash text and passwords.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use md5::{Digest, Md5};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256, SHA384, SHA512, digest};

use super::effort;
use super::value::{Py, PyArguments, PyResult, given, text_or};

pub const FILTERS: &str = "checksum hash md5 password_hash sha1 to_uuid";

const ANSIBLE_NAMESPACE: &str = "361E6D51-FAEC-444A-9079-341386DA8E2E";
const CRYPT_DIGITS: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub fn filter(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    Ok(Py::from(match name {
        "password_hash" => password_hash(value.text()?, arguments)?,
        "to_uuid" => uuid(text_or(arguments.bind(["namespace"])?[0], ANSIBLE_NAMESPACE)?, &value.string()?)?,
        "hash" => hash(text_or(arguments.bind(["hashtype"])?[0], "sha1")?, &value.string()?)?,
        _ => arguments.bind([]).and_then(|_| hash(if name == "md5" { name } else { "sha1" }, &value.string()?))?,
    }))
}

fn hash(algorithm: &str, text: &str) -> PyResult<String> {
    let algorithm = match algorithm {
        "md5" => return Ok(hex::encode(Md5::digest(text))),
        "sha1" => &SHA1,
        "sha256" => &SHA256,
        "sha384" => &SHA384,
        "sha512" => &SHA512,
        _ => return Err("only md5, sha1, sha256, sha384 and sha512 are supported".into()),
    };
    Ok(hex::encode(digest(algorithm, text.as_bytes())))
}

/// Of version 5.
fn uuid(namespace: &str, name: &str) -> PyResult<String> {
    let namespace = hex::decode(namespace.replace('-', "")).ok().filter(|bytes| bytes.len() == 16);
    let hashed = digest(&SHA1, &[&namespace.ok_or("the namespace is not a UUID")?, name.as_bytes()].concat());
    let mut bytes = hashed.as_ref().to_vec();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x50, bytes[8] & 0x3f | 0x80);
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-"))
}

fn password_hash(password: &str, arguments: &PyArguments) -> PyResult<String> {
    let [scheme, salt, _, rounds, ident] = arguments.bind(["hashtype", "salt", "salt_size", "rounds", "ident"])?;
    let salt = given(salt).map(Py::string).transpose()?.filter(|salt| !salt.is_empty());
    let salt = salt.ok_or("`password_hash` needs a salt, since a random one would change the result in every plan")?;
    if !salt.bytes().all(|byte| CRYPT_DIGITS.contains(&byte)) {
        return Err("a salt can hold only letters, digits, `.` and `/`".into());
    } else if password.contains('\0') || password.len() > 4096 {
        return Err("a password cannot hold a NUL or be longer than 4096 bytes".into());
    }
    let rounds = given(rounds).map(Py::count).transpose()?.filter(|rounds| *rounds > 0);
    match text_or(scheme, "sha512")? {
        "sha512" | "sha512_crypt" => sha_crypt(6, password, &salt, rounds.unwrap_or(656_000)),
        "sha256" | "sha256_crypt" => sha_crypt(5, password, &salt, rounds.unwrap_or(535_000)),
        "bcrypt" | "blowfish" => blowfish(text_or(given(ident), "2b")?, password, &salt, rounds.unwrap_or(12)),
        _ => Err("only sha512, sha256 and bcrypt are supported".into()),
    }
}

/// These hashes are slow on purpose, and one command evaluates a field several times.
fn remembered(settings: &str, password: &str, compute: impl FnOnce() -> PyResult<String>) -> PyResult<String> {
    static KNOWN: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let key = hash("sha256", &format!("{settings}\0{password}"))?;
    let known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
    let result = known.map_or_else(compute, Ok)?;
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner).insert(key, result.clone());
    Ok(result)
}

fn sha_crypt(id: u8, password: &str, salt: &str, rounds: usize) -> PyResult<String> {
    let params = sha_crypt::Params::new(rounds as u32).map_err(|_| "`rounds` must be at least 1000")?;
    if salt.len() > 16 {
        return Err("this salt can have at most 16 characters".into());
    }
    effort::spend(rounds.saturating_mul(1 + password.len() / 64))?;
    let settings = if rounds == 5000 { format!("${id}${salt}$") } else { format!("${id}$rounds={rounds}${salt}$") };
    remembered(&settings, password, || {
        let bytes = match id {
            5 => sha_crypt::sha256_crypt(password.as_bytes(), salt.as_bytes(), params).to_vec(),
            _ => sha_crypt::sha512_crypt(password.as_bytes(), salt.as_bytes(), params).to_vec(),
        };
        // The library spells a hash only with a salt that it has encoded itself.
        let digits = |lowest_first: &[u8]| {
            let number = lowest_first.iter().rfold(0, |sum, byte| sum << 8 | usize::from(*byte));
            (0..=lowest_first.len()).map(move |at| char::from(CRYPT_DIGITS[number >> (6 * at) & 63]))
        };
        let (third, mut text) = (bytes.len() / 3, settings.clone());
        for at in 0..third {
            let mut group = [bytes[at + 2 * third], bytes[at + third], bytes[at]];
            group.rotate_left(if id == 5 { at % 3 } else { 3 - at % 3 });
            text.extend(digits(&group));
        }
        text.extend(digits(&bytes[3 * third..]));
        Ok(text)
    })
}

fn blowfish(ident: &str, password: &str, salt: &str, cost: usize) -> PyResult<String> {
    let version = match ident {
        "2a" => bcrypt::Version::TwoA,
        "2b" => bcrypt::Version::TwoB,
        "2y" => bcrypt::Version::TwoY,
        _ => return Err("`ident` can be 2a, 2b or 2y".into()),
    };
    if !(4..32).contains(&cost) || password.len() > 72 {
        return Err("bcrypt takes 4 to 31 rounds, and a password of at most 72 bytes".into());
    }
    effort::spend(200 << cost)?;
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let bytes = GeneralPurpose::new(&base64::alphabet::BCRYPT, config).decode(format!("{salt}==")).ok();
    let bytes = bytes.and_then(|it| it.try_into().ok()).ok_or("this salt must have 22 characters")?;
    remembered(&format!("${ident}${cost}${salt}"), password, || {
        let parts = bcrypt::hash_with_salt(password, cost as u32, bytes).map_err(|error| error.to_string())?;
        Ok(parts.format_for_version(version))
    })
}
