//! One seed: rounds of tampering, edits and an apply, and then a destroy.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value as Json;

use super::checks;
use super::declarations::{Declaration, LINK_TO_TOP, ROOT, Shape, TOP, Wanted, project_file};
use super::disk::Disk;
use super::edits::{Editor, OUTSIDE};
use super::ownership::{Extent, Ownership};
use crate::state::await_children;
use crate::support::Project;

const ROUNDS: usize = 4;
/// How often to try for a change that leads to no fight.
const TRIES: usize = 20;

/// Sent this long after this many events have followed the plan.
#[derive(Clone, Copy)]
struct Interruption {
    signal: Signal,
    events: usize,
    delay: Duration,
}

struct Finished {
    code: Option<i32>,
    plan: Json,
    was_signalled: bool,
    /// Its failures and errors.
    said: String,
}

pub struct Scenario {
    project: Project,
    editor: Editor,
    declarations: Vec<Declaration>,
    /// The declarations as last applied, if that apply was full.
    applied: Vec<Declaration>,
    model: Ownership,
    /// The steps so far, for a person to read.
    pub script: Vec<String>,
    /// How many runs there were of each sort.
    pub tally: BTreeMap<&'static str, usize>,
}

type Outcome = Result<(), Vec<String>>;

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let project = Project::empty();
        project.write(format!("{OUTSIDE}/theirs"), "theirs");
        fs::create_dir(project.path(TOP)).unwrap();
        symlink(TOP, project.path(LINK_TO_TOP)).unwrap();
        let (editor, model) = (Editor::new(seed), Ownership::default());
        Self { project, editor, declarations: vec![], applied: vec![], model, script: vec![], tally: BTreeMap::new() }
    }

    pub fn play(&mut self) -> Outcome {
        for _ in 0..self.editor.random.below(4) {
            self.tamper(Editor::create);
        }
        for _ in 0..3 {
            self.edit(Editor::add);
        }
        for round in 1..=ROUNDS {
            self.write_project();
            match self.editor.random.below(if round == ROUNDS { 12 } else { 5 }) {
                0 => self.apply_interrupted()?,
                1 if !self.declarations.is_empty() => self.apply_selected()?,
                _ => self.apply_fully()?,
            }
            for _ in 0..self.editor.random.of([0, 0, 1, 2]) {
                self.tamper(Editor::tamper);
            }
            for _ in 0..if round == ROUNDS { 0 } else { 1 + self.editor.random.below(3) } {
                self.edit(Editor::edit);
            }
        }
        self.run_fully("destroy", &Wanted::default())?;
        let records = crate::state::recorded(&self.project);
        verdict(records.iter().map(|address| format!("left behind: the record of {address}")).collect())
    }

    fn wanted(&self) -> Wanted {
        Wanted::of(&self.declarations).unwrap()
    }

    fn tamper(&mut self, change: fn(&mut Editor, &mut Disk) -> Option<String>) {
        let wanted = self.wanted();
        let found = (0..TRIES).find_map(|_| {
            let mut disk = self.model.disk.clone();
            let said = change(&mut self.editor, &mut disk)?;
            Some((said, self.model.after_tampering(disk).filter(|model| model.can_reach(&wanted))?))
        });
        let Some((said, model)) = found else { return };
        model.disk.write(&self.project.path(TOP));
        self.model = model;
        self.model.disk = Disk::read(&self.project.path(TOP));
        self.script.push(format!("by hand: {said}"));
    }

    fn edit(&mut self, change: fn(&mut Editor, &mut Vec<Declaration>, &Disk) -> Option<String>) {
        let found = (0..TRIES).find_map(|_| {
            let mut declarations = self.declarations.clone();
            let said = change(&mut self.editor, &mut declarations, &self.model.disk)?;
            self.model.can_reach(&Wanted::of(&declarations)?).then_some((said, declarations))
        });
        let Some((said, declarations)) = found else { return };
        self.declarations = declarations;
        self.script.push(format!("edit: {said}"));
    }

    fn write_project_file(&self) -> String {
        let yaml = project_file(&self.declarations);
        self.project.write("lectern.yaml", yaml.replace(ROOT, self.project.root().to_str().unwrap()));
        yaml
    }

    /// Writes the trees' sources too, and adds it all to the script.
    fn write_project(&mut self) {
        let yaml = self.write_project_file();
        self.script.extend(yaml.lines().skip(2).map(|line| format!("  {line}")));
        for item in self.declarations.iter().flat_map(|declaration| &declaration.items) {
            if let Shape::Tree { source, .. } = &item.shape {
                source.write(&self.project.path(item.source_folder()));
                self.script.push(format!("    # {}: {}", item.source_folder(), source.listing()));
            }
        }
    }

    fn apply_fully(&mut self) -> Outcome {
        self.run_fully("apply", &self.wanted())?;
        self.applied = self.declarations.clone();
        let plan = self.project.run("plan --json");
        verdict(match plan.code {
            Some(0) => plan.actions().iter().map(|action| format!("the next plan is not empty: {action}")).collect(),
            _ => vec![format!("the next plan failed: {}", plan.all())],
        })?;
        if self.editor.random.one_in(4) { self.start_a_fight() } else { Ok(()) }
    }

    /// Adds a declaration that could never agree with another. It must be refused, naming both.
    fn start_a_fight(&mut self) -> Outcome {
        let written_whole = self.declarations.iter().flat_map(|declaration| {
            let files = Wanted::of([declaration]).unwrap().files.into_iter();
            files.filter(|(_, content)| content.is_some()).map(|(path, _)| (declaration.id.clone(), path))
        });
        let Some((holder, path)) = self.editor.random.pick(written_whole) else { return Ok(()) };
        let rival = self.editor.rival(&path);
        let ids = [holder, rival.id.clone()];
        self.script.push(format!("edit, for one run: {} fights {}", ids[1], ids[0]));
        self.declarations.push(rival);
        self.write_project();
        self.count("fights");
        let run = self.run("apply", None);
        self.declarations.pop();
        self.write_project_file();

        let words: Vec<_> = run.said.split(|c: char| !c.is_alphanumeric()).collect();
        let (disk, mut faults) = (Disk::read(&self.project.path(TOP)), Vec::new());
        if run.code != Some(1) || !ids.iter().all(|id| words.contains(&id.as_str())) {
            faults.push(format!("a fight was not refused, naming both: {}", run.said));
        }
        if disk != self.model.disk {
            faults.push(format!("a fight changed the disk: {}", disk.listing()));
        }
        verdict(faults)
    }

    fn run_fully(&mut self, command: &str, wanted: &Wanted) -> Outcome {
        self.count("full");
        let run = self.run(command, None);
        let mut faults = self.observe(&run, wanted, wanted, Extent::Full);
        if run.code == Some(0) {
            faults.extend(checks::as_declared(wanted, &self.model.disk));
            faults.extend(checks::nothing_left_behind(wanted, &self.model));
        } else {
            faults.insert(0, format!("the run failed: {}", run.said));
        }
        verdict(faults)
    }

    /// It may be refused, as when something that is left out is in the way, but it may do no harm.
    fn apply_selected(&mut self) -> Outcome {
        let ids = self.declarations.iter().chain(&self.applied).map(|declaration| declaration.id.clone());
        let (id, only) = (self.editor.random.pick(ids).unwrap(), self.editor.random.one_in(2));
        let run = self.run(&format!("apply {} {id}", if only { "-r" } else { "--exclude" }), None);
        self.count(if run.code == Some(0) { "selected" } else { "selected and refused" });

        // Lectern need not know what a declaration wants until it has been selected.
        let is_selected = |declaration: &&Declaration| (declaration.id == id) == only;
        let is_applied = |declaration: &&Declaration| {
            self.applied.iter().any(|applied| applied.id == declaration.id && applied.items == declaration.items)
        };
        let known = Wanted::of(self.declarations.iter().filter(|one| is_selected(one) || is_applied(one))).unwrap();
        let selected = Wanted::of(self.declarations.iter().filter(is_selected)).unwrap();
        let mut faults = self.observe(&run, &self.wanted(), &known, Extent::Partial);
        match run.code {
            Some(0) => faults.extend(checks::as_declared(&selected, &self.model.disk)),
            Some(1) => self.script.push(format!("    refused: {}", run.said)),
            _ => faults.insert(0, format!("the run failed: {}", run.said)),
        }
        verdict(faults)
    }

    fn apply_interrupted(&mut self) -> Outcome {
        let random = &mut self.editor.random;
        let (name, signal) = random.of([("INT", Signal::INT), ("TERM", Signal::TERM), ("KILL", Signal::KILL)]);
        let (events, delay) =
            (random.of([0, 1, 1, 1, 2, 2, 3, 4]), Duration::from_millis(random.of([0, 0, 5, 20, 50])));
        self.script.push(format!("SIG{name} comes {delay:?} after event {events}, counted from the plan"));
        let run = self.run("apply", Some(Interruption { signal, events, delay }));
        self.count(if run.code == Some(0) { "signalled too late" } else { "interrupted" });
        let wanted = self.wanted();
        let mut faults = self.observe(&run, &wanted, &wanted, Extent::Partial);
        match run.code {
            Some(0) => faults.extend(checks::as_declared(&wanted, &self.model.disk)),
            Some(1) if run.was_signalled && signal != Signal::KILL => {}
            None if run.was_signalled => {}
            _ => faults.insert(0, format!("the run failed: {}", run.said)),
        }
        verdict(faults)
    }

    fn count(&mut self, sort: &'static str) {
        *self.tally.entry(sort).or_default() += 1;
    }

    /// Moves the model on, and makes the checks that hold however a run ends.
    fn observe(&mut self, run: &Finished, wanted: &Wanted, protected: &Wanted, extent: Extent) -> Vec<String> {
        let disk = Disk::read(&self.project.path(TOP));
        self.script.push(format!("    {TOP}: {}", disk.listing()));
        let mut faults = checks::nothing_foreign_went(wanted, &self.model, &disk);
        faults.extend(checks::nothing_declared_went(protected, &self.model.disk, &disk));
        faults.extend(checks::deletions_were_planned(&run.plan, &self.model.disk, &disk));
        let outside = Disk::read(&self.project.path(OUTSIDE)).listing();
        if outside != r#"[theirs "theirs"]"# || !self.project.path(LINK_TO_TOP).is_symlink() {
            faults.push(format!("something foreign went: {LINK_TO_TOP}, or in {OUTSIDE}, which holds {outside}"));
        }
        self.model = self.model.after_run(wanted, disk, extent);
        self.applied.clear();
        faults
    }

    fn run(&mut self, args: &str, interruption: Option<Interruption>) -> Finished {
        let errors = self.project.path("../stderr");
        let mut command = self.project.command(&format!("{args} --yes --json"));
        let mut child = command.stderr(fs::File::create(&errors).unwrap()).process_group(0).spawn().unwrap();
        let (pid, stdout, (sender, lines)) = (Pid::from_child(&child), child.stdout.take().unwrap(), mpsc::channel());
        thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });

        let (mut plan, mut since_plan, mut said) = (Json::Null, 0, String::new());
        loop {
            // The limit only keeps a broken run from hanging the rest.
            let event: Json = match lines.recv_timeout(Duration::from_secs(600)) {
                // A killed run's last line may be cut short.
                Ok(line) => serde_json::from_str(&line).unwrap_or_default(),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    _ = child.kill().and_then(|()| child.wait());
                    panic!("`{args}` hangs");
                }
            };
            match event["event"].as_str() {
                Some("plan") if plan.is_null() => plan = event["plan"].clone(),
                Some("failed" | "errors" | "deferred") => said += &event.to_string(),
                _ => {}
            }
            if let Some(due) = interruption.filter(|due| !plan.is_null() && due.events == since_plan) {
                thread::sleep(due.delay);
                // A terminal's Ctrl-C goes to the whole group. The run may have ended by now.
                _ = if due.signal == Signal::INT {
                    kill_process_group(pid, due.signal)
                } else {
                    kill_process(pid, due.signal)
                };
            }
            since_plan += usize::from(!plan.is_null());
        }
        let status = child.wait().unwrap();
        if interruption.is_some() {
            await_children(&self.project);
        }
        self.script.push(format!("$ lectern {args} --yes  # {status}"));
        let was_signalled = interruption.is_some_and(|due| due.events < since_plan);
        Finished { code: status.code(), plan, was_signalled, said: said + &fs::read_to_string(errors).unwrap() }
    }
}

fn verdict(faults: Vec<String>) -> Outcome {
    if faults.is_empty() { Ok(()) } else { Err(faults) }
}
