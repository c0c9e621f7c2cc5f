//! Where a component comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use oci_client::Reference;
use url::{Host, Url};

use super::BuiltIn;
use crate::broker::normalize;
use crate::model::{Problem, Result};

const FORMS: &str = "a source is a file, https://HOST/PATH or oci://REGISTRY/REPOSITORY:TAG";

#[derive(Clone, Debug)]
pub struct ComponentSource {
    /// As the lock file records it: a relative path starts at the project's root.
    text: String,
    pub place: ComponentLocation,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ComponentLocation {
    File(PathBuf),
    Web(Url),
    Registry(Reference),
}

impl ComponentSource {
    /// A relative path in `text` starts at `base`. Both folders are absolute, with links resolved.
    pub fn parse(text: &str, base: &Path, root: &Path) -> Result<Self> {
        let invalid = |why: &dyn fmt::Display| Problem::invalid(format!("{text} is not a source: {why}")).hint(FORMS);
        let place = match text.split_once("://") {
            None if text.starts_with(BuiltIn::PREFIX) => {
                return Err(Problem::invalid(format!("{text} is part of Lectern, and is not installed"))
                    .hint(format!("to use it under another name, write `source: {text}` under `lexicons.NAME`")));
            }
            None if text.is_empty() => return Err(Problem::invalid("the source is empty").hint(FORMS)),
            None => return Ok(Self::file(Path::new(text), base, root)),
            Some(("file", path)) => return Ok(Self::file(Path::new(path), base, root)),
            Some((_, rest)) if rest.split('/').next().is_some_and(|authority| authority.contains('@')) => {
                return Err(Problem::invalid("a source cannot hold a user name or password, since it is committed")
                    .hint("for a private lexicon, use an OCI registry and `docker login`"));
            }
            Some(("oci", reference)) => {
                let parsed: Reference = reference.parse().map_err(|error| invalid(&error))?;
                if !reference.starts_with(parsed.registry()) {
                    return Err(invalid(&"it names no registry"));
                }
                ComponentLocation::Registry(parsed)
            }
            Some(("https" | "http", _)) => {
                let url = Url::parse(text).map_err(|error| invalid(&error))?;
                if url.scheme() == "http" && !is_loopback(&url) {
                    return Err(invalid(&"plain HTTP is allowed only on loopback"));
                }
                ComponentLocation::Web(url)
            }
            Some((scheme, _)) => return Err(invalid(&format!("the scheme `{scheme}` is not supported"))),
        };
        Ok(Self { text: text.into(), place })
    }

    pub fn file(path: &Path, base: &Path, root: &Path) -> Self {
        let file = normalize(&base.join(path));
        let shared = root.ancestors().enumerate().find_map(|(up, dir)| Some((up, file.strip_prefix(dir).ok()?)));
        let text = match shared {
            Some((up, rest)) if up == 0 || path.is_relative() => format!("{}{}", "../".repeat(up), rest.display()),
            _ => file.display().to_string(),
        };
        Self { text, place: ComponentLocation::File(file) }
    }

    /// Whether one is plainly another release of the other.
    pub fn shares_origin(&self, other: &Self) -> bool {
        match (&self.place, &other.place) {
            (ComponentLocation::Registry(a), ComponentLocation::Registry(b)) => {
                (a.registry(), a.repository()) == (b.registry(), b.repository())
            }
            (a, b) => a == b,
        }
    }
}

impl fmt::Display for ComponentSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<ComponentSource> {
        ComponentSource::parse(text, Path::new("/repo/infra/web"), Path::new("/repo/infra"))
    }

    #[test]
    fn a_path_is_recorded_from_the_root_unless_it_is_absolute_and_outside() {
        let cases = [
            ("./dns.wasm", "web/dns.wasm"),
            ("/repo/infra/dns.wasm", "dns.wasm"),
            ("../../tools/dns.wasm", "../tools/dns.wasm"),
            ("file:///opt/dns.wasm", "/opt/dns.wasm"),
        ];
        for (typed, recorded) in cases {
            assert_eq!(parse(typed).unwrap().to_string(), recorded);
        }
    }

    #[test]
    fn plain_http_is_for_loopback_only() {
        for host in ["localhost", "127.0.0.1:8000", "[::1]"] {
            assert!(parse(&format!("http://{host}/dns.wasm")).is_ok());
        }
        for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com", "192.0.2.1"] {
            assert!(parse(&format!("http://{host}/dns.wasm")).unwrap_err().message.contains("only on loopback"));
        }
    }

    #[test]
    fn a_password_is_refused_without_being_repeated() {
        for scheme in ["https", "oci"] {
            let message = parse(&format!("{scheme}://ann:hunter2@example.com/dns")).unwrap_err().message;
            assert!(message.contains("password") && !message.contains("hunter2"));
        }
    }

    #[test]
    fn a_reference_must_name_its_registry() {
        assert!(parse("oci://acme/dns:1").unwrap_err().message.contains("no registry"));
    }

    #[test]
    fn only_tags_of_one_repository_share_an_origin() {
        let first = parse("oci://example.com/acme/dns:1").unwrap();
        assert!(first.shares_origin(&parse("oci://example.com/acme/dns:2").unwrap()));
        assert!(!first.shares_origin(&parse("oci://example.com/other/dns:1").unwrap()));
    }
}
