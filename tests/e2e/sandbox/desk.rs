//! The broker without a lexicon, in a scratch project.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lectern_host::broker::{self, Authority, Broker, BrokerSetup, Reviewed, Seat, SeatSetup};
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
    authority: Arc<Authority>,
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
        let authority = broker.authorize("test", "0000", &access, &access, LexiconSetting::default()).unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        runtime.block_on(async { let_children_be_interrupted() });
        Self { project, broker, machine: Machine::local(), secrets, events, stop, runtime, authority }
    }

    /// A seat that may read `source`.
    pub fn seat_until(&self, with: impl Into<Value>, expired: CancellationToken) -> Arc<Seat> {
        let with: Value = with.into();
        self.authority.seat(SeatSetup {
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

    pub fn seat(&self, with: impl Into<Value>) -> Arc<Seat> {
        self.seat_until(with, CancellationToken::new())
    }

    pub fn query(&self, seat: &Arc<Seat>, call: Call) -> Result<Reply> {
        self.runtime.block_on(broker::query(vec![(seat.clone(), call)], LIMIT)).remove(0)
    }

    pub fn read(&self, call: Call) -> Result<Reply> {
        self.query(&self.seat(json!({})), call)
    }

    pub fn approve(&self, seat: &Seat, effects: &[Effect]) -> Vec<Reviewed> {
        let reviewed = self.runtime.block_on(seat.review(effects)).unwrap();
        seat.approve();
        reviewed
    }

    pub fn perform(&self, seat: &Arc<Seat>, count: usize) -> Vec<Result<Reply>> {
        self.runtime.block_on(broker::perform((0..count as u32).map(|i| (seat.clone(), i)).collect(), LIMIT))
    }

    /// Approves and performs one effect on a seat of its own.
    pub fn write(&self, call: Call) -> Result<Reply> {
        let seat = self.seat(json!({}));
        self.approve(&seat, &[effect(call)]);
        self.perform(&seat, 1).remove(0)
    }

    /// Approves a call, and starts performing it in the background.
    pub fn begin<'a>(&'a self, seat: &Arc<Seat>, call: Call) -> impl FnOnce() -> Result<Reply> + use<'a> {
        self.approve(seat, &[effect(call)]);
        let task = self.runtime.spawn(broker::perform(vec![(seat.clone(), 0)], LIMIT));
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
