//! What each of Ansible's modules becomes.

mod accounts;
mod call;
mod checks;
mod commands;
mod databases;
mod edits;
mod files;
mod packages;
mod pacman;
mod step;
mod system;
mod transfers;
mod yum;

pub use call::Call;
pub use step::Step;

use crate::Carried;

type Module = fn(&mut Call) -> Carried<()>;

pub fn find(name: &str) -> Option<Module> {
    Some(match name {
        "file" => files::file,
        "copy" | "template" => transfers::copy,
        "get_url" => transfers::get_url,
        "unarchive" => transfers::unarchive,
        "git" => transfers::git,
        "lineinfile" => edits::lineinfile,
        "blockinfile" => edits::blockinfile,
        "replace" => edits::replace,
        "ini_file" => edits::ini_file,
        "command" | "shell" | "raw" => commands::command,
        "stat" => checks::stat,
        "slurp" => checks::slurp,
        "find" => checks::find,
        "getent" => checks::getent,
        "package_facts" => checks::package_facts,
        "uri" => checks::uri,
        "wait_for" => checks::wait_for,
        "assert" => checks::assert,
        "fail" => checks::fail,
        "pacman" => pacman::pacman,
        "yum_repository" => yum::repository,
        "user" => accounts::user,
        "group" => accounts::group,
        "authorized_key" => accounts::authorized_key,
        "service" | "systemd" | "systemd_service" => system::service,
        "cron" => system::cron,
        "sysctl" => system::sysctl,
        "mount" => system::mount,
        "ufw" => system::ufw,
        "firewalld" => system::firewalld,
        "reboot" => system::reboot,
        "pause" => commands::pause,
        "hostname" | "timezone" | "locale_gen" | "apache2_module" | "seboolean" => system::setting,
        "postgresql_db" | "postgresql_user" | "postgresql_privs" => databases::postgresql,
        "mysql_db" | "mysql_user" => databases::mysql,
        _ => return packages::find(name),
    })
}
