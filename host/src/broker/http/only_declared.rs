//! Rules that hold only for the object that a resource declares.

use crate::broker::grant::{RuleFit, path_fit, rule_parts};
use crate::broker::{ResourceSession, lock};
use crate::model::{Body, ImportSource, Json, OnlyDeclared, PathSegment, Problem, Reply, Request, Result};

/// A request that may be sent once the host has read the object that it is about.
pub struct Condition<'a> {
    session: &'a ResourceSession,
    only: &'a OnlyDeclared,
    pub lookup: Request,
}

impl<'a> Condition<'a> {
    /// None if no such rule concerns the request, or it is met already.
    pub fn on(session: &'a ResourceSession, request: &Request) -> Option<Self> {
        // Some servers decode a slash before they route.
        let path: Vec<_> = request.path.iter().flat_map(|segment| rule_parts(segment)).collect();
        let known: Vec<_> = path.iter().copied().map(PathSegment::Known).collect();
        let mut rules = session.grant.checks.rules.get(&request.endpoint)?.iter();
        let (pattern, only) = rules.find(|(pattern, _)| path_fit(pattern, &known) != RuleFit::No)?;
        let length = Vec::from_iter(rule_parts(pattern)).iter().rposition(|part| *part == "*")? + 1;
        let path: Vec<String> = path[..length].iter().map(|segment| (*segment).into()).collect();
        // The user has asked for all of the live system to be read.
        let imports = session.import.get().is_some_and(|import| import.source != ImportSource::Path);
        let is_met = imports || lock(&session.declared_objects).contains(&path);
        let (endpoint, method) = (request.endpoint.clone(), "GET".into());
        let lookup = Request { endpoint, method, path, query: Vec::new(), headers: Vec::new(), body: Body::Empty };
        (!is_met).then_some(Self { session, only, lookup })
    }

    /// `reply` is the answer to `lookup`.
    pub fn check(self, reply: &Reply) -> Result<()> {
        let session = self.session;
        if !(200..300).contains(&reply.status) {
            return Err(Problem::failed(format!(
                "cannot check {}: it answers with status {}",
                self.object(),
                reply.status
            )));
        }
        let object: Json = serde_json::from_slice(&reply.body).unwrap_or_default();
        let facts = session.facts.get().filter(|facts| self.only.kinds.contains(&facts.kind));
        let declarations = facts.into_iter().flat_map(|facts| facts.earlier.iter().chain([&*session.setup.with]));
        let mut declared =
            declarations.filter_map(|fields| fields.json.pointer(self.only.equals.strip_prefix("/with")?));
        if !declared.any(|declared| !declared.is_null() && object.pointer(&self.only.field) == Some(declared)) {
            return Err(self.refusal());
        }
        lock(&session.declared_objects).push(self.lookup.path);
        Ok(())
    }

    pub fn refusal(&self) -> Problem {
        let (lexicon, field) = (&self.session.grant.lexicon, self.only.equals.trim_start_matches("/with/"));
        Problem::denied(format!(
            "lexicon `{lexicon}` may not read this of {}, which the resource does not declare",
            self.object()
        ))
        .hint(format!("if it is the right one, set `{field}` to what it has now"))
    }

    fn object(&self) -> String {
        self.session.quote(&format!("`/{}`", self.lookup.path.join("/")))
    }
}
