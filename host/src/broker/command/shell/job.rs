//! The text of a job: steps that a machine's shell runs one after another.

use std::collections::HashMap;
use std::fmt::Write;

use super::script::{printf, quote};
use crate::broker::command::bind::Content;
use crate::broker::command::launch::{BatchForm, Input, Launch, Piece};
use crate::broker::environment::is_shell_name;
use crate::broker::not_sent;
use crate::model::Result;

/// A longer word, such as a template's script, is sent once for the whole job.
const LONGEST_REPEATED: usize = 200;

/// Some shells read their commands a byte at a time, so larger inputs are uploaded.
pub const LONGEST_INLINE: usize = 256 << 10;

/// A call in a batch is sent twice, in case it has to be made alone.
const LONGEST_BATCHED_INPUT: usize = 32 << 10;

pub struct ShellJob {
    pub id: u64,
    words: HashMap<String, usize>,
    steps: String,
    /// The latest steps, if one command could stand for them all.
    batch: Option<OpenBatch>,
    elevates: bool,
}

pub struct StepOwner<'a> {
    /// Tells the step's files from the others'.
    pub key: usize,
    pub resource: u64,
    /// The resources whose failure keeps it from running.
    pub leaders: &'a [u64],
}

struct OpenBatch {
    command: Launch,
    /// Where its first step starts in the job's text.
    start: usize,
    calls: String,
    count: usize,
}

