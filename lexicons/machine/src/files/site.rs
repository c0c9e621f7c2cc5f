//! Finding the place where a resource puts something, and telling the host what that needs.

use std::rc::Rc;

use lectern_sdk::objects::Object;
use lectern_sdk::{Json, Problem, Result};

use super::route::{MOST_LINKS, split};
use super::{Detail, Node, Stat, stat};
use crate::context::Context;
use crate::fields::Path;
use crate::names::{self, Form};
use crate::objects::{named, needed};

/// What will be at `path` once the obstacles above it that may go are gone.
pub async fn reach(cx: &Context<'_>, path: &str, detail: Detail) -> Result<Stat> {
    let mut found = stat(cx, path, detail).await?;
    if cx.absent {
        return Ok(found);
    }
    for (position, detour) in found.route.clone().detours.iter().enumerate() {
        let name = names::node(&detour.path, detour.node.form());
        let leads_on = matches!(detour.node, Node::Symlink { to_directory: true, .. });
        let is_followed = leads_on && !cx.objects.is_purged(&name) && !cx.objects.is_released(&name);
        if is_followed {
            cx.objects.need(name, passed_link());
        } else if cx.objects.ask_to_clear(&name) {
            let route = found.route.through_new_directory(position);
            found = Stat { path: route.path_of(split(path).1), route: Rc::new(route), ..Stat::default() };
            break;
        }
    }
    found.route.missing.iter().for_each(|path| cx.objects.need(names::node(path, Form::Directory), needed(true)));
    Ok(found)
}

fn passed_link() -> Object {
    let mut link = needed(false);
    link.redirects = true;
    link
}

/// What `found` leads to, if it is a symlink.
pub async fn follow(cx: &Context<'_>, mut found: Stat, detail: Detail) -> Result<Stat> {
    for _ in 0..MOST_LINKS {
        let Some(target) = target_of(&found)? else { break };
        if !cx.absent {
            cx.objects.need(found.name(), passed_link());
        }
        found = reach(cx, &target, detail).await?;
    }
    Ok(found)
}

/// Like [`follow`], for a path that is only looked at.
pub async fn resolve(cx: &Context<'_>, mut found: Stat, detail: Detail) -> Result<Stat> {
    for _ in 0..MOST_LINKS {
        let Some(target) = target_of(&found)? else { break };
        found = stat(cx, &target, detail).await?;
    }
    Ok(found)
}

fn target_of(found: &Stat) -> Result<Option<Path>> {
    let Node::Symlink { target, .. } = &found.node else { return Ok(None) };
    let path = if target.starts_with('/') { target.clone() } else { format!("{}/{target}", found.route.directory) };
    Path::try_from(Json::from(path)).map(Some).map_err(Problem::failed)
}

/// Has `found` removed first if Lectern made it and nothing needs it, and says whether it will be.
pub fn clear(cx: &Context, found: &mut Stat) -> bool {
    let goes = !cx.absent && cx.objects.ask_to_clear(&found.name());
    if goes {
        *found = Stat { path: found.path.clone(), route: found.route.clone(), ..Stat::default() };
    }
    goes
}

/// Like [`clear`], for something that cannot stay.
pub fn make_room(cx: &Context, found: &mut Stat, problem: Problem) -> Result<()> {
    if clear(cx, found) || cx.uncertain {
        return Ok(());
    }
    if cx.absent || cx.verifying || cx.objects.custody.settled {
        return Err(problem);
    }
    cx.objects.await_settlement();
    Ok(())
}

/// Says that `object` is put in the place of `found`, which has another form.
pub fn overwrite(cx: &Context, found: &Stat, object: &mut Object) {
    cx.objects.take(found.name());
    object.succeeds.push(found.name());
}

/// The name of the file in which an untracked record has lines, and whether Lectern wrote those.
pub async fn earlier_file(cx: &Context<'_>, declared: &str) -> Result<Option<(String, bool)>> {
    let Some((path, made)) = cx.earlier("path", declared) else { return Ok(None) };
    let found = resolve(cx, stat(cx, path, Detail::default()).await?, Detail::default()).await?;
    Ok(Some((found.name_as(Form::File), made)))
}

/// Tells the host of the node that an untracked record has.
pub async fn had_node(cx: &Context<'_>, declared: &str, form: Form) -> Result<()> {
    if let Some((path, made)) = cx.earlier("path", declared) {
        let mut object = named(made);
        object.secret = cx.recorded("secret") == true;
        cx.objects.had(stat(cx, path, Detail::default()).await?.name_as(form), object);
    }
    Ok(())
}
