//! The broker without a lexicon, in a scratch project.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lectern_host::broker::{self, BoundGrant, Broker, BrokerSetup, ResourceSession, Reviewed, SessionSetup};
use lectern_host::model::{
    Access, Argument, Body, Call, Command, Effect, Event, Events, Gap, Json, LexiconSetting, Machine, ProblemKind,
    Redactor, Reply, ReplyField, Request, Result, Value,
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::Project;

pub const LIMIT: u64 = 32 << 20;

pub struct Desk {
    pub project: Project,
    pub broker: Arc<Broker>,
    pub machine: Machine,
    pub secrets: Redactor,
    pub events: Arc<Mutex<Vec<Event>>>,
    pub stop: CancellationToken,
    pub runtime: tokio::runtime::Runtime,
    grant: Arc<BoundGrant>,
}

impl Desk {
    pub fn new(access: Json) -> Self {
        let access: Access = serde_json::from_value(access).unwrap();
        broker::check_access(&access).unwrap();
        let (project, secrets, stop) = (Project::empty(), Redactor::default(), CancellationToken::new());
        let (root, events) = (project.root().canonicalize().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let sink = events.clone();
        let broker = Broker::new(BrokerSetup {
            state_dir: root.join(".lectern/default"),
            cache_dir: root.with_file_name("cache"),
            secret_files: Vec::new(),
            max_wait: Duration::from_secs(60),
            export_dir: Some(root.join("exported")),
            events: Events::new(secrets.clone(), move |event| sink.lock().unwrap().push(event)),
            stop: stop.clone(),
            root,
        });
        let access = std::sync::Arc::new(access);
        let grant = broker.authorize("test", "0000", &access, &access, LexiconSetting::default()).unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        runtime.block_on(async { let_children_be_interrupted() });
        Self { project, broker, machine: Machine::local(), secrets, events, stop, runtime, grant }
    }

    /// A session that may read `source`.
    pub fn session_until(&self, with: impl Into<Value>, expired: CancellationToken) -> Arc<ResourceSession> {
        let with: Value = with.into();
        self.grant.open_session(SessionSetup {
            address: "it".into(),
            machine: Arc::new(self.machine.clone()),
            is_preview: !with.is_known(),
            with: with.into(),
            args: json!({}).into(),
            base: String::new(),
            readable: vec!["source".into()],
            expired,
        })
    }

    pub fn session(&self, with: impl Into<Value>) -> Arc<ResourceSession> {
        self.session_until(with, CancellationToken::new())
    }

    pub fn query(&self, session: &Arc<ResourceSession>, call: Call) -> Result<Reply> {
        self.runtime.block_on(broker::query(vec![(session.clone(), call)], LIMIT)).remove(0)
    }

    pub fn read(&self, call: Call) -> Result<Reply> {
        self.query(&self.session(json!({})), call)
    }

    pub fn approve(&self, session: &ResourceSession, effects: &[Effect]) -> Vec<Reviewed> {
        let reviewed = self.runtime.block_on(session.review(effects)).unwrap();
        session.approve();
        reviewed
    }

    pub fn perform(&self, session: &Arc<ResourceSession>, count: usize) -> Vec<Result<Reply>> {
        self.runtime.block_on(broker::perform((0..count as u32).map(|i| (session.clone(), i)).collect(), LIMIT))
    }

    /// Approves and performs one effect on a session of its own.
    pub fn write(&self, call: Call) -> Result<Reply> {
        let session = self.session(json!({}));
        self.approve(&session, &[effect(call)]);
        self.perform(&session, 1).remove(0)
    }

    /// Approves a call, and starts performing it in the background.
    pub fn begin<'a>(&'a self, session: &Arc<ResourceSession>, call: Call) -> impl FnOnce() -> Result<Reply> + use<'a> {
        self.approve(session, &[effect(call)]);
        let task = self.runtime.spawn(broker::perform(vec![(session.clone(), 0)], LIMIT));
        move || self.runtime.block_on(task).unwrap().remove(0)
    }

    pub fn path(&self, name: &str) -> String {
        self.project.path(name).display().to_string()
    }

    /// Waits until a command has written a line to this file.
    pub fn line(&self, name: &str) -> String {
        let read = || std::fs::read_to_string(self.project.path(name)).unwrap_or_default();
        crate::support::wait_until(&format!("{name} is written"), || read().ends_with('\n'));
        read()
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        self.runtime.block_on(self.broker.close());
    }
}

/// A suite that a script starts in the background ignores SIGINT, and its children would inherit that.
/// They do not inherit a handler, which is what the binary has.
fn let_children_be_interrupted() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    if ignored.is_some_and(|signals| signals & 0b10 != 0) {
        _ = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt()).unwrap();
    }
}

/// `look` and `run`, which run the script in `script` on the machine, with `args` and `input`.
pub fn shell_access() -> Json {
    let template = |access: &str| {
        json!({
            "access": access, "program": ["sh"], "on_machine": true,
            "args": ["-c", {"slot": "script"}, "--", {"slot": "args"}],
            "stdin_slot": "input", "env_slot": "env", "cwd_slot": "cwd",
            "slots": {
                "script": {"type": "text"}, "args": {"type": "texts"}, "input": {"type": "input", "optional": true},
                "env": {"type": "declared", "from": ["/with/env"]}, "cwd": {"type": "declared", "from": ["/with/cwd"]},
            },
        })
    };
    json!({"commands": {"look": template("read"), "run": template("write")}})
}

pub fn command(name: &str, slots: impl IntoIterator<Item = (&'static str, Argument)>) -> Call {
    Call::Process(Command {
        name: name.into(),
        slots: slots.into_iter().map(|(slot, given)| (slot.into(), given)).collect(),
    })
}

pub fn script(name: &str, text: &str, args: &[&str]) -> Call {
    let args = Argument::Texts(args.iter().map(|arg| arg.to_string()).collect());
    command(name, [("script", Argument::Text(text.into())), ("args", args)])
}

pub fn with_input(mut call: Call, input: Argument) -> Call {
    if let Call::Process(command) = &mut call {
        command.slots.push(("input".into(), input));
    }
    call
}

pub fn bytes(bytes: impl Into<Vec<u8>>) -> Argument {
    Argument::Input(Body::Bytes(bytes.into()))
}

pub fn request(method: &str, path: &[&str]) -> Request {
    let path = path.iter().map(|segment| segment.to_string()).collect();
    Request {
        endpoint: "api".into(),
        method: method.into(),
        path,
        query: Vec::new(),
        headers: Vec::new(),
        body: Body::Empty,
    }
}

pub fn effect(call: Call) -> Effect {
    Effect { call, gaps: Vec::new(), sensitive: Vec::new(), accept: Vec::new() }
}

/// With a gap that is filled from a field of the first effect's reply.
pub fn filled(call: Call, at: &str, field: &str) -> Effect {
    Effect {
        gaps: vec![Gap { at: at.into(), source: Some(ReplyField { effect: 0, field: field.into() }) }],
        ..effect(call)
    }
}

#[track_caller]
pub fn stdout(reply: Result<Reply>) -> String {
    let reply = reply.unwrap();
    assert_eq!(reply.status, 0, "{}", String::from_utf8_lossy(&reply.stderr));
    String::from_utf8(reply.body).unwrap()
}

#[track_caller]
pub fn fails(reply: Result<Reply>, kind: ProblemKind, words: &str) {
    let problem = reply.unwrap_err();
    assert!(problem.kind == kind && problem.message.contains(words), "{problem:?}");
}
