//! The filters that join paths and split URLs.

use super::value::{Py, PyArguments, PyResult, text_or};

pub const FILTERS: &str = "normpath path_join urlsplit";

pub fn filter(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    if name == "urlsplit" {
        let parts = url_parts(value.text()?)?;
        return match text_or(arguments.bind(["query"])?[0], "")? {
            "" => Py::dict(parts.map(|(name, part)| (name.into(), part))),
            wanted => {
                let found = parts.into_iter().find(|(name, _)| *name == wanted);
                found.map(|(_, part)| part).ok_or_else(|| format!("a URL has no part `{wanted}`"))
            }
        };
    }
    arguments.bind([])?;
    if name == "normpath" {
        return Ok(normalised(value.text()?).into());
    } else if value.text().is_ok() {
        return Ok(value.clone());
    } else if !value.is_list() || value.items()?.is_empty() {
        return value.not("a list of paths");
    }
    let mut path = String::new();
    for part in value.items()? {
        let part = part.text()?;
        if part.starts_with('/') {
            path.clear();
        } else if !path.is_empty() && !path.ends_with('/') {
            path.push('/');
        }
        path.push_str(part);
    }
    Ok(path.into())
}

fn normalised(path: &str) -> String {
    // POSIX gives exactly two slashes at the start a meaning of their own.
    let slashes = path.len() - path.trim_start_matches('/').len();
    let (root, mut parts) = ("/".repeat(if slashes == 2 { 2 } else { slashes.min(1) }), Vec::new());
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match (part, parts.last()) {
            ("..", Some(last)) if *last != ".." => drop(parts.pop()),
            ("..", None) if slashes > 0 => {}
            _ => parts.push(part),
        }
    }
    if slashes == 0 && parts.is_empty() { ".".into() } else { root + &parts.join("/") }
}

/// As Python splits it, which unlike a URL parser normalises nothing but the case of the scheme and host.
fn url_parts(url: &str) -> PyResult<[(&'static str, Py); 9]> {
    if !url.chars().all(|c| c.is_ascii_graphic()) {
        return Err("only a URL of ASCII characters without spaces is supported".into());
    }
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", url));
    let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (netloc, path) = rest.strip_prefix("//").map_or(("", rest), |it| it.split_at(it.find('/').unwrap_or(it.len())));
    let (login, address) = netloc.rsplit_once('@').map_or((None, netloc), |(login, address)| (Some(login), address));
    let (host, port) = match address.strip_prefix('[').and_then(|it| it.split_once(']')) {
        Some((host, port)) if host.parse::<std::net::Ipv6Addr>().is_ok() => (host, port.trim_start_matches(':')),
        _ if netloc.contains(['[', ']']) || address.contains('%') => return Err("this host is not supported".into()),
        _ => address.split_once(':').unwrap_or((address, "")),
    };
    let port = match port.parse::<u16>() {
        _ if port.is_empty() => Py::None,
        Ok(number) if !port.starts_with('+') => Py::Int(number.into()),
        _ => return Err("the port is not a number from 0 to 65535".into()),
    };
    let or_none = |text: Option<&str>| text.map_or(Py::None, Py::from);
    Ok([
        ("fragment", fragment.into()),
        ("hostname", or_none((!host.is_empty()).then(|| host.to_lowercase()).as_deref())),
        ("netloc", netloc.into()),
        ("password", or_none(login.and_then(|it| Some(it.split_once(':')?.1)))),
        ("path", path.into()),
        ("port", port),
        ("query", query.into()),
        ("scheme", scheme.to_lowercase().into()),
        ("username", or_none(login.and_then(|it| it.split(':').next()))),
    ])
}
