use lectern_sdk::{Input, Json, Problem, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::Context;
use crate::draft::Draft;
use crate::fields::{OneLine, invalid, is_word, yes};
use crate::files::{self, Attributes, Content, Contents, NOTICE, Removal, WholeFile};
use crate::names::Form;
use crate::resource::Resource;
use crate::script::Parameter::Text;
use crate::script::{Access, Script, shell};

pub const SET_SYSCTL: Script = Script {
    name: "set-sysctl",
    description: "set a kernel parameter",
    access: Access::Write,
    parameters: &[Text("key"), Text("value")],
    text: shell!("set-sysctl"),
};

/// A kernel parameter, now and after a reboot. Removing it removes its file, and leaves the live value.
#[derive(Deserialize, JsonSchema)]
pub struct Sysctl {
    /// Such as `net.ipv4.ip_forward`.
    key: String,
    /// Its value. Runs of white space count as one space, and a boolean as 1 or 0.
    value: Option<Input<OneLine>>,
    /// Whether it is also kept in `/etc/sysctl.d/90-lectern-KEY.conf`.
    #[serde(default = "yes")]
    persist: bool,
}

fn squeeze(value: &str) -> String {
    match value {
        "true" => "1".into(),
        "false" => "0".into(),
        _ => value.split_whitespace().collect::<Vec<_>>().join(" "),
    }
}

impl Sysctl {
    /// Below `/proc/sys`. As in sysctl.d, dots and slashes swap unless a slash comes first.
    fn relative_path(&self) -> String {
        let swap = |c| match c {
            '.' => '/',
            '/' => '.',
            c => c,
        };
        match self.key.chars().find(|c| matches!(c, '.' | '/')) {
            Some('/') => self.key.clone(),
            _ => self.key.chars().map(swap).collect(),
        }
    }

    fn file(&self) -> String {
        format!("/etc/sysctl.d/90-lectern-{}.conf", self.relative_path().replace('/', "."))
    }

    async fn live_value(&self, cx: &Context<'_>) -> Result<Option<String>> {
        let path = format!("/proc/sys/{}", self.relative_path());
        let problem = match files::read(cx, &path, 4096).await? {
            Contents::Bytes(bytes) => return Ok(Some(squeeze(&String::from_utf8_lossy(&bytes)))),
            Contents::Unreadable | Contents::TooLarge => files::unreadable(&path),
            _ => Problem::failed(format!("the kernel has no parameter {}", self.key)).field("/key"),
        };
        cx.tolerate(problem).map(|()| None)
    }
}

impl Resource for Sysctl {
    const NAME: &'static str = "sysctl";

    fn manifest() -> Json {
        json!({"outputs": {}})
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        if !is_word(&self.key, "._/-") || self.relative_path().split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(invalid("key", format!("{:?} is not the name of a kernel parameter", self.key)));
        }
        if self.value.is_none() && !cx.absent {
            return Err(invalid("value", "`value` is needed, unless `state` is `absent`"));
        }
        Ok(vec![format!("sysctl:{}", self.relative_path())])
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let path = self.file();
        let value = self.value.clone().filter(|_| !cx.absent).map(|value| value.map(|value| squeeze(&value)));
        let mut draft = Draft::default();
        // The kernel goes first, so that a value that it refuses is never kept.
        if let Some(value) = cx.managed("/value", &value, cx.has_record() && !cx.verifying) {
            let before = self.live_value(cx).await?.map(|value| json!({"value": value}));
            if draft.compare(cx, &self.key, before, Some(json!({"value": value}))) {
                draft.effect(SET_SYSCTL.step().text("key", self.relative_path()).input("value", &Some(value)));
            }
        }
        let kept = match value.filter(|_| self.persist) {
            Some(value) => {
                let content = Content::of(value.map(|value| format!("{NOTICE}{} = {value}\n", self.key)));
                let file = WholeFile::new(&path, content, Attributes::mode(0o644));
                WholeFile { only_seeds: cx.subject.ignores("/value"), ..file }.assess(cx).await?
            }
            None => files::remove_file(cx, &path, Removal::Declared).await?,
        };
        draft.is_new = kept.is_new;
        draft.absorb(kept);
        Ok(draft)
    }

    async fn earlier(&self, cx: &Context<'_>) -> Result<()> {
        files::had_node(cx, &self.file(), Form::File).await
    }
}
