use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Json, Result, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::postgresql::{Catalog, Grant, Server, catalog, change, check_name, identifier};
use crate::context::{Context, fields};
use crate::draft::Draft;
use crate::fields::{Several, Text, invalid};
use crate::names::member;
use crate::objects::shared;
use crate::resource::Resource;

/// Privileges of PostgreSQL roles on some objects. Any others that the roles have are left as they are.
#[derive(Deserialize, JsonSchema)]
pub struct PostgresqlPrivs {
    /// The database that holds the objects.
    database: Option<Text>,
    /// The roles, as a list or with commas. `PUBLIC` is everyone.
    roles: Several<Text>,
    /// What the objects are. With `group`, they are roles of which the `roles` become members.
    #[serde(default, rename = "type")]
    class: Class,
    /// Their names, as a list or with commas, or `ALL_IN_SCHEMA`. For `type: database`, the default is `database`.
    objs: Option<Several<Text>>,
    /// The schema of the tables or sequences. The default is `public`.
    schema: Option<Text>,
    /// Such as `SELECT,INSERT`, or `ALL`. A group takes none.
    privs: Option<Several<Text>>,
    /// Whether the roles may pass the privileges on. Left as it is when unset.
    grant_option: Option<bool>,
    #[serde(flatten)]
    server: Server,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Class {
    #[default]
    Table,
    Sequence,
    Schema,
    Database,
    Group,
}

const CLASS: &str = "postgresql-grants";
const EVERY_OBJECT: &str = "ALL_IN_SCHEMA";

impl Class {
    fn name(self) -> &'static str {
        ["table", "sequence", "schema", "database", "group"][self as usize]
    }

    fn privileges(self, version: u32) -> &'static [&'static str] {
        const TABLE: &[&str] =
            &["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES", "TRIGGER", "MAINTAIN"];
        match self {
            Self::Table if version < 170_000 => &TABLE[..7],
            Self::Table => TABLE,
            Self::Sequence => &["SELECT", "UPDATE", "USAGE"],
            Self::Schema => &["CREATE", "USAGE"],
            Self::Database => &["CREATE", "CONNECT", "TEMPORARY"],
            Self::Group => &["MEMBER"],
        }
    }
}

/// Where objects of one class lie. What does not apply to the class is empty.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Place(u16, Class, String, String);

impl Place {
    /// The grants there, given the server's databases.
    async fn observe(&self, cx: &Context<'_>, server: Option<Catalog>) -> Result<Option<Catalog>> {
        let Self(port, class, database, schema) = self;
        match server {
            Some(server) if !database.is_empty() && !server.databases.contains_key(database) => Ok(Some(server)),
            Some(_) => catalog(cx, *port, &[("type", class.name()), ("database", database), ("schema", schema)]).await,
            None => Ok(None),
        }
    }

    fn describe(&self, objects: &str) -> String {
        let Self(_, class, database, schema) = self;
        let within = [schema, database].map(|name| if name.is_empty() { String::new() } else { format!(" in {name}") });
        format!("{} {objects}{}", class.name(), within.concat())
    }

    /// What stands between `GRANT` and `TO`.
    fn clause(&self, privileges: &str, objects: &[&str]) -> String {
        let Self(_, class, _, schema) = self;
        let (keyword, prefix) =
            (class.name().to_uppercase(), if schema.is_empty() { String::new() } else { identifier(schema) + "." });
        let names = objects.iter().map(|name| prefix.clone() + &identifier(name)).collect::<Vec<_>>().join(", ");
        match class {
            Class::Group => names,
            _ if objects.is_empty() => format!("{privileges} ON ALL {keyword}S IN SCHEMA {}", identifier(schema)),
            _ => format!("{privileges} ON {keyword} {names}"),
        }
    }

    fn run(&self, draft: &mut Draft, sql: String) {
        draft.effect(change(self.0, sql).text("database", &self.2));
    }
}

/// By object, role and privilege: whether it may be passed on.
fn held<'a>(grants: impl Iterator<Item = &'a Grant>) -> BTreeMap<(&'a str, &'a str, &'a str), bool> {
    let mut held = BTreeMap::new();
    for grant in grants {
        // Several grantors may each have granted it.
        *held.entry((&*grant.object, &*grant.role, &*grant.privilege)).or_default() |= grant.grantable;
    }
    held
}

