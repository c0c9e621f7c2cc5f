use lectern_sdk::{Change, Input, Json, Outcome, Problem, Result, Subject, json, sensitive};
use schemars::JsonSchema;
use serde::Deserialize;

use super::probe::read_content;
use crate::asking::{self, Asked, check_companions, check_url};
use crate::context::{Context, fields};
use crate::draft::Draft;
use crate::fields::{Account, OneLine, Path, Pattern, Seconds, Text, exactly_one, invalid, is_word};
use crate::files::{self, Detail};
use crate::output::{Accept, Output, Variables, check_variables};
use crate::resource::Resource;
use crate::script::Parameter::{Declared, Kind};
use crate::script::{Access, Script, shell};

pub const ASK_PORT: Script = Script {
    name: "ask-port",
    description: "connect to the `port` of a wait",
    access: Access::Read,
    parameters: &[Kind, Declared("host"), Declared("port")],
    text: shell!("lib/only-asking", "ask-port"),
};

const USUAL_RETRIES: u32 = 60;

/// Holds back what depends on it until a port, a URL, a command or a path is ready. It changes nothing. A plan tries
/// once, and shows no change if that passes.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // The host hands the command, the URL and their surroundings to the scripts.
pub struct Wait {
    /// A TCP port that must accept a connection from the machine.
    port: Option<Input<u16>>,
    /// Whose port it is. The default is `127.0.0.1`.
    host: Option<Input<String>>,
    /// An `http` or `https` address, which the machine gets with curl.
    url: Option<Input<OneLine>>,
    /// The request's headers, one `Name: value` a line.
    headers: Option<Input<String>>,
    /// Does not check the server's certificate.
    insecure: Option<bool>,
    /// Run by `sh`, with standard input closed. It runs while planning, so it must change nothing.
    command: Option<Input<Text>>,
    /// Where the command runs, as for a task.
    cwd: Option<Input<Path>>,
    /// Variables for the command.
    env: Variables,
    /// Who runs the command. Needs root, or `sudo`.
    user: Option<Input<Account>>,
    /// A path that must exist.
    path: Option<Input<Path>>,
    /// The statuses that pass, or `any`. The default is `[0]`, and for a URL `[200]`.
    accept: Option<Accept>,
    /// A regular expression that the output, the body or the file must hold. `^` and `$` match at each line.
    #[serde(rename = "match")]
    pattern: Option<Input<Pattern>>,
    /// Waits for the opposite, such as for the port to close.
    #[serde(default)]
    gone: bool,
    /// How often to try again after the first attempt. The default is 60.
    retries: Option<Input<u32>>,
    /// The seconds between attempts. The default is 1.
    interval: Option<Input<Seconds>>,
    /// Hides what is printed, here and in the resources that use it.
    #[serde(default)]
    sensitive: bool,
}

struct Attempt {
    is_ready: bool,
    /// What was found, for a message.
    account: String,
    output: Option<Output>,
}

impl Wait {
    fn asked(&self) -> Option<Asked> {
        self.command.as_ref().map(|_| Asked::Command).or(self.url.as_ref().map(|_| Asked::Url))
    }

    /// Whether `text` holds `match`, and how to say so. None without that field.
    fn matches(&self, text: &str) -> Option<(bool, &'static str)> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let holds = self.pattern.as_ref()?.known()?.by_line().is_match(&text);
        Some((holds, if holds { "holds `match`" } else { "does not hold `match`" }))
    }

    async fn attempt(&self, cx: &Context<'_>) -> Result<Attempt> {
        if let Some(asked) = self.asked() {
            let output = asked.ask(cx.subject).await?;
            let (is_accepted, account) = (asked.accepts(&self.accept, &output), asked.account(&output, self.sensitive));
            if asked == Asked::Command && !is_accepted && matches!(output.status, 126 | 127) {
                return Err(Problem::failed(format!("`command` could not be run; {account}")).field("/command"));
            }
            let (is_ready, account) = match self.matches(&output.stdout).filter(|_| is_accepted) {
                Some((holds, words)) => (holds, format!("the answer {words}")),
                None => (is_accepted, account),
            };
            return Ok(Attempt { is_ready, account, output: Some(output) });
        }
        let (is_ready, account) = match self.path.as_ref().and_then(Input::known) {
            None => {
                let is_open = cx.read(ASK_PORT.command()).await? == b"open\n";
                (is_open, format!("the port is {}", if is_open { "open" } else { "closed" }))
            }
            Some(path) => {
                let (is_ready, words) = match files::stat(cx, path, Detail::default()).await?.exists() {
                    false => (false, "is missing"),
                    true if self.pattern.is_none() => (true, "exists"),
                    true => {
                        let content = read_content(cx, path).await?;
                        content
                            .and_then(|it| self.matches(&String::from_utf8_lossy(&it)))
                            .unwrap_or((false, "is missing"))
                    }
                };
                (is_ready, format!("{path} {words}"))
            }
        };
        Ok(Attempt { is_ready, account, output: None })
    }