impl ShellJob {
    pub fn new(id: u64) -> Self {
        Self { id, words: HashMap::new(), steps: String::new(), batch: None, elevates: false }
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
    pub fn add(&mut self, owner: StepOwner, launch: &mut Launch, successes: Option<&[i32]>) -> Result<()> {
        let paths: Vec<_> = (0..launch.inputs.len())
            .map(|input| format!("\"$_ldir\"/{}", quote(&self.input_file(owner.key, launch, input))))
            .collect();
        let mut staging: Vec<String> = Vec::new();
        for (input, path) in launch.inputs.iter().zip(&paths) {
            if let Content::Bytes(bytes) = &input.content
                && bytes.len() <= LONGEST_INLINE
            {
                staging.push(format!("{} >{path}", printf(bytes)));
            }
        }
        let command = self.command(launch, &paths, &mut staging)?;
        self.join_batch(launch);

        let successes = quote(&successes.into_iter().flatten().map(i32::to_string).collect::<Vec<_>>().join(" "));
        let steps = &mut self.steps;
        _ = write!(steps, "if ! _lbegin {}", owner.resource);
        owner.leaders.iter().for_each(|leader| _ = write!(steps, " {leader}"));
        steps.push_str("; then :; ");
        if launch.sudo {
            self.elevates = true;
            _ = write!(
                steps,
                r#"elif [ -z "$_lroot" ]; then printf %s "$_lwhy" >"$_lfile.err"; _lend nosudo {successes}; "#
            );
        }
        staging.push(r#"true >"$_lfile.out""#.into());
        _ = writeln!(
            steps,
            r#"elif {}; then {command} >>"$_lfile.out" 2>>"$_lfile.err" 8>&-; _lend $? {successes}; else _lend unstaged {successes}; fi"#,
            staging.join(" && "),
        );
        Ok(())
    }

    /// The subshell that runs a command. What has to be written first is added to `staging`.
    fn command(&mut self, launch: &Launch, paths: &[String], staging: &mut Vec<String>) -> Result<String> {
        let mut setup = surroundings(launch, paths)?;
        let mut words = vec![quote(&launch.program)];
        words.extend(launch.args.iter().map(|piece| match piece {
            Piece::Text(text) if text.len() > LONGEST_REPEATED => {
                let next = self.words.len();
                let number = self.words.get(text).copied();
                format!("\"$_lword{}\"", number.unwrap_or_else(|| *self.words.entry(text.clone()).or_insert(next)))
            }
            piece => word(piece, paths),
        }));
        if launch.sudo && !setup.is_empty() {
            // sudo clears the environment, so root sets it from a file.
            let script = format!("_ldir=$1 _lfile=$2; shift 2; {}exec \"$@\"\n", std::mem::take(&mut setup));
            staging.push(format!("{} >\"$_lfile.sh\"", printf(script.as_bytes())));
            words.insert(0, r#"sh "$_lfile.sh" "$_ldir" "$_lfile""#.into());
        }
        let stdin = launch.stdin.map_or("/dev/null", |input| &paths[input]);
        let start = if launch.sudo { format!("_lasroot {stdin}") } else { "exec".into() };
        Ok(format!("({setup}{start} {}) <{stdin}", words.join(" ")))
    }

    /// Counts the step that comes next into the open batch, or else ends that.
    fn join_batch(&mut self, launch: &mut Launch) {
        let form = launch.batch_form.take().and_then(|form| Some((spell_call(&form, &launch.inputs)?, form.command)));
        let is_joined = |batch: &OpenBatch| form.as_ref().is_some_and(|(_, it)| it.is_same_command(&batch.command));
        if !self.batch.as_ref().is_some_and(is_joined) {
            self.end_batch();
        }
        let Some((call, command)) = form else { return };
        let start = self.steps.len();
        let batch = self.batch.get_or_insert_with(|| OpenBatch { command, start, calls: String::new(), count: 0 });
        batch.calls.push_str(&call);
        batch.count += 1;
    }

    /// Puts the one command ahead of the steps that it stands for. Those that it does not get to still run.
    fn end_batch(&mut self) {
        let Some(OpenBatch { command, start, calls, count }) = self.batch.take().filter(|it| it.count > 1) else {
            return;
        };
        let path = r#""$_lfile.calls""#.to_owned();
        let mut staging = vec![format!("printf %s {} >{path}", quote(&calls))];
        if command.sudo {
            staging.insert(0, r#"[ -n "$_lroot" ]"#.into());
        }
        let Ok(command) = self.command(&command, &[path], &mut staging) else { return };
        let text = format!(
            "if _lgather && {} && true >\"$_lfile.count\"; then {command} >>\"$_lfile.count\" 2>\"$_lfile.err\" 8>&-; _lcount $? {count}; fi\n",
            staging.join(" && "),
        );
        self.steps.insert_str(start, &text);
    }

    /// The outer shell reports the end even if the inner one is killed.
    pub fn text(&mut self, sudo_password: Option<&str>) -> String {
        self.end_batch();
        let Self { id, steps, .. } = &*self;
        let elevate = match self.elevates {
            true => format!("_lpassword={}; _lelevate; ", quote(sudo_password.unwrap_or_default())),
            false => String::new(),
        };
        let words =
            self.words.iter().fold(String::new(), |all, (text, n)| all + &format!("_lword{n}={}\n", quote(text)));
        format!(
            "{{ _lprepare; {elevate}true >\"$_ldir/{id}.open\"; {{ trap : PIPE; (trap - INT QUIT; trap : PIPE; _ljob={id}\n\
             {words}{steps}); rm -f \"$_ldir/{id}\".*; _lsay {id} done; }} </dev/null & _lpid{id}=$!; }}\n"
        )
    }
}

/// One line of a batch: a variable for each text, a function that prints each input, and `next_call`.
fn spell_call(form: &BatchForm, inputs: &[Input]) -> Option<String> {
    let mut line = String::new();
    for (name, piece) in &form.slots {
        _ = match piece {
            None => write!(line, "unset -v {name}; unset -f {name}; "),
            Some(Piece::Text(text)) => write!(line, "{name}={}; ", quote(text)),
            Some(Piece::Input { input, .. }) => match &inputs[*input].content {
                Content::Bytes(bytes) if bytes.len() <= LONGEST_BATCHED_INPUT => {
                    write!(line, "{name}() {{ {}; }}; ", printf(bytes))
                }
                _ => return None,
            },
        };
    }
    Some(line + "next_call\n")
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
        if !is_shell_name(name) {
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
        let mut launch = Launch { program: "touch".into(), args: vec![Piece::Text("ran".into())], ..Launch::default() };
        job.add(StepOwner { key: 0, resource: 1, leaders: &[] }, &mut launch, Some(&[0])).unwrap();
        let text = job.text(None);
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
