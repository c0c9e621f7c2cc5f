//! Adds a kind that uses the rest of the SDK to the example.

use lectern_sdk::{
    Change, Child, Command, Effect, FileKind, Input, Json, Kind, Lexicon, Outcome, Owned, Plan, Request, Result,
    Subject, json, unknown,
};
use schemars::JsonSchema;
use serde::Deserialize;

mod builders;
mod relay;

mod example {
    /// The SDK with an `export!` that exports nothing, since a component has one lexicon.
    mod lectern_sdk {
        pub use ::lectern_sdk::*;

        macro_rules! keep {
            ($define:path) => {
                pub const LEXICON: fn() -> Lexicon = $define;
            };
        }
        pub(crate) use keep as export;
    }

    include!("../../../../examples/lexicons/rust/src/lib.rs");
}

const HUSH: &str = "hush-hush";

#[derive(Deserialize, JsonSchema)]
struct Tool {
    act: String,
    text: Option<Input<String>>,
}

fn drain(child: &Child) -> Result<(String, i32)> {
    let mut output = Vec::new();
    while let piece @ [_, ..] = &child.read()?[..] {
        output.extend(piece);
    }
    Ok((String::from_utf8_lossy(&output).into(), child.wait()?.status))
}

fn walk(subject: &Subject) -> Result<Json> {
    let kind = |kind| match kind {
        FileKind::File => "file",
        FileKind::Directory => "directory",
        FileKind::Symlink => "symlink",
    };
    let files = subject.walk("data", Some(1), true)?.into_iter();
    let files: Vec<_> = files.map(|it| json!([it.path, kind(it.kind), it.sha256, it.link_target])).collect();
    let counts = [subject.walk("data", None, false)?.len(), subject.walk("data/absent", None, false)?.len()];
    Ok(json!({"files": files, "counts": counts, "absent": subject.read_file("data/absent")?.is_none()}))
}

async fn hide(subject: &Subject) -> Result<(Json, Vec<Effect>)> {
    let request =
        |method, first| Request::new("server", method, &[first, HUSH]).query("q", HUSH).header("Referer", HUSH);
    let (status, file) = (subject.query(request("GET", "read")).await?.status, format!("data/{HUSH}"));
    let same = subject.keyed_digest(HUSH) == subject.keyed_digest(HUSH.as_bytes());
    let sizes = json!([subject.read_file(&file)?.map(|it| it.len()), subject.walk(&file, None, false)?[0].size]);
    let put = Effect::new(request("PUT", "kept").bytes(HUSH));
    let put = ["/path/1", "/query/q", "/headers/Referer", "/body"].into_iter().fold(put, Effect::sensitive);
    let copy =
        |command: Command| Effect::new(command.text("word", HUSH)).sensitive("/slots/word").sensitive("/slots/text");
    let commands = [Command::new("copy").bytes("text", HUSH), Command::new("copy").project_path("text", file)];
    Ok((json!({"status": status, "same": same, "sizes": sizes}), [put].into_iter().chain(commands.map(copy)).collect()))
}

impl Kind for Tool {
    const NAME: &str = "tool";

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let mint = Effect::new(Command::new("mint"));
        let forward =
            |text: &str| Effect::new(Request::new("server", "PUT", &["forwarded"]).header("Referer", text).bytes(text));
        let (seen, effects) = match (self.act.as_str(), &self.text) {
            ("fill", _) => {
                let put = Request::new("server", "PUT", &["made", ""]).query("id", "").json(json!({"id": unknown()}));
                let places = ["/path/1", "/query/id", "/body/id"].into_iter();
                (json!({}), vec![mint, places.fold(Effect::new(put), |put, at| put.fill(at, 0, "/id"))])
            }
            ("spawn", _) => {
                let (output, status) = drain(&subject.spawn(&Command::new("count"))?)?;
                (json!({"size": output.len(), "status": status}), vec![mint])
            }
            ("walk", _) => (walk(subject)?, Vec::new()),
            ("hide", _) => hide(subject).await?,
            ("stumble", _) => {
                (json!({}), vec![Effect::new(Request::new("server", "DELETE", &["absent", HUSH])).sensitive("/path/1")])
            }
            (_, Some(Input::Known(text))) => (json!({}), vec![forward(text)]),
            _ => (json!({}), vec![forward("").unknown("/headers/Referer").unknown("/body")]),
        };
        let change = Change::between("tool", None, Some(seen)).outputs(json!({"started": unknown()}));
        Ok(effects.into_iter().fold(change, Change::effect).into())
    }

    async fn apply(&self, subject: &Subject, change: Change) -> Result<Outcome> {
        let started = match self.act.as_str() {
            "spawn" => drain(&subject.start(0)?)?.0,
            _ => subject.perform_all(&change).await.map(|_| String::new())?,
        };
        Ok(Outcome { recorded: None, outputs: json!({"started": started}).into() })
    }
}

async fn discover(scope: Subject) -> Result<Vec<Owned>> {
    let index = format!("{}.json", scope.context().stack);
    let paths: Vec<String> = scope.query(Request::get("server", &[&index])).await?.json()?;
    let owned = |path: String| Owned {
        kind: "file".into(),
        declaration: json!({"path": path, "content": ""}).into(),
        claim: path,
        recorded: json!({}).into(),
    };
    Ok(paths.into_iter().map(owned).collect())
}

async fn convert(scope: Subject, path: String) -> Result<Json> {
    let mut resources = json!({});
    for file in scope.walk(&path, None, false)?.into_iter().filter(|file| file.kind == FileKind::File) {
        let content = scope.read_file(&format!("{path}/{}", file.path))?.unwrap_or_default();
        let with = json!({"path": file.path, "content": String::from_utf8_lossy(&content)});
        resources[&file.path] = json!({"kind": "dav.file", "with": with});
    }
    Ok(json!({"resources": resources, "notes": ["modes are not kept"]}))
}

fn access() -> Json {
    let shared: Json = include_str!("../../probes/access.json").parse().expect("it is JSON");
    let mut access = Json::from(builders::access());
    for (name, template) in shared["commands"].as_object().into_iter().flatten() {
        access["commands"][name] = template.clone();
    }
    access["confine"] = json!([access["confine"][0], shared["confine"][0]]);
    access["endpoints"] = Json::from(relay::access())["endpoints"].take();
    access["endpoints"]["server"] = example::LEXICON().manifest()["access"]["endpoints"]["server"].take();
    access
}

fn lexicon() -> Lexicon {
    example::LEXICON()
        .kind::<Tool>()
        .kind::<relay::Relay>()
        .rest::<relay::Site>()
        .access(access)
        .discover(discover)
        .convert("a folder", convert)
}

lectern_sdk::export!(lexicon);
