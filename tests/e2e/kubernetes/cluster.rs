//! One control plane for all the tests, and a namespace and a project for each.

use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs};

use serde_json::{Value as Json, json};

use crate::support::{Project, Run, free_port, guest, missing, repository};

pub const TOKEN: &str = "admin-token-5c1f07e2";
/// That of the user `limited`, who may do only what a test grants.
pub const LIMITED_TOKEN: &str = "limited-token-9b3e44d1";

pub struct Cluster {
    pub url: String,
    /// Holds `kubeconfig`, `ca.crt`, `client.crt` and `client.key`.
    pub folder: PathBuf,
    /// It ends when this process does.
    _script: Child,
}

fn programs() -> PathBuf {
    let cache = || env::home_dir().unwrap_or_default().join(".cache/lectern-test-tools");
    env::var_os("LECTERN_TOOLS").map_or_else(cache, PathBuf::from).join("kubernetes/bin")
}

impl Cluster {
    pub fn shared() -> Option<&'static Self> {
        static CLUSTER: OnceLock<Cluster> = OnceLock::new();
        if !programs().join("kube-apiserver").exists() {
            return missing("`kube-apiserver`");
        }
        Some(CLUSTER.get_or_init(Self::start))
    }

    fn start() -> Self {
        let (port, path) = (free_port(), format!("{}:{}", programs().display(), env::var("PATH").unwrap()));
        let mut command = Command::new("bash");
        command.arg(repository().join("tests/e2e/kubernetes/cluster.sh")).arg(port.to_string()).env("PATH", path);
        let (mut script, mut folder) =
            (command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(script.stdout.take().unwrap()).read_line(&mut folder).unwrap();
        assert!(!folder.is_empty(), "the cluster did not start");
        Self { url: format!("https://127.0.0.1:{port}"), folder: folder.trim().into(), _script: script }
    }

    pub fn file(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }

    pub fn serve(&self, project: Project) -> Project {
        project.env("KUBE_HOST", &self.url).env("KUBE_TOKEN", TOKEN).env("SSL_CERT_FILE", self.folder.join("ca.crt"))
    }
}

/// A project with the lexicon installed. Its stack and its namespace have one name, for which `NS` stands in texts.
pub struct Stack {
    pub project: Project,
    pub cluster: &'static Cluster,
    name: &'static str,
}

impl Deref for Stack {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Stack {
    pub fn new(name: &'static str) -> Option<Self> {
        let stack = Self::without_namespace(name)?;
        stack.kubectl("create namespace NS");
        Some(stack)
    }

    pub fn without_namespace(name: &'static str) -> Option<Self> {
        let stack = Self::unconnected(name)?;
        Some(Self { project: stack.cluster.serve(stack.project), ..stack })
    }

    /// No variable leads it to the cluster.
    pub fn unconnected(name: &'static str) -> Option<Self> {
        let (cluster, project) = (Cluster::shared()?, Project::new(&format!("stack: {name}\n")));
        project.write("kubernetes.wasm", fs::read(guest("kubernetes")).unwrap());
        project.ok("lexicon install kubernetes.wasm --yes");
        Some(Self { project, cluster, name })
    }

    pub fn env(self, name: &str, value: &str) -> Self {
        Self { project: self.project.env(name, value), ..self }
    }

    pub fn file(&self, path: &str, text: &str) -> &Self {
        self.write(path, text.replace("NS", self.name));
        self
    }

    /// Each resource is one line of YAML.
    pub fn declare(&self, resources: &[&str]) -> &Self {
        self.declare_with("", resources)
    }

    pub fn declare_with(&self, head: &str, resources: &[&str]) -> &Self {
        self.file("lectern.yaml", &format!("stack: NS\n{head}\nresources: {{\n  {}\n  }}\n", resources.join(",\n  ")))
    }