    fn passed(&self, subject: &Subject, attempt: &Attempt) -> Option<Draft> {
        let mut draft = Draft::default();
        attempt.output.iter().for_each(|output| output.publish(subject, &mut draft, self.sensitive));
        (attempt.is_ready != self.gone).then_some(draft)
    }
}

impl Resource for Wait {
    const NAME: &'static str = "wait";
    const TRACKS_OBJECTS: bool = false;
    const SECRET_FIELDS: &'static [&'static str] = asking::SECRET_FIELDS;

    fn manifest() -> Json {
        json!({
            "paths": {"/path": "target", "/cwd": "target"},
            "withheld": Self::SECRET_FIELDS,
            "timeout": "1h",
            "solo": true,
            "outputs": Output::described(),
        })
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn check(&self, subject: &Subject) -> Result<()> {
        exactly_one(&[
            ("port", self.port.is_some()),
            ("url", self.url.is_some()),
            ("command", self.command.is_some()),
            ("path", self.path.is_some()),
        ])?;
        check_companions(subject, asking::COMPANIONS)?;
        check_companions(subject, &[("host", &["port"]), ("match", &["url", "command", "path"])])?;
        if self.port == Some(Input::Known(0)) {
            return Err(invalid("port", "a port is from 1 to 65535"));
        }
        if let Some(host) = self.host.as_ref().and_then(Input::known).filter(|host| !is_word(host, ".:%_-")) {
            return Err(invalid("host", format!("{host:?} is not a host's name or address")));
        }
        check_url(&self.url).and(check_variables(&self.env))
    }

    fn is_uncertain(&self, cx: &Context) -> bool {
        cx.awaits_upstream()
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut draft, declared) = (Draft::default(), cx.subject.desired().marked());
        if cx.absent {
            return Ok(draft);
        }
        let shown = ["port", "host", "url", "command", "path", "match", "gone"];
        let shown = fields(shown.map(|field| (field, declared[field].clone())));
        if cx.uncertain {
            draft.look("wait", shown);
        } else if let Some(passed) = self.passed(cx.subject, &self.attempt(cx).await?) {
            return Ok(passed);
        } else {
            draft.run("wait", shown);
            draft.note("it does not pass yet");
        }
        self.asked().iter().for_each(|_| Output::publish_unknown(&mut draft, self.sensitive));
        Ok(draft)
    }

    async fn apply_without_effects(&self, subject: &Subject, _: Change) -> Result<Outcome> {
        let cx = Context::verifying(subject, None);
        let retries = self.retries.as_ref().and_then(Input::known).map_or(USUAL_RETRIES, |retries| *retries);
        let interval = self.interval.as_ref().and_then(Input::known).map_or(1000, |seconds| seconds.milliseconds());
        let mut attempts = 1_u64;
        loop {
            let attempt = self.attempt(&cx).await?;
            if let Some(draft) = self.passed(subject, &attempt) {
                let mut outcome = draft.into_change(&cx).expected;
                if self.sensitive {
                    // It can be asked again, so the host need not seal it.
                    outcome.recorded = Some(json!({"outputs": sensitive(Json::Null)}).into());
                }
                return Ok(outcome);
            }
            if attempts > u64::from(retries) {
                let tries = if attempts == 1 { "one attempt".into() } else { format!("{attempts} attempts") };
                return Err(Problem::failed(format!("it did not pass in {tries}; {}", attempt.account)));
            }
            subject.wait(interval, attempt.account.lines().next().unwrap_or_default()).await?;
            attempts += 1;
        }
    }
}
