//! The shell text that the host sends. Every value in it is quoted, and none reaches an argument list
//! unless it is one of the command's own arguments.

use std::collections::HashMap;
use std::fmt::Write;

use crate::broker::command::bind::Content;
use crate::broker::command::launch::{Launch, Piece};
use crate::broker::not_sent;
use crate::model::Result;

/// A longer word, such as a template's script, is sent once for the whole job.
const LONGEST_REPEATED: usize = 200;

/// Some shells read their commands a byte at a time, so larger inputs are uploaded.
pub const LONGEST_INLINE: usize = 256 << 10;

/// Asks the shell for a sign of life.
pub const PING: &str = "{ _lping; }\n";

pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A `printf` command that writes exactly these bytes.
pub fn printf(bytes: &[u8]) -> String {
    let mut command = String::with_capacity(bytes.len() + 16);
    command.push_str("printf '");
    for (position, &byte) in bytes.iter().enumerate() {
        match byte {
            b'\n' => command.push_str(r"\n"),
            b' '..=b'~' if !matches!((byte, position), (b'\'' | b'\\' | b'%', _) | (b'-', 0)) => {
                command.push(byte.into())
            }
            _ => _ = write!(command, "\\{byte:03o}"),
        }
    }
    command + "'"
}

/// The start of a session. Braces make the shell read all of a text before it runs any, so that one
/// which was cut short is a syntax error.
pub fn greeting(mark: &str) -> String {
    let lines = include_str!("session.sh").lines().map(str::trim).filter(|line| !line.starts_with('#'));
    format!("{{ _lmark={mark}\n{}\n}}\n", lines.collect::<Vec<_>>().join("\n"))
}

pub fn receive(job: u64, file: &str, size: usize) -> String {
    format!("{{ _lreceive {job} {} {size}; }}\n", quote(file))
}

pub fn halt(job: u64, resource: u64, signal: &str) -> String {
    format!("{{ _lhalt {job} \"$_lpid{job}\" {resource} {signal}; }}\n")
}

/// Steps that run one after another.
pub struct ShellJob {
    pub id: u64,
    words: HashMap<String, usize>,
    steps: String,
    elevates: bool,
}

impl ShellJob {
    pub fn new(id: u64) -> Self {
        Self { id, words: HashMap::new(), steps: String::new(), elevates: false }
    }

    pub fn size(&self) -> usize {
        self.steps.len()
    }

    /// The name, in the session's directory, of an input of the step with this key.
    pub fn input_file(&self, key: usize, launch: &Launch, input: usize) -> String {
        format!("{}.in{key}-{input}{}", self.id, launch.inputs[input].suffix)
    }