    fn try_kubectl(&self, args: &str, input: &str) -> Run {
        let mut command =
            self.command_of(&programs().join("kubectl"), &format!("-n NS {args}").replace("NS", self.name));
        command.env("KUBECONFIG", self.cluster.folder.join("kubeconfig")).stdin(Stdio::piped());
        let mut kubectl = command.spawn().unwrap();
        kubectl.stdin.take().unwrap().write_all(input.replace("NS", self.name).as_bytes()).unwrap();
        kubectl.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn kubectl(&self, args: &str) -> String {
        self.try_kubectl(args, "").exits(0).stdout
    }

    #[track_caller]
    pub fn kubectl_apply(&self, manifest: &str) {
        self.try_kubectl("apply -f -", &format!("---\n{manifest}")).exits(0);
    }

    pub fn accepts(&self, manifest: &str) -> bool {
        self.try_kubectl("apply --dry-run=server -f -", &format!("---\n{manifest}")).code == Some(0)
    }

    /// Null if there is no such object.
    #[track_caller]
    pub fn get(&self, object: &str) -> Json {
        let found = self.kubectl(&format!("get {object} --ignore-not-found -o json"));
        if found.is_empty() { Json::Null } else { serde_json::from_str(&found).unwrap() }
    }

    #[track_caller]
    pub fn uid(&self, object: &str) -> String {
        self.get(object)["metadata"]["uid"].as_str().expect("it exists").into()
    }

    #[track_caller]
    pub fn names(&self, kinds: &str) -> Vec<String> {
        self.kubectl(&format!("get {kinds} -o name")).lines().map(|it| it.rsplit('/').next().unwrap().into()).collect()
    }

    /// Does what a controller would.
    #[track_caller]
    pub fn set_status(&self, object: &str, status: Json) {
        self.kubectl(&format!("patch {object} --subresource status --type merge -p '{}'", json!({"status": status})));
    }

    /// Each entry of the plan as `action name`.
    #[track_caller]
    pub fn entries(&self, options: &str) -> Vec<String> {
        let plan = self.ok(&format!("plan --json {options}")).json();
        let entries = plan["changes"].as_array().unwrap().iter().flat_map(|it| it["entries"].as_array().unwrap());
        let describe =
            |entry: &Json| format!("{} {}", entry["action"].as_str().unwrap(), entry["name"].as_str().unwrap());
        entries.map(|entry| describe(entry).replace(self.name, "NS")).collect()
    }

    /// Applies what one approval covers, which `--yes` would go beyond.
    #[track_caller]
    pub fn apply_saved_plan(&self) {
        self.ok("plan --out ../plan.json");
        self.ok("apply ../plan.json");
    }

    /// Fails if a text is in one of the outputs, or in a file that Lectern has written.
    #[track_caller]
    pub fn assert_hidden(&self, texts: &[&str], outputs: &[String]) {
        let files = [".lectern", "../plan.json"].into_iter().flat_map(|top| walkdir::WalkDir::new(self.path(top)));
        let files = files.flatten().filter(|entry| entry.file_type().is_file());
        let stored = files.map(|file| (file.path().display().to_string(), fs::read(file.path()).unwrap()));
        let stored = stored.map(|(path, bytes)| (path, String::from_utf8_lossy(&bytes).into_owned()));
        for (place, content) in stored.chain(outputs.iter().map(|output| (output.clone(), output.clone()))) {
            texts.iter().for_each(|text| assert!(!content.contains(text), "{text} is in {place}"));
        }
    }
}

/// A `kubernetes.object` in the stack's namespace. `with` holds further fields, and `keys` further keys.
pub fn object(id: &str, manifest: &str, with: &str, keys: &str) -> String {
    format!("{id}: {{ kind: kubernetes.object, with: {{ namespace: NS, manifest: {manifest}, {with} }}, {keys} }}")
}

/// A `kubernetes.manifests` of the file `ID.yaml`.
pub fn manifests(id: &str, with: &str, keys: &str) -> String {
    format!("{id}: {{ kind: kubernetes.manifests, with: {{ namespace: NS, path: {id}.yaml, {with} }}, {keys} }}")
}

pub fn documents(objects: &[&str]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

pub const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: NS}}";

pub fn config_map(name: &str, data: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{{data}}}}}")
}

pub const DEPLOYMENT: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, \
    selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: \
    [{name: web, image: 'web:1', ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5}}}]}}}}";

/// It defines `Widget` in a group of the stack's own.
pub const DEFINITION: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
    metadata: {name: widgets.NS.test}, spec: {group: NS.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, \
    versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: \
    {type: object, properties: {status: {type: object, x-kubernetes-preserve-unknown-fields: true}, \
    spec: {type: object, properties: {size: {type: integer}}}}}}}]}}";

pub const WIDGET: &str = "{apiVersion: NS.test/v1, kind: Widget, metadata: {name: one}, spec: {size: 1}}";
