//! Tells from a command line alone that it changes nothing. Whatever is not recognized counts as writing.

use crate::is_among;

/// Programs that no argument makes write or run another.
const READERS: &str = "[ basename cat cd cmp cut df diff dirname dpkg-query du echo egrep exit false fgrep free getenforce \
    getent grep groups head id locale ls lsb_release lsblk lsmod md5sum nproc pgrep pidof printenv printf ps pwd \
    readlink realpath set sha1sum sha256sum stat tail test tr true uname wc which whoami";
/// Programs that only read when their first argument is one of these.
const QUERIES: [(&str, &str); 5] = [
    ("command", "-v"),
    ("dpkg", "-l -s -L -S --list --status --print-architecture --get-selections"),
    ("rpm", "-q -qa -qi -ql"),
    ("systemctl", "is-active is-enabled is-failed status show cat list-units list-unit-files"),
    ("crontab", "-l"),
];
const SYSTEM_FOLDERS: &str = "/bin /sbin /usr/bin /usr/sbin";
const HARMLESS_REDIRECTIONS: [&str; 4] = ["2>&1", ">&2", ">/dev/null", "> /dev/null"];

pub fn only_reads(line: &str) -> bool {
    let has_substitution = ["`", "$(", "<(", "<<"].iter().any(|start| line.contains(start));
    !has_substitution && commands(line).is_some_and(|all| all.iter().all(|words| is_reader(words)))
}

/// The words of each command. None if output is redirected, or for syntax beyond lists and pipes.
fn commands(line: &str) -> Option<Vec<Vec<String>>> {
    let (mut all, mut quote, mut rest) = (vec![String::new()], None, line);
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        let redirection = HARMLESS_REDIRECTIONS.iter().find_map(|it| rest.strip_prefix(it));
        let ends_word = |after: &&str| after.chars().next().is_none_or(|next| " \n;|&".contains(next));
        match (quote, c, redirection.filter(ends_word)) {
            (None, _, Some(after)) => {
                rest = after;
                continue;
            }
            (None | Some('"'), '\\', _) => length += rest[1..].chars().next()?.len_utf8(),
            (None, '"' | '\'', _) => quote = Some(c),
            (None, '>' | '(' | ')' | '#', _) => return None,
            (None, ';' | '|' | '&' | '\n', _) => {
                all.push(String::new());
                rest = &rest[1..];
                continue;
            }
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
        all.last_mut()?.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    all.iter().map(|command| shell_words::split(command).ok()).collect()
}

fn is_reader(words: &[String]) -> bool {
    let [program, arguments @ ..] = words else { return true };
    let name = match program.rsplit_once('/') {
        Some((folder, name)) if is_among(folder, SYSTEM_FOLDERS) => name,
        Some(_) => return false,
        None => program,
    };
    match (name, arguments) {
        _ if is_among(name, READERS) => true,
        ("sh" | "bash", [flag, line]) if flag == "-c" => only_reads(line),
        ("hostname", [] | [_]) => arguments.iter().all(|flag| is_among(flag, "-f -s -i -I --fqdn")),
        (_, [only]) if only == "--version" => name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c)),
        (_, [first, ..]) => QUERIES.iter().any(|(known, verbs)| *known == name && is_among(first, verbs)),
        _ => false,
    }
}
