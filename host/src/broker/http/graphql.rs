//! The kinds of the GraphQL operations in a request.

use apollo_parser::Parser;
use apollo_parser::cst::Definition;
use serde_json::value::RawValue;

use super::readings::{BodyReading, JsonMembers, RequestReadings};
use crate::broker::grant::RuleFit;
use crate::model::{GraphqlKind, RequestPart, RuleConditions};

const MOST_TOKENS: usize = 200_000;
const DEEPEST: usize = 128;

/// Every operation counts, whichever one `operationName` selects.
pub fn fit(wanted: GraphqlKind, readings: &RequestReadings, conditions: &RuleConditions) -> RuleFit {
    let documents = documents(readings, conditions).filter(|documents| !documents.is_empty());
    let kinds = documents.and_then(|all| all.iter().map(|document| kinds(document)).collect::<Option<Vec<_>>>());
    match kinds.map(|kinds| kinds.concat()) {
        Some(kinds) if kinds.iter().all(|kind| *kind == wanted) => RuleFit::Surely,
        Some(kinds) if !kinds.contains(&wanted) => RuleFit::No,
        _ => RuleFit::Maybe,
    }
}

/// Any other parameter might name a stored document, of which the host knows nothing.
fn is_harmless(name: &str) -> bool {
    matches!(name, "operationName" | "variables")
}

/// None if the request may hold a document that the host cannot read.
fn documents(readings: &RequestReadings, conditions: &RuleConditions) -> Option<Vec<String>> {
    let mut documents = Vec::new();
    // A JSON body is read whole below.
    let parameters = readings.values.iter().filter(|it| match it.part {
        Some(part) => part != RequestPart::Header,
        None => readings.body != BodyReading::Json,
    });
    for parameter in parameters {
        let is_named_by_rule =
            conditions.named().any(|(part, name, _)| parameter.part == Some(part) && *name == parameter.name);
        match parameter.name.as_str() {
            "query" => documents.push(parameter.value.clone()?),
            name if is_harmless(name) || is_named_by_rule => {}
            _ => return None,
        }
    }
    match readings.body {
        BodyReading::Empty | BodyReading::Form => {}
        BodyReading::Graphql if !readings.marks.is_open("/body") => {
            documents.push(String::from_utf8(readings.bytes().into()).ok()?);
        }
        BodyReading::Json => {
            let bytes = readings.bytes();
            let body: &RawValue = serde_json::from_slice(&bytes).ok()?;
            let operations = match serde_json::from_str::<Vec<&RawValue>>(body.get()) {
                Ok(batch) => batch.into_iter().enumerate().map(|(i, it)| (format!("/body/{i}/query"), it)).collect(),
                Err(_) => vec![("/body/query".to_owned(), body)],
            };
            for (at, operation) in operations {
                let mut members = JsonMembers::of(operation).filter(|_| !readings.marks.is_open(&at))?;
                members.retain(|(name, _)| !is_harmless(name));
                match &members[..] {
                    [(name, document)] if name == "query" => documents.push(serde_json::from_str(document.get()).ok()?),
                    _ => return None,
                }
            }
        }
        _ => return None,
    }
    Some(documents)
}

/// None unless the document is valid, and holds operations and fragments alone.
fn kinds(document: &str) -> Option<Vec<GraphqlKind>> {
    // Parsers differ on whether these end a comment.
    let is_odd = |c: char| (c.is_control() && !matches!(c, '\t' | '\n')) || matches!(c, '\u{2028}' | '\u{2029}');
    if document.replace("\r\n", "\n").contains(is_odd) {
        return None;
    }
    let tree = Parser::new(document).token_limit(MOST_TOKENS).recursion_limit(DEEPEST).parse();
    let mut kinds = Vec::new();
    for definition in tree.document().definitions() {
        match definition {
            Definition::OperationDefinition(operation) => kinds.push(match operation.operation_type() {
                Some(kind) if kind.mutation_token().is_some() => GraphqlKind::Mutation,
                Some(kind) if kind.subscription_token().is_some() => GraphqlKind::Subscription,
                _ => GraphqlKind::Query,
            }),
            Definition::FragmentDefinition(_) => {}
            _ => return None,
        }
    }
    (tree.errors().len() == 0 && !kinds.is_empty()).then_some(kinds)
}