impl PostgresqlPrivs {
    /// A single text is split at its commas, and the items of a list are taken as they are.
    fn items<'a>(cx: &Context, field: &str, list: Option<&'a Several<Text>>) -> Vec<&'a str> {
        let items = list.iter().flat_map(|list| &list.0).map(|item| &**item);
        match cx.subject.desired().json[field].is_array() {
            true => items.collect(),
            false => items.flat_map(|text| text.split(',')).map(str::trim).collect(),
        }
    }

    fn roles(&self, cx: &Context) -> BTreeSet<&str> {
        let roles = Self::items(cx, "roles", Some(&self.roles)).into_iter();
        roles.map(|role| if role == "PUBLIC" { "public" } else { role }).collect()
    }

    fn objects(&self, cx: &Context) -> Vec<&str> {
        match &self.objs {
            None if self.class == Class::Database => Vec::from_iter(self.database.as_deref()),
            objects => Self::items(cx, "objs", objects.as_ref()),
        }
    }

    /// Keywords that the class has, or only `ALL`.
    fn privileges(&self, cx: &Context) -> Result<BTreeSet<&'static str>> {
        let (known, mut found) = (self.class.privileges(u32::MAX), BTreeSet::new());
        for word in Self::items(cx, "privs", self.privs.as_ref()).into_iter().map(str::to_uppercase) {
            let word = if word == "TEMP" { "TEMPORARY" } else { word.trim_end_matches(" PRIVILEGES") };
            let refusal = || invalid("privs", format!("a {} has no privilege {word:?}", self.class.name()));
            let keyword = known.iter().chain(&["ALL"]).find(|keyword| **keyword == word);
            found.insert(*keyword.ok_or_else(|| refusal().hint(format!("use ALL, or any of {}", known.join(", "))))?);
        }
        match () {
            () if self.class == Class::Group || found.contains("ALL") => Ok(["ALL"].into()),
            () if found.is_empty() => Err(invalid("privs", "`privs` is needed")),
            () => Ok(found),
        }
    }

    fn place(&self) -> Place {
        let (database, schema) =
            (self.database.as_deref().unwrap_or_default(), self.schema.as_deref().unwrap_or("public"));
        let (database, schema) = match self.class {
            Class::Table | Class::Sequence => (database, schema),
            Class::Schema => (database, ""),
            Class::Database | Class::Group => ("", ""),
        };
        Place(self.server.port, self.class, database.into(), schema.into())
    }

    fn sql(&self, cx: &Context, clause: &str, role: &str) -> String {
        let (role, option) = (identifier(role), if self.class == Class::Group { "ADMIN" } else { "GRANT" });
        match self.grant_option {
            _ if cx.absent => format!("REVOKE {clause} FROM {role};\n"),
            Some(true) => format!("GRANT {clause} TO {role} WITH {option} OPTION;\n"),
            Some(false) => format!("GRANT {clause} TO {role};\nREVOKE {option} OPTION FOR {clause} FROM {role};\n"),
            None => format!("GRANT {clause} TO {role};\n"),
        }
    }
}

impl Resource for PostgresqlPrivs {
    const NAME: &'static str = "postgresql_privs";

