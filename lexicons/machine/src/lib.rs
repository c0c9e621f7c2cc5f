//! The built-in lexicon for files, packages, services and accounts on a machine.
//!
//! A kind observes through read scripts, describes the difference as a [`draft::Draft`], and names the
//! write scripts that close it. Every script is in `scripts/`, and is fixed in the manifest.

mod accounts;
mod asking;
mod bytes;
mod calendar;
mod context;
mod draft;
mod fields;
mod files;
mod footprint;
mod glob;
mod kinds;
mod names;
mod objects;
mod output;
mod packages;
mod resource;
mod script;
mod substitution;
mod systemd;

use kinds::*;
use lectern_sdk::{Json, Lexicon, json};
use resource::Managed;
use script::Script;

const SCRIPTS: &[Script] = &[
    files::SET_ATTRIBUTES,
    files::MAKE_DIRECTORY,
    files::LIST_DIRECTORY,
    files::LIST_ENTRIES,
    files::REMOVE_DIRECTORY,
    files::DELETE_DIRECTORY,
    files::EDIT_FILE,
    files::REMOVE_LINES,
    files::PROBE,
    files::READ_FILES,
    files::REMOVE_FILE,
    files::REMOVE_PATHS,
    files::WRITE_FILE,
    files::CREATE_FILE,
    files::COPY_FILE,
    files::REWRITE_LINES,
    accounts::LIST_ACCOUNTS,
    archive::LIST_ARCHIVE,
    archive::STAGE_ARCHIVE,
    archive::PLACE_ARCHIVE,
    asking::ASK_COMMAND,
    asking::ASK_URL,
    packages::LIST_PACKAGES,
    packages::LIST_UPGRADES,
    packages::SIMULATE_PACKAGES,
    systemd::SHOW_UNITS,
    systemd::CONTROL_UNIT,
    apt::FETCH_APT_KEY,
    apt::PREVIEW_APT,
    apt::UPGRADE_PACKAGES,
    apt_repository::REFRESH_REPOSITORY,
    databases::SHOW_POSTGRESQL,
    databases::CHANGE_POSTGRESQL,
    databases::SET_POSTGRESQL_PASSWORD,
    databases::DROP_POSTGRESQL_DATABASE,
    databases::SHOW_MYSQL,
    databases::CHANGE_MYSQL,
    databases::SET_MYSQL_PASSWORD,
    databases::DROP_MYSQL_DATABASE,
    copy::FIND_ORIGINAL,
    directory::FIND_FOREIGN,
    directory::OWN_CONTENTS,
    disk_budget::SHOW_DISK,
    download::DOWNLOAD,
    exec::RUN_COMMAND,
    facts::SHOW_FACTS,
    firewall::SHOW_FIREWALL,
    firewall::CHANGE_FIREWALL,
    git::SHOW_CHECKOUT,
    git::LIST_REMOTE,
    git::CHECK_OUT,
    git::REMOVE_CHECKOUT,
    group::SET_GROUP,
    group::REMOVE_GROUP,
    languages::LIST_PIP,
    languages::CHANGE_PIP,
    languages::REMOVE_VIRTUALENV,
    languages::LIST_NPM,
    languages::CHANGE_NPM,
    mount::SHOW_MOUNT,
    mount::MOUNT,
    mount::UNMOUNT,
    package::INSTALL_PACKAGES,
    package::REMOVE_PACKAGES,
    package::MARK_PACKAGES,
    reboot::SHOW_BOOT,
    reboot::REBOOT,
    symlink::MAKE_SYMLINK,
    sysctl::SET_SYSCTL,
    task::RUN_TASK,
    task::CHECK_UNLESS,
    task::CHECK_ONLYIF,
    user::SET_USER,
    user::SET_PASSWORD,
    user::LEAVE_GROUP,
    user::REMOVE_USER,
    wait::ASK_PORT,
];

/// What commands on `local` inherit.
const VARIABLES: &[&str] =
    &["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_*", "TZ", "TMPDIR", "XDG_*", "SSH_AUTH_SOCK"];

fn access() -> Json {
    let commands: Json = SCRIPTS.iter().map(|script| (script.name, script.template())).collect();
    json!({"commands": commands, "variables": VARIABLES})
}

fn lexicon() -> Lexicon {
    Lexicon::new("machine", env!("CARGO_PKG_VERSION"), "Files, packages, services and accounts on machines")
        .access(access)
        .kind::<Managed<apt::AptKey>>()
        .kind::<Managed<apt::Deb>>()
        .kind::<Managed<apt::PackageIndex>>()
        .kind::<Managed<apt::Upgrade>>()
        .kind::<Managed<apt_repository::AptRepository>>()
        .kind::<Managed<archive::Archive>>()
        .kind::<Managed<assert::Assert>>()
        .kind::<Managed<authorized_key::AuthorizedKey>>()
        .kind::<Managed<block::Block>>()
        .kind::<Managed<copy::Copy>>()
        .kind::<Managed<cron::Cron>>()
        .kind::<Managed<databases::MysqlDb>>()
        .kind::<Managed<databases::MysqlUser>>()
        .kind::<Managed<databases::PostgresqlDb>>()
        .kind::<Managed<databases::PostgresqlPrivs>>()
        .kind::<Managed<databases::PostgresqlUser>>()
        .kind::<Managed<directory::Directory>>()
        .kind::<Managed<disk_budget::DiskBudget>>()
        .kind::<Managed<download::Download>>()
        .kind::<Managed<exec::Exec>>()
        .kind::<Managed<facts::Facts>>()
        .kind::<Managed<file::File>>()
        .kind::<Managed<firewall::Ufw>>()
        .kind::<Managed<firewall::UfwRule>>()
        .kind::<Managed<git::Git>>()
        .kind::<Managed<group::Group>>()
        .kind::<Managed<ini::Ini>>()
        .kind::<Managed<languages::Npm>>()
        .kind::<Managed<languages::Pip>>()
        .kind::<Managed<line::Line>>()
        .kind::<Managed<mount::Mount>>()
        .kind::<Managed<package::Package>>()
        .kind::<Managed<probe::Probe>>()
        .kind::<Managed<reboot::Reboot>>()
        .kind::<Managed<replace::Replace>>()
        .kind::<Managed<service::Service>>()
        .kind::<Managed<symlink::Symlink>>()
        .kind::<Managed<sysctl::Sysctl>>()
        .kind::<Managed<task::Task>>()
        .kind::<Managed<tree::Tree>>()
        .kind::<Managed<user::User>>()
        .kind::<Managed<wait::Wait>>()
}

lectern_sdk::export!(lexicon);
