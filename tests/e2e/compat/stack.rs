//! One project of all three lexicons, and what must hold for it once the release has applied it.

use render_standin::{API_KEY, OWNER_ID, Standin};
use serde_json::{Value as Json, json};

use super::{assert_keeps, files, release};
use crate::state::{Backend, SECRET, recorded};
use crate::support::{Project, Run, program};

pub const FIXTURES: &str = "tests/fixtures/v1/stack";
/// A change that reaches every lexicon.
const CHANGE: &str = "--var greeting=welcome";
pub const SAVED_PLAN: &str = "../plan.json";

pub struct Stack {
    pub project: Project,
    pub render: Standin,
}

impl Stack {
    /// Not applied, and with what Lectern is to find on Render. None without tofu.
    pub fn new(backend: &Backend) -> Option<Self> {
        program("tofu")?;
        let render = Standin::start();
        let found = json!({"name": "reports", "ownerId": OWNER_ID, "plan": "basic_256mb", "version": "16"});
        render.dashboard("POST", "/postgres", found);
        render.settle();
        let project = Project::copy_of(&format!("{FIXTURES}/project"))
            .env("LECTERN_STATE", backend.url().unwrap_or_default())
            .env("RENDER_API_BASE_URL", render.url())
            .env("RENDER_API_KEY", API_KEY)
            .env("TOKEN", SECRET)
            .env("USER", "ci");
        Some(Self { project, render })
    }

    /// The release has applied it, and has saved a plan of a change.
    pub fn applied_by_the_release(backend: &Backend) -> Option<Self> {
        let stack = Self::new(backend)?;
        let mut tofu = stack.project.command_of(&program("tofu")?, "-chdir=legacy apply -auto-approve");
        Run::from(tofu.output().unwrap()).exits(0);
        release(&stack.project, "apply --yes");
        release(&stack.project, &format!("plan {CHANGE} --out {SAVED_PLAN}"));
        Some(stack)
    }

    /// The plan is empty and the saved one opens whole, and nothing is written.
    pub fn assert_nothing_to_do(&self) {
        let before = files::read(&self.project);
        self.render.clear_requests();
        self.project.assert_converged();
        let shown = self.project.ok(&format!("plan --from {SAVED_PLAN} --json")).json();
        assert_keeps(&shown, &self.json(SAVED_PLAN), "the saved plan: ");
        self.project.ok(&format!("plan --from {SAVED_PLAN}")).says("welcome");
        assert_eq!(files::read(&self.project), before);
        assert_eq!(self.render.writes(), [""; 0]);
    }

    pub fn destroy(&self) {
        self.assert_removes_only_what_was_made("destroy", "hello");
    }

    /// An apply with nothing to do may bring the records up to date first.
    pub fn apply_and_drop_the_declarations(&self) {
        self.project.apply();
        assert_eq!(self.project.read("reloads"), "reloaded\n");
        self.project.write("lectern.yaml", "stack: compat\nsecrets: { token: { env: TOKEN } }\nresources: {}\n");
        self.assert_removes_only_what_was_made("apply", "hello");
    }

    pub fn change_and_destroy(&self) {
        let (project, before) = (&self.project, files::read(&self.project));
        let lexicons = project.ok(&format!("plan {CHANGE} --json")).json()["lexicons"].take();
        let run = project.run(&format!("apply {SAVED_PLAN}"));
        if run.code != Some(0) {
            // An approval covers each lexicon's bytes and endpoints, so it ends when one of those changes.
            run.exits(4).says("lexicon");
            assert_ne!(lexicons, self.json(SAVED_PLAN)["lexicons"]);
            assert_eq!(files::read(project), before);
            assert_eq!(self.render.writes(), [""; 0]);
            project.ok(&format!("apply --yes {CHANGE}"));
        }
        assert!(project.read("out/conf").starts_with("welcome https://"));
        assert!(project.read("out/hosts").contains("greeting welcome\n"));
        assert_eq!(self.render.running_env("api")["NETWORK"], "welcome");
        assert_eq!(project.read("reloads"), "reloaded\nreloaded\n");
        self.assert_removes_only_what_was_made(&format!("destroy {CHANGE}"), "welcome");
    }

    fn assert_removes_only_what_was_made(&self, command: &str, greeting: &str) {
        let project = &self.project;
        let resources = |root: &str| self.json(&format!("{root}/terraform.tfstate"))["resources"].take();
        let databases = || Vec::from_iter(self.render.all("postgres").iter().map(|it| it["name"].clone()));
        let found = resources("legacy");
        assert_eq!((&found[0]["name"], &resources("network")[0]["name"]), (&json!("theirs"), &json!("network")));
        assert_eq!((databases(), self.render.services().len()), (vec![json!("reports"), json!("db")], 1));

        project.ok(&format!("{command} --yes --allow-data-loss '*'"));

        assert_eq!((resources("legacy"), resources("network")), (found, json!([])));
        assert_eq!((databases(), self.render.services().len()), (vec![json!("reports")], 0));
        let left = files::read(project);
        assert_eq!(
            Vec::from_iter(left.keys().filter_map(|path| path.strip_prefix("out/"))),
            ["hosts", "motd", "shared", "shared/notes", "www", "www/robots.txt", "www/upload.txt"]
        );
        assert_eq!(project.read("out/hosts"), "127.0.0.1 localhost\n");
        assert_eq!(project.read("out/motd"), format!("{greeting}\n"));
        assert_eq!(recorded(project), [""; 0]);
    }

    fn json(&self, path: &str) -> Json {
        serde_json::from_str(&self.project.read(path)).unwrap()
    }
}
