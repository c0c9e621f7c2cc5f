//! Keeps an issued credential in memory until it is about to expire, or is refused.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::Mutex;

use super::oauth::TokenGrant;
use super::{CredentialParts, TOKEN, aws, command};
use crate::broker::scrub::{BoundCredential, KnownCredentials};
use crate::broker::{Broker, not_sent};
use crate::model::{CredentialCommand, Problem, Result};

/// A credential is renewed this long before it expires, or after half of a shorter life.
const MARGIN: Duration = Duration::from_secs(60);
const FILE_LIFETIME: Duration = Duration::from_secs(120);
/// A failure answers for this long, so that many resources do not repeat a wrong password or a slow command.
const FAILURE_LIFETIME: Duration = Duration::from_secs(30);

pub enum Issuer {
    Command(CredentialCommand),
    /// Prints what AWS asks of a `credential_process`.
    AwsCommand(CredentialCommand),
    File(PathBuf),
    Grant(Box<TokenGrant>),
}

pub struct Issued {
    pub secrets: CredentialParts,
    /// None if it is good until it is refused.
    pub lifetime: Option<Duration>,
}

impl Issued {
    pub fn token(token: &str, lifetime: Option<Duration>) -> Self {
        Self { secrets: [(TOKEN.into(), token.trim().into())].into(), lifetime }
    }
}

pub struct Lease {
    pub secrets: CredentialParts,
    /// By the wall clock, which goes on while a laptop sleeps.
    renew_at: Option<SystemTime>,
    is_refused: AtomicBool,
    /// It replaced a refused one, and has not been accepted yet. If it is refused too, a third would not help.
    is_doubtful: AtomicBool,
}

impl Lease {
    pub fn is_worth_renewing(&self, status: u16) -> bool {
        if status != 401 {
            self.is_doubtful.store(false, Ordering::Relaxed);
            return false;
        }
        let is_worth_it = !self.is_doubtful.load(Ordering::Relaxed);
        self.is_refused.fetch_or(is_worth_it, Ordering::Relaxed);
        is_worth_it
    }
}

#[derive(Default)]
enum Latest {
    #[default]
    Nothing,
    Lease(Arc<Lease>),
    Failure(Problem, Instant),
}

pub struct Renewal {
    issuer: Issuer,
    known: KnownCredentials,
    /// Its place in the project file.
    place: String,
    /// Locked while one is issued, so that all who wait share it.
    latest: Mutex<Latest>,
}

impl Renewal {
    pub fn new(issuer: Issuer, known: KnownCredentials, place: String) -> Self {
        Self { issuer, known, place, latest: Mutex::default() }
    }

    pub async fn current(&self, broker: &Broker) -> Result<Arc<Lease>> {
        let mut latest = self.latest.lock().await;
        let was_refused = match &*latest {
            Latest::Failure(problem, at) if at.elapsed() < FAILURE_LIFETIME => return Err(problem.clone()),
            Latest::Lease(lease) if lease.is_refused.load(Ordering::Relaxed) => true,
            Latest::Lease(lease) if lease.renew_at.is_none_or(|at| SystemTime::now() < at) => return Ok(lease.clone()),
            _ => false,
        };
        let issued = self.issue(broker).await;
        let Issued { secrets, lifetime } =
            issued.inspect_err(|it| *latest = Latest::Failure(it.clone(), Instant::now()))?;
        let hidden = secrets.iter().filter(|(key, _)| *key != aws::KEY_ID);
        self.known.learn(hidden.map(|(_, text)| BoundCredential::new(&self.place, text)));
        let renew_at = lifetime.and_then(|life| SystemTime::now().checked_add(life - MARGIN.min(life / 2)));
        let lease = Arc::new(Lease { secrets, renew_at, is_refused: false.into(), is_doubtful: was_refused.into() });
        *latest = Latest::Lease(lease.clone());
        Ok(lease)
    }

    async fn issue(&self, broker: &Broker) -> Result<Issued> {
        let place = &self.place;
        match &self.issuer {
            Issuer::Command(it) => command::run(broker, it, place, command::token).await,
            Issuer::AwsCommand(it) => command::run(broker, it, place, aws::process_output).await,
            Issuer::Grant(grant) => grant.request(broker, &self.known).await,
            Issuer::File(file) => match broker.read_secret_file(file, &format!("`{place}`"))?.trim() {
                "" => Err(not_sent(format!("{}, for `{place}`, is empty", file.display()))),
                token if token.contains('\n') => {
                    Err(not_sent(format!("{}, for `{place}`, has several lines, not one token", file.display())))
                }
                token => Ok(Issued::token(token, Some(FILE_LIFETIME))),
            },
        }
    }
}
