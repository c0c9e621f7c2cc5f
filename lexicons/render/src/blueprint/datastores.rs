//! A Blueprint's databases and key value instances.

use lectern_sdk::{Json, json};

use super::put;
use super::source::Source;
use crate::form::{Form, Plans};

/// In the API's spelling.
pub fn plan(source: &mut Source, plans: Plans) -> Option<Json> {
    source.text("plan").map(|plan| Form::Plan(plans).encode(&plan.into()))
}

pub fn allow_list(source: &mut Source) -> Option<Json> {
    let rule = |mut rule: Source| {
        let mut converted = json!({"cidr": rule.literal("source")});
        put(&mut converted, "description", rule.literal("description"));
        converted
    };
    Some(source.children("ipAllowList")?.into_iter().map(rule).collect())
}

pub fn postgres(source: &mut Source, with: &mut Json) {
    with["plan"] = plan(source, Plans::Postgres).unwrap_or("basic_256mb".into());
    put(with, "region", source.word("region"));
    put(with, "version", source.literal("postgresMajorVersion"));
    put(with, "database_name", source.literal("databaseName"));
    put(with, "database_user", source.literal("user"));
    put(with, "disk_size_gb", source.number("diskSizeGB"));
    put(with, "disk_autoscaling", source.flag("storageAutoscalingEnabled"));
    put(with, "connection_pool", source.word("connectionPool"));
    put(with, "high_availability", source.child("highAvailability").and_then(|mut it| it.flag("enabled")));
    let replica = |mut replica: Source| json!({"name": replica.literal("name")});
    put(
        with,
        "read_replicas",
        source.children("readReplicas").map(|all| all.into_iter().map(replica).collect::<Json>()),
    );
    put(with, "ip_allow_list", allow_list(source));
    if with.get("ip_allow_list").is_none() {
        source.note(
            "a Blueprint opens a database without `ipAllowList` to every address; set `ip_allow_list` if you need that",
        );
    }
}

pub fn key_value(source: &mut Source, with: &mut Json) {
    let underscored = |word: String| Form::Underscored.encode(&word.into());
    with["plan"] = plan(source, Plans::KeyValue).unwrap_or("starter".into());
    put(with, "region", source.word("region"));
    put(with, "maxmemory_policy", source.word("maxmemoryPolicy").map(underscored));
    put(with, "persistence_mode", source.word("persistenceMode").map(underscored));
    put(with, "ip_allow_list", allow_list(source));
}