    fn manifest() -> Json {
        json!({"outputs": {}})
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        self.server.check()?;
        self.privileges(cx)?;
        let (objects, is_in_schema) = (self.objects(cx), matches!(self.class, Class::Table | Class::Sequence));
        if self.database.is_none() && (is_in_schema || self.class == Class::Schema) {
            return Err(invalid("database", "`database` is needed"));
        }
        if objects.is_empty() {
            return Err(invalid("objs", "`objs` is needed"));
        }
        if objects.contains(&EVERY_OBJECT) && !(is_in_schema && objects.len() == 1) {
            return Err(invalid("objs", "ALL_IN_SCHEMA stands alone, for tables or sequences"));
        }
        objects.into_iter().try_for_each(|name| check_name("objs", name))?;
        self.roles(cx).into_iter().try_for_each(|name| check_name("roles", name))?;
        self.database.iter().try_for_each(|name| check_name("database", name))?;
        self.schema.iter().try_for_each(|name| check_name("schema", name))?;
        // Several resources may want one privilege.
        Ok(Vec::new())
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        // Grants come after the roles and databases of the same batch, and go before them.
        let (place, mut draft) = (self.place(), Draft { turns: if cx.absent { 0 } else { 2 }, ..Draft::default() });
        let server = self.server.observe(cx, &mut draft, &[]).await?;
        let catalog = place.observe(cx, server).await?;
        let grants = || catalog.iter().flat_map(|catalog| &catalog.grants);
        let (held, declared, keywords) = (held(grants()), self.objects(cx), self.privileges(cx)?);
        let (named, objects): (&[_], BTreeSet<_>) = match declared[..] {
            [EVERY_OBJECT] => (&[], catalog.iter().flat_map(|it| &it.objects).map(String::as_str).collect()),
            _ => (&declared, declared.iter().copied().collect()),
        };
        let privileges = match keywords.contains("ALL") {
            true => self.class.privileges(catalog.as_ref().map_or(0, |catalog| catalog.version)).to_vec(),
            false => keywords.iter().copied().collect(),
        };
        let clause = place.clause(&Vec::from_iter(keywords.iter().copied()).join(", "), named);
        // With no table to show it, a missing schema would pass for one in which all is granted.
        let is_there = catalog.as_ref().is_some_and(|catalog| place.3.is_empty() || catalog.has_schema);
        for role in self.roles(cx) {
            let (mut lacking, mut has, mut option_fits) = (BTreeSet::new(), BTreeSet::new(), true);
            for (object, privilege) in objects.iter().flat_map(|object| privileges.iter().map(move |it| (*object, *it)))
            {
                let found = held.get(&(object, role, privilege));
                if found.is_some() { &mut has } else { &mut lacking }.insert(privilege);
                option_fits &= found.zip(self.grant_option).is_none_or(|(found, wanted)| *found == wanted);
                let name = member(CLASS, &json!([place, object, role, privilege]).to_string());
                let mut grant = shared(catalog.is_some() && found.is_none());
                grant.sets.extend(self.grant_option.map(|option| ("grant_option".into(), option.to_string())));
                if cx.absent { cx.objects.remove(name) } else { cx.objects.hold(name, grant) }
            }
            let describe = |privileges: Json, option| fields([("privs", privileges), ("grant_option", json!(option))]);
            let after = (!cx.absent).then(|| describe(json!(keywords), self.grant_option));
            let before = match () {
                () if cx.absent => (!has.is_empty() || catalog.is_none()).then(|| json!({"privs": has})),
                () if !is_there || (has.is_empty() && !lacking.is_empty()) => None,
                () => {
                    let everywhere = if lacking.is_empty() { json!(keywords) } else { json!(&has - &lacking) };
                    Some(describe(everywhere, self.grant_option.map(|wanted| wanted == option_fits)))
                }
            };
            draft.is_new |= before.is_none();
            if draft.compare(cx, &format!("{role} on {}", place.describe(&declared.join(", "))), before, after) {
                place.run(&mut draft, self.sql(cx, &clause, role));
                // Only the role that passed a privilege on can take it back.
                let is_declared = |it: &&Grant| {
                    it.role == role && objects.contains(&*it.object) && privileges.contains(&&*it.privilege)
                };
                let is_too_much = |it: &&Grant| cx.absent || (it.grantable && self.grant_option == Some(false));
                for grant in grants().filter(is_declared).filter(is_too_much) {
                    let Some(grantor) = grant.grantor.as_deref().map(identifier) else { continue };
                    let sql = self.sql(cx, &place.clause(&grant.privilege, &[&grant.object]), role);
                    place.run(&mut draft, format!("SET ROLE {grantor};\n{sql}"));
                }
            }
        }
        Ok(draft)
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut released: BTreeMap<Place, BTreeMap<(String, String), Vec<String>>> = BTreeMap::new();
        for name in cx.objects.released_members(CLASS) {
            let Ok((place, object, role, privilege)) = serde_json::from_str(&name) else { continue };
            released.entry(place).or_default().entry((object, role)).or_default().push(privilege);
        }
        let mut draft = Draft::default();
        for (place, grants) in released {
            let catalog = place.observe(cx, catalog(cx, place.0, &[]).await?).await?;
            // What another role passed on is not Lectern's, and a role that has become the owner needs its privileges.
            let all = catalog.iter().flat_map(|catalog| &catalog.grants);
            let held = held(all.filter(|grant| grant.grantor.is_none() && !grant.owns));
            for ((object, role), privileges) in &grants {
                let is_held =
                    catalog.is_none() || privileges.iter().any(|it| held.contains_key(&(&**object, &**role, &**it)));
                let (list, mut removal) = (privileges.join(", "), Draft::default());
                let name = format!("{list} of {role} on {}", place.describe(object));
                if removal.compare(cx, &name, is_held.then(|| json!({})), None) {
                    place.run(
                        &mut removal,
                        format!("REVOKE {} FROM {};\n", place.clause(&list, &[object]), identifier(role)),
                    );
                }
                draft.absorb(removal);
            }
        }
        Ok(draft)
    }
}
