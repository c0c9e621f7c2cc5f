//! Rate limits, counted in clock-aligned windows.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::Request;

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub requests: u32,
    pub seconds: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub reads: Limit,
    /// Of services and datastores.
    pub creates: Limit,
    /// Patches, deploys and scaling, for each service.
    pub service_changes: Limit,
    pub domains: Limit,
    pub other_writes: Limit,
}

impl Limits {
    /// Render's own.
    pub fn real() -> Self {
        let limit = |requests, seconds| Limit { requests, seconds };
        Self {
            reads: limit(400, 60),
            creates: limit(20, 3600),
            service_changes: limit(10, 60),
            domains: limit(50, 3600),
            other_writes: limit(100, 60),
        }
    }

    /// More than any test uses.
    pub fn ample() -> Self {
        let limit = Limit { requests: 1_000_000, seconds: 60 };
        Self { reads: limit, creates: limit, service_changes: limit, domains: limit, other_writes: limit }
    }

    /// The limit that a request counts against.
    pub fn of(&self, method: &str, path: &str) -> Limit {
        self.class(&Request::new(method, path, Default::default())).1
    }

    fn class(&self, request: &Request) -> (String, Limit) {
        let segments = request.segments();
        match (request.method.as_str(), segments.iter().map(String::as_str).collect::<Vec<_>>().as_slice()) {
            ("GET", _) => ("reads".into(), self.reads),
            ("POST", ["services" | "postgres" | "key-value"]) => ("creates".into(), self.creates),
            ("PATCH", ["services", id]) | ("POST", ["services", id, "deploys" | "scale"]) => {
                (id.to_string(), self.service_changes)
            }
            ("POST", ["services", _, "custom-domains"]) => ("domains".into(), self.domains),
            _ => ("writes".into(), self.other_writes),
        }
    }
}

/// For each class, when its window ends and how much of it is used.
#[derive(Default)]
pub(crate) struct Windows(BTreeMap<String, (u64, u32)>);

pub(crate) struct Quota {
    pub limit: u32,
    pub remaining: u32,
    /// Seconds until the window ends.
    pub reset: u64,
    pub exceeded: bool,
}

impl Windows {
    pub fn count(&mut self, limits: &Limits, request: &Request) -> Quota {
        let (class, limit) = limits.class(request);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let reset = limit.seconds - now % limit.seconds;
        let (end, used) = self.0.entry(class).or_default();
        *used = if *end == now + reset { *used + 1 } else { 1 };
        *end = now + reset;
        let remaining = limit.requests.saturating_sub(*used);
        Quota { limit: limit.requests, remaining, reset, exceeded: *used > limit.requests }
    }
}
