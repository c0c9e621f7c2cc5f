//! libpq's connection parameters, and where they come from: a URL, then a service file, then the environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::model::{OrFailed, Problem, Result};
use crate::store::variable;

/// Each parameter, and its variable if it has one.
const KNOWN: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("fallback_application_name", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslpassword", ""),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslsni", "PGSSLSNI"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    // Refused when they ask for a check that is not made here.
    ("gssencmode", "PGGSSENCMODE"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    // Without effect.
    ("client_encoding", ""),
    ("sslcompression", ""),
    ("krbsrvname", ""),
    ("gsslib", ""),
    ("gssdelegation", ""),
];

#[derive(Clone, Default)]
pub struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    pub fn from_url(url: &str) -> Result<Self> {
        let Some(rest) = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://")) else {
            return Err(Problem::invalid("the state URL does not start with postgres://").hint(
                "write it as postgres://USER@HOST/DATABASE, or leave it out to keep state in .lectern/state.db",
            ));
        };
        let (login, rest) = rest.split_once('@').filter(|(login, _)| !login.contains('/')).unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        // Such a URL has split in the wrong place, and part of its password would be shown.
        if place.contains('@') || user.contains('?') {
            return Err(stray());
        }
        let (servers, database) = place.split_once('/').unwrap_or((place, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
        let (hosts, ports) = (hosts.join(","), ports.join(","));

        let mut parameters = Self::default();
        for (name, value) in
            [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)]
        {
            if !value.is_empty() {
                parameters.0.insert(name, decode(value)?);
            }
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').filter(|(name, _)| !name.contains('@')).ok_or_else(stray)?;
            parameters.set(&decode(name)?, &decode(value)?, "the state URL")?;
        }
        Ok(parameters)
    }

    pub fn set(&mut self, name: &str, value: &str, source: &str) -> Result<()> {
        let (name, value) = match (name, value) {
            ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
            ("requiressl", _) => ("sslmode", "prefer"),
            ("keepalives_retries", _) => ("keepalives_count", value),
            other => other,
        };
        let Some((name, _)) = KNOWN.iter().find(|(known, _)| *known == name) else {
            return Err(Problem::invalid(format!("{source} has the unknown parameter {name:?}"))
                .hint("correct or remove it; the parameters are those of psql"));
        };
        self.0.insert(name, value.into());
        Ok(())
    }

    /// Fills what is not set yet, as libpq does.
    pub fn complete(&mut self, root: &Path) -> Result<()> {
        self.fill_from_environment(|name| name == "service");
        if let Some(service) = self.get("service") {
            for (name, value) in Self::from_service(service, root)?.0 {
                self.0.entry(name).or_insert(value);
            }
        }
        self.fill_from_environment(|_| true);
        if variable("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            self.0.entry("sslmode").or_insert_with(|| "require".into());
        }
        Ok(())
    }

    pub fn fill_from_environment(&mut self, wanted: impl Fn(&str) -> bool) {
        for (name, source) in KNOWN.iter().filter(|(name, source)| !source.is_empty() && wanted(name)) {
            if let Some(value) = variable(source) {
                self.0.entry(name).or_insert(value);
            }
        }
    }

    fn from_service(service: &str, root: &Path) -> Result<Self> {
        let own = variable("PGSERVICEFILE").map(|file| root.join(file)).or_else(|| in_home(".pg_service.conf"));
        let folder = variable("PGSYSCONFDIR").unwrap_or_else(|| "/etc/postgresql-common".into());
        let shared = Some(root.join(folder).join("pg_service.conf")).filter(|file| file.exists());
        for file in own.into_iter().chain(shared) {
            let bytes = std::fs::read(&file).or_failed(|| format!("cannot read {}", file.display()))?;
            let text = String::from_utf8_lossy(&bytes);
            let mut lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
            if !lines.any(|(_, line)| line.starts_with(&format!("[{service}]"))) {
                continue;
            }
            let mut parameters = Self::default();
            let section = lines.take_while(|(_, line)| !line.starts_with('['));
            for (number, line) in section.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
                let source = format!("line {number} of {}", file.display());
                let (name, value) =
                    line.split_once('=').ok_or_else(|| Problem::invalid(format!("{source} is not NAME=VALUE")))?;
                // Of two lines, the first counts.
                if !parameters.0.contains_key(name) {
                    parameters.set(name, value, &source)?;
                }
            }
            return Ok(parameters);
        }
        Err(Problem::invalid(format!("the PostgreSQL service {service:?} is not defined"))
            .hint("define it in ~/.pg_service.conf or PGSERVICEFILE, or unset PGSERVICE"))
    }

    /// An empty value asks for the default.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map(|list| list.split(',').collect()).unwrap_or_default()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.get(name).map(|value| value.trim().parse().map_err(|_| wrong(name, "a whole number"))).transpose()
    }

    /// The meaning of the word that is set.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value)) {
            Some((_, meaning)) => Ok(Some(*meaning)),
            None => Err(wrong(name, &choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(" or "))),
        }
    }
}

/// Leaves the value out, since a password may have slipped into it.
pub fn wrong(name: &str, expected: &str) -> Problem {
    let problem = Problem::invalid(format!("the state's {name} must be {expected}"));
    match KNOWN.iter().find(|(known, source)| *known == name && !source.is_empty()) {
        Some((_, source)) => problem.hint(format!("correct it in the state URL, or in {source}")),
        None => problem.hint("correct it in the state URL"),
    }
}

/// The file, if it exists.
pub fn in_home(file: &str) -> Option<PathBuf> {
    dirs::home_dir().map(|home| home.join(file)).filter(|file| file.exists())
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| Problem::invalid("the state URL has a %-escape that is not UTF-8"))
}

fn stray() -> Problem {
    Problem::invalid("the state URL has a stray `@`, `/` or `?`, or a parameter without `=`")
        .hint("write them as %40, %2F and %3F, or pass the password in PGPASSWORD")
}
