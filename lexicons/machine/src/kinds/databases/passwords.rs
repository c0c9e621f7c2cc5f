//! Whether a password is the one whose hash a server has stored.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};

/// A hash with more would hold up every plan, so it is replaced.
const MOST_ROUNDS: u32 = 200_000;

/// PostgreSQL stores a password that is already a hash as it is, and an empty one as none.
pub fn fits_postgresql(stored: Option<&str>, user: &str, password: &str) -> bool {
    let Some(stored) = stored else { return password.is_empty() };
    stored == password
        || stored == format!("md5{}", hex::encode(Md5::digest(format!("{password}{user}"))))
        || fits_scram(stored, password) == Some(true)
}

/// RFC 5802, given `SCRAM-SHA-256$ROUNDS:SALT$STORED_KEY:SERVER_KEY`.
fn fits_scram(stored: &str, password: &str) -> Option<bool> {
    let ["SCRAM-SHA-256", rounds, salt, stored_key, _] = stored.split(['$', ':']).collect::<Vec<_>>()[..] else {
        return None;
    };
    let rounds = rounds.parse().ok().filter(|rounds| *rounds <= MOST_ROUNDS)?;
    // PostgreSQL takes a password that cannot be normalised as it is.
    let password = stringprep::saslprep(password).unwrap_or(password.into());
    let salted: [u8; 32] =
        pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), &STANDARD.decode(salt).ok()?, rounds);
    let client_key = Hmac::<Sha256>::new_from_slice(&salted).ok()?.chain_update(b"Client Key").finalize();
    Some(STANDARD.encode(Sha256::digest(client_key.into_bytes())) == stored_key)
}

/// The hash of `mysql_native_password`.
pub fn mysql_native(password: &str) -> String {
    match password {
        "" => String::new(),
        _ => format!("*{}", hex::encode_upper(Sha1::digest(Sha1::digest(password)))),
    }
}
