//! Keeps within the rate limits that replies announce.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use http::HeaderMap;

use crate::broker::lock;

/// A reset this large is a time of day rather than a count of seconds.
const EPOCH_SECONDS: f64 = 1e9;
const LONGEST_WAIT: Duration = Duration::from_secs(366 * 24 * 3600);

/// The state of each class of request. One exhausted class holds up no other.
#[derive(Default)]
pub struct Pacer(Mutex<HashMap<String, Class>>);

#[derive(Default)]
struct Class {
    in_flight: u64,
    /// How many requests a fresh window allows.
    limit: Option<u64>,
    window: Option<Window>,
}

struct Window {
    remaining: u64,
    ends: Instant,
    heard: Instant,
}

pub enum Admission<'a> {
    Now(InFlight<'a>),
    /// The requests in flight may use up what remains.
    Shortly,
    After(Duration),
}

/// One request in flight.
pub struct InFlight<'a> {
    pacer: &'a Pacer,
    class: &'a str,
    began: Instant,
}

impl Pacer {
    pub fn enter<'a>(&'a self, name: &'a str) -> Admission<'a> {
        let (mut classes, now) = (lock(&self.0), Instant::now());
        let class = classes.entry(name.into()).or_default();
        let room = match class.window.as_ref().filter(|window| window.ends > now) {
            Some(window) if window.remaining == 0 => return Admission::After(window.ends - now),
            Some(window) => window.remaining,
            None => class.limit.unwrap_or(u64::MAX).max(1),
        };
        if class.in_flight >= room {
            return Admission::Shortly;
        }
        class.in_flight += 1;
        Admission::Now(InFlight { pacer: self, class: name, began: now })
    }
}

impl InFlight<'_> {
    pub fn observe(self, headers: &HeaderMap) {
        let count = |name| rate_header(headers, name).map(|number| number as u64);
        let (Some(mut remaining), Some(reset)) = (count("remaining"), reset(headers)) else { return };
        let (mut classes, now) = (lock(&self.pacer.0), Instant::now());
        let class = classes.entry(self.class.into()).or_default();
        // Replies to overlapping requests arrive in any order, so the lowest count is the newest.
        if let Some(window) = class.window.as_ref().filter(|window| window.ends > now && window.heard > self.began) {
            remaining = remaining.min(window.remaining);
        }
        class.limit = count("limit");
        class.window = Some(Window { remaining, ends: now + reset, heard: now });
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        lock(&self.pacer.0).entry(self.class.into()).and_modify(|class| class.in_flight -= 1);
    }
}

/// How long a reply asks its client to stay away.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?.trim();
    let until = || Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    text.parse().ok().and_then(seconds).or_else(until)
}

pub fn reset(headers: &HeaderMap) -> Option<Duration> {
    let number = rate_header(headers, "reset")?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    seconds(if number > EPOCH_SECONDS { (number - now).max(0.0) } else { number })
}

fn rate_header(headers: &HeaderMap, name: &str) -> Option<f64> {
    let value = headers.get(format!("ratelimit-{name}")).or_else(|| headers.get(format!("x-ratelimit-{name}")))?;
    value.to_str().ok()?.trim().parse().ok().filter(|number| *number >= 0.0)
}

fn seconds(number: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number).ok().map(|time| time.min(LONGEST_WAIT))
}