    /// Short bytes travel in the text; other inputs must have been uploaded. `successes` is
    /// None for a read, whose failure stops nothing.
    pub fn add(&mut self, key: usize, resource: u64, launch: &Launch, successes: Option<&[i32]>) -> Result<()> {
        let paths: Vec<_> = (0..launch.inputs.len())
            .map(|input| format!("\"$_ldir\"/{}", quote(&self.input_file(key, launch, input))))
            .collect();
        let mut staging: Vec<String> = Vec::new();
        for (input, path) in launch.inputs.iter().zip(&paths) {
            if let Content::Bytes(bytes) = &input.content
                && bytes.len() <= LONGEST_INLINE
            {
                staging.push(format!("{} >{path}", printf(bytes)));
            }
        }

        let mut setup = surroundings(launch, &paths)?;
        let mut words = vec![quote(&launch.program)];
        words.extend(launch.args.iter().map(|piece| match piece {
            Piece::Text(text) if text.len() > LONGEST_REPEATED => {
                let next = self.words.len();
                format!("\"$_lword{}\"", self.words.entry(text.clone()).or_insert(next))
            }
            piece => word(piece, &paths),
        }));
        if launch.sudo && !setup.is_empty() {
            // sudo clears the environment, so root sets it from a file.
            let script = format!("_ldir=$1 _lfile=$2; shift 2; {}exec \"$@\"\n", std::mem::take(&mut setup));
            staging.push(format!("{} >\"$_lfile.sh\"", printf(script.as_bytes())));
            words.insert(0, r#"sh "$_lfile.sh" "$_ldir" "$_lfile""#.into());
        }

        let successes = quote(&successes.into_iter().flatten().map(i32::to_string).collect::<Vec<_>>().join(" "));
        let steps = &mut self.steps;
        _ = write!(steps, "if ! _lbegin {resource}; then :; ");
        if launch.sudo {
            self.elevates = true;
            words.insert(0, "$_lsudo".into());
            _ = write!(
                steps,
                r#"elif [ -z "$_lroot" ]; then printf %s "$_lwhy" >"$_lfile.err"; _lend nosudo {successes}; "#
            );
        }
        staging.push(r#"true >"$_lfile.out""#.into());
        let stdin = launch.stdin.map_or("/dev/null", |input| &paths[input]);
        _ = writeln!(
            steps,
            r#"elif {}; then ({setup}exec {}) <{stdin} >>"$_lfile.out" 2>>"$_lfile.err" 8>&-; _lend $? {successes}; else _lend unstaged {successes}; fi"#,
            staging.join(" && "),
            words.join(" "),
        );
        Ok(())
    }

    /// The outer shell reports the end even if the inner one is killed.
    pub fn text(&self) -> String {
        let Self { id, steps, .. } = self;
        let elevate = if self.elevates { "_lelevate; " } else { "" };
        let words =
            self.words.iter().fold(String::new(), |all, (text, n)| all + &format!("_lword{n}={}\n", quote(text)));
        format!(
            "{{ _lprepare; {elevate}true >\"$_ldir/{id}.open\"; {{ trap : PIPE; (trap - INT QUIT; trap : PIPE; _ljob={id}\n\
             {words}{steps}); rm -f \"$_ldir/{id}\".*; _lsay {id} done; }} </dev/null & _lpid{id}=$!; }}\n"
        )
    }
}

fn word(piece: &Piece, paths: &[String]) -> String {
    match piece {
        Piece::Text(text) => quote(text),
        Piece::Input { prefix, input, suffix } => format!("{}{}{}", quote(prefix), paths[*input], quote(suffix)),
    }
}

/// Commands that enter the directory and set the variables.
fn surroundings(launch: &Launch, paths: &[String]) -> Result<String> {
    let mut text = String::new();
    if let Some(dir) = &launch.cwd {
        // With `./`, neither a dash nor CDPATH has a meaning.
        let dir = if dir.starts_with('/') { dir.clone() } else { format!("./{dir}") };
        _ = write!(text, "cd {} || {{ true >\"$_lfile.nodir\"; exit 1; }}; ", quote(&dir));
    }
    for (name, value) in &launch.env {
        if name.starts_with(|c: char| c.is_ascii_digit())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return Err(not_sent(format!("a shell cannot set the variable `{}`", crate::broker::excerpt(name)))
                .hint("use only letters, digits and `_` in its name"));
        }
        _ = write!(text, "export {name}={}; ", word(value, paths));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_job_that_is_cut_short_anywhere_does_not_run() {
        let dir = tempfile::tempdir().unwrap();
        let mut job = ShellJob::new(1);
        let launch = Launch { program: "touch".into(), args: vec![Piece::Text("ran".into())], ..Launch::default() };
        job.add(0, 1, &launch, Some(&[0])).unwrap();
        let text = job.text();
        let ran = |length: usize| {
            let stubs =
                "_ldir=. _lfile=f; _lprepare() { touch ran; }; _lbegin() { :; }; _lend() { :; }; _lsay() { :; }\n";
            Command::new("sh").args(["-c", &format!("{stubs}{}", &text[..length])]).current_dir(&dir).output().unwrap();
            dir.path().join("ran").exists()
        };
        assert!(!(0..text.trim_end().len()).any(ran));
        assert!(ran(text.len()));
    }
}
