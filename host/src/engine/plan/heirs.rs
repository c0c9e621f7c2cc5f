//! Keeps a removal from deleting what a declared resource claims, when the walk could not see that it does:
//! because the resource is not selected, or because the record spells its paths another way.

use std::collections::HashMap;

use super::identity;
use super::node::Status;
use super::planner::Planner;
use super::removal::{Departure, deletion_question};
use crate::engine::invoke::calls::{self, in_batches};
use crate::engine::invoke::question::Question;
use crate::engine::invoke::real_paths;
use crate::model::Problem;

/// For kinds that do not track objects, and so have only their claims to go by.
pub(crate) async fn spare_what_is_claimed(planner: &Planner, departures: &mut [Departure]) {
    let (workspace, mut deletions) = (&planner.workspace, Vec::new());
    for departure in departures.iter_mut().filter(|departure| matches!(departure.status, Status::Untouched)) {
        let resource = &departure.resource;
        let mut claims = resource.record.iter().flat_map(|record| record.claims.clone()).collect::<Vec<_>>();
        if claims.is_empty() || identity::tracks(planner, &resource.full_kind()) {
            continue;
        }
        let question = deletion_question(planner, resource.clone().into()).await.ok();
        if let Some(question) = question.filter(|question| real_paths::respelled(workspace, question).is_some()) {
            claims
                .extend(calls::inspect(workspace, vec![question]).await.into_iter().flatten().flat_map(|it| it.claims));
        }
        deletions.push((departure, claims));
    }
    if deletions.is_empty() {
        return;
    }
    let is_concerned = |lexicon: &String| deletions.iter().any(|(departure, _)| departure.resource.lexicon == *lexicon);
    let unselected = planner.nodes.iter().filter(|node| matches!(node.status, Status::Untouched));
    let questions = unselected.filter(|node| is_concerned(&node.resource.lexicon)).filter_map(|node| {
        let desired = workspace.project.resolve(node.resource.instance.as_ref()?, &planner.outputs.by_instance).ok()?;
        Some(Question::new(node.resource.clone(), workspace.bound(&node.resource.lexicon)?, desired))
    });
    let questions: Vec<_> = questions.collect();
    let found = in_batches(questions.clone(), |batch| calls::inspect(workspace, batch)).await;
    let mut unselected = HashMap::new();
    for (Question { resource, .. }, found) in questions.iter().zip(&found) {
        let claims = found.iter().flat_map(|found| &found.claims);
        unselected.extend(claims.map(|claim| ((&resource.lexicon, &resource.machine.name, claim), &resource.address)));
    }
    let planned = identity::planned_claims(planner);
    for (departure, claims) in deletions {
        let (lexicon, machine) = (&departure.resource.lexicon, &departure.resource.machine.name);
        let planned_heir = |claim: &String| {
            Some(planned.get(&identity::ClaimKey { lexicon, machine, claim })?[0].address().to_owned())
        };
        if let Some(heir) = claims.iter().find_map(planned_heir) {
            departure.status = Status::Forget(format!("{heir} manages it now"));
        } else if let Some(heir) = claims.iter().find_map(|claim| unselected.get(&(lexicon, machine, claim))) {
            let message = format!("{heir} declares the same object, and is not selected");
            departure.problems = Problem::invalid(message).hint(format!("select {heir} too")).into();
        }
    }
}
