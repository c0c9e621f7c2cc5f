//! What each of Ansible's modules becomes.

mod accounts;
mod call;
mod checks;
mod commands;
mod databases;
mod docker;
mod edits;
mod files;
mod kernel;
mod keys;
mod outcomes;
mod packages;
mod pacman;
mod retries;
mod shell;
mod sql;
mod step;
mod system;
mod transfers;
mod yum;

pub use call::Call;
pub use files::is_same;
pub use step::Step;

use crate::Carried;

/// Stands for `lineinfile` in check mode.
pub const CHECK_LINE: &str = "lineinfile, in check mode";

type Module = fn(&mut Call) -> Carried<()>;

pub fn find(name: &str) -> Option<Module> {
    Some(match name {
        "file" => files::file,
        "copy" | "template" => transfers::copy,
        "get_url" => transfers::get_url,
        "unarchive" => transfers::unarchive,
        "git" => transfers::git,
        "assemble" => transfers::assemble,
        "script" => transfers::script,
        "tempfile" => transfers::tempfile,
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
        "service_facts" => checks::service_facts,
        "uri" => checks::uri,
        "wait_for" => checks::wait_for,
        "assert" => checks::assert,
        "fail" => checks::fail,
        "debug" => outcomes::debug,
        CHECK_LINE => outcomes::check_line,
        "pacman" => pacman::pacman,
        "yum_repository" => yum::repository,
        "user" => accounts::user,
        "group" => accounts::group,
        "authorized_key" => accounts::authorized_key,
        "service" | "systemd" | "systemd_service" => system::service,
        "cron" => system::cron,
        "sysctl" => kernel::sysctl,
        "mount" => kernel::mount,
        "modprobe" => kernel::modprobe,
        "pam_limits" => kernel::pam_limits,
        "pamd" => kernel::pamd,
        "selinux" => kernel::selinux,
        "seport" => kernel::seport,
        "ufw" => system::ufw,
        "firewalld" => system::firewalld,
        "reboot" => system::reboot,
        "pause" => commands::pause,
        "hostname" | "timezone" | "locale_gen" | "apache2_module" | "seboolean" => system::setting,
        "postgresql_db" | "postgresql_user" | "postgresql_privs" => databases::postgresql,
        "mysql_db" | "mysql_user" => databases::mysql,
        "mysql_query" => sql::mysql_query,
        "mysql_info" => sql::mysql_info,
        "mysql_variables" => sql::mysql_variables,
        "mysql_replication" => sql::mysql_replication,
        "postgresql_ext" | "postgresql_schema" => sql::postgresql_object,
        "docker_container" => docker::container,
        "docker_image" => docker::image,
        "docker_network" | "docker_volume" => docker::network_or_volume,
        "openssl_privatekey" | "openssl_csr" | "openssl_dhparam" | "openssh_keypair" => keys::generate,
        "openssl_certificate" | "x509_certificate" => keys::generate,
        "openssl_privatekey_info" | "openssl_certificate_info" | "x509_certificate_info" => keys::describe,
        _ => return packages::find(name),
    })
}
