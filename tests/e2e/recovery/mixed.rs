//! A project that moves from one generation to the next, each time creating, changing, renaming and
//! deleting resources of all three lexicons. Each converged generation is the next trial's start.

use std::collections::BTreeSet;
use std::fs;

use render_standin::Standin;
use serde_json::{Value as Json, json};

use super::with_render;
use crate::state::await_children;
use crate::support::{Project, program};

const WATCHED: usize = 6;
const EACH: usize = 3;

const ROOT: &str = r#"
variable "generation" { type = number }
resource "terraform_data" "stamp" { input = "stamp-${var.generation}" }
output "stamp" { value = terraform_data.stamp.output }
"#;

pub struct Mixed {
    pub project: Project,
    pub render: Standin,
    seed: u64,
    generation: u64,
    /// The generation that each watched file last changed in.
    versions: [u64; WATCHED],
}

impl Mixed {
    /// Not applied yet. `LECTERN_FAULT_SEED` varies which files change, and how far into a step a kill lands.
    pub fn new() -> Option<Self> {
        program("tofu")?;
        let render = Standin::start();
        let project = with_render(Project::empty(), &render);
        project.write("root/main.tf", ROOT).write("logs/keep", "");
        let seed = std::env::var("LECTERN_FAULT_SEED").map_or(1, |seed| seed.parse().unwrap());
        Some(Self { project, render, seed, generation: 0, versions: [0; WATCHED] })
    }

    /// Declares the next generation, lets `fault` spoil its apply, and checks that one more converges.
    pub fn trial<T>(&mut self, name: &str, fault: impl FnOnce(&Self) -> T) -> T {
        self.advance();
        // Shown only if the test fails.
        eprintln!("seed {}, generation {}: {name}", self.seed, self.generation);
        let result = fault(self);
        await_children(&self.project);
        self.render.clear_faults();
        // A command whose outcome was never recorded may rightly run again.
        let in_doubt = crate::state::unfinished(&self.project);
        self.project.apply();
        self.check(&in_doubt);
        result
    }

    /// A number below `limit` that the seed and the generation decide.
    pub fn chance(&self, limit: usize) -> usize {
        let hash = lectern_host::model::sha256(format!("{} {} {limit}", self.seed, self.generation).as_bytes());
        usize::from_str_radix(&hash[..4], 16).unwrap() % limit
    }

    fn advance(&mut self) {
        self.generation += 1;
        // All but one change, so that each generation has the same number of steps.
        let resting = self.chance(WATCHED);
        for (index, version) in self.versions.iter_mut().enumerate() {
            if index != resting || *version == 0 {
                *version = self.generation;
            }
        }
        self.project.write("lectern.yaml", self.declaration().to_string());
    }

    /// This generation's project file.
    pub fn declaration(&self) -> Json {
        let file = |path: &str, content: &str| json!({"path": path, "content": content});
        let service = |name: &str, env: Json| json!({"name": name, "image": "nginx", "plan": "starter", "env": env});
        let mut resources = json!({
            "root": {"kind": "terraform.root", "with": {"dir": "root", "vars": {"generation": self.generation}}},
            "api": {"kind": "render.web_service", "with": service("api", json!({"STAMP": "${{ root.stamp }}"}))},
            "worker#": {"kind": "render.web_service", "with": service("worker#", json!({"API": "${{ api.url }}"}))},
            "upstream": {"kind": "machine.file", "with": file("out/upstream", "${{ worker#.url }}")},
            "renamed#": {"kind": "machine.file", "with": file("out/renamed", "#")},
            "folder#": {"kind": "machine.directory", "with": {"path": "out/folder#"}},
            "note#": {
                "kind": "machine.file", "count": EACH, "depends_on": ["folder#"],
                "with": file("out/folder#/${{ each.index }}", "${{ root.stamp }}"),
            },
            "seed#": {
                "kind": "machine.task", "count": EACH,
                "with": {"command": "echo ran >> logs/seed#-${{ each.index }}", "creates": "logs/seed#-${{ each.index }}"},
            },
        });
        for (index, version) in self.versions.iter().enumerate() {
            let (conf, reload) = (format!("conf{index}"), format!("reload{index}"));
            let command = format!("cat out/{conf} >> logs/{reload}");
            resources[&conf] =
                json!({"kind": "machine.file", "with": file(&format!("out/{conf}"), &format!("{version}\n"))});
            resources[reload] = json!({"kind": "machine.task", "triggers": [conf], "with": {"command": command}});
        }
        let whole = json!({"stack": "mixed", "lexicons": {"terraform": {"config": {"binary": "tofu"}}}, "resources": resources});
        serde_json::from_str(&whole.to_string().replace('#', &self.generation.to_string())).unwrap()
    }

    /// Looks at the things themselves, not at what Lectern says of them.
    fn check(&self, in_doubt: &[String]) {
        let (project, generation) = (&self.project, self.generation);
        let (stamp, worker) = (format!("stamp-{generation}"), format!("worker{generation}"));

        let terraform: Json = serde_json::from_str(&project.read("root/terraform.tfstate")).unwrap();
        assert_eq!(terraform["outputs"]["stamp"]["value"], stamp);
        let services: Vec<_> = self.render.services().iter().map(|service| service["name"].clone()).collect();
        assert_eq!(json!(services), json!(["api", worker]));
        assert_eq!(self.render.running_env("api")["STAMP"], stamp);
        assert_eq!(self.render.running_env(&worker)["API"], self.render.service("api")["serviceDetails"]["url"]);
        assert_eq!(project.read("out/upstream"), self.render.service(&worker)["serviceDetails"]["url"]);
        assert_eq!(project.read("out/renamed"), generation.to_string());

        let folder = format!("folder{generation}");
        let mut expected = BTreeSet::from(["upstream".into(), "renamed".into(), folder.clone()]);
        for index in 0..EACH {
            expected.insert(format!("{folder}/{index}"));
            assert_eq!(project.read(&format!("out/{folder}/{index}")), stamp);
            assert_eq!(project.read(&format!("logs/seed{generation}-{index}")), "ran\n");
        }
        for (index, &version) in self.versions.iter().enumerate() {
            expected.insert(format!("conf{index}"));
            assert_eq!(project.read(&format!("out/conf{index}")), format!("{version}\n"));
            let log = project.path(format!("logs/reload{index}"));
            let (fired, once) = (fs::read_to_string(&log).unwrap(), format!("{generation}\n"));
            match version == generation {
                true if in_doubt.contains(&format!("reload{index}")) && fired == once.repeat(2) => {}
                true => assert_eq!(fired, once, "reload{index}"),
                false => assert_eq!(fired, "", "reload{index}"),
            }
            fs::write(log, "").unwrap();
        }
        let out = project.path("out");
        let found = walkdir::WalkDir::new(&out).min_depth(1).into_iter().map(Result::unwrap);
        let found: BTreeSet<_> =
            found.map(|entry| entry.path().strip_prefix(&out).unwrap().display().to_string()).collect();
        assert_eq!(found, expected);
        project.assert_converged();
    }
}
