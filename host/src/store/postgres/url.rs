//! A PostgreSQL URL, read as libpq reads it. No message shows the password.

use std::path::Path;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{Tls, TlsOptions};
use crate::model::{Problem, Result};
use crate::store::connection::{StoreError, StoreResult};
use crate::store::variable;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct PostgresUrl {
    config: Config,
    tls: Tls,
}

impl PostgresUrl {
    /// Files that the URL names are relative to `root`.
    pub fn parse(url: &str, root: &Path) -> Result<Self> {
        let Some(rest) = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://")) else {
            return Err(Problem::invalid("the state URL does not start with postgres://").hint(
                "write it as postgres://USER@HOST/DATABASE, or leave it out to keep state in .lectern/state.db",
            ));
        };
        // Such a URL splits in the wrong place, and part of its password would be shown as the host.
        if rest.rsplit_once('@').is_some_and(|(login, _)| login.contains(['@', '/', '?'])) {
            return Err(Problem::invalid("the state URL has a stray `@`, `/` or `?`")
                .hint("write them as %40, %2F and %3F, or pass the password in PGPASSWORD"));
        }
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut options, mut others) = (TlsOptions::from_environment(), Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            match options.field(name) {
                Some(field) => *field = Some(percent_decode_str(value).decode_utf8_lossy().into_owned()),
                None => others.push(parameter),
            }
        }
        let mut config: Config = format!("postgres://{base}?{}", others.join("&"))
            .parse()
            .map_err(|error| Problem::invalid(format!("the state URL is wrong: {:#}", anyhow::Error::from(error))))?;
        if config.get_hosts().is_empty() {
            return Err(
                Problem::invalid("the state URL names no host").hint("write it as postgres://USER@HOST/DATABASE")
            );
        }
        if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
            config.password(password);
        }
        if let (None, Some(user)) = (config.get_user(), variable("PGUSER")) {
            config.user(user);
        }
        if config.get_application_name().is_none() {
            config.application_name("lectern");
        }
        let tls = Tls::new(options, root)?;
        let over_network = config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)));
        config.ssl_mode(if over_network { tls.mode } else { SslMode::Disable });
        Ok(Self { config, tls })
    }

    /// The client, and a future that carries its traffic until the connection ends.
    pub(super) async fn connect(&self) -> StoreResult<(Client, BoxFuture<'static, ()>)> {
        let limit = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let connecting = self.config.connect(MakeRustlsConnect::new(self.tls.config.clone()));
        let (client, driver) = tokio::time::timeout(limit * self.config.get_hosts().len() as u32, connecting)
            .await
            .map_err(|_| StoreError::Database("the server does not answer".into()))??;
        Ok((client, driver.map(drop).boxed()))
    }
}

impl std::fmt::Display for PostgresUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let user = self.config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let host = match &self.config.get_hosts()[0] {
            Host::Tcp(name) => name.clone(),
            Host::Unix(path) => path.display().to_string(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        write!(f, "postgres://{user}{host}:{port}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_target_nor_a_refusal_shows_the_password() {
        let shown = |url| PostgresUrl::parse(url, Path::new(".")).map(|target| target.to_string());
        assert_eq!(shown("postgres://ann:hunter2@db/app?sslmode=disable").unwrap(), "postgres://ann@db:5432/app");
        assert_eq!(shown("postgresql://ann@db:6/app?password=hunter2").unwrap(), "postgres://ann@db:6/app");
        for url in [
            "mysql://ann:hunter2@db/app",
            "postgres://ann:a@hunter2@db/app",
            "postgres://ann:a/hunter2@db/app",
            "postgres://ann:hunter2/app",
            "postgres://ann:hunter2@db/app?sslmode=maybe",
            "postgres://ann:hunter2@db/app?colour=red",
            "postgres://ann:hunter2@/app",
        ] {
            assert!(!format!("{:?}", shown(url).unwrap_err()).contains("hunter2"), "{url}");
        }
    }
}
