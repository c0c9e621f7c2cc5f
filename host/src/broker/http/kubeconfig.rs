//! A kubeconfig's context, as a source of an endpoint's settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::endpoint::parse_base;
use crate::broker::environment::{scalar_text, variable};
use crate::broker::{Broker, excerpt, not_sent};
use crate::model::{
    CredentialCommand, CredentialSetting, EndpointSetup, FileOrText, Json, KubeconfigSetting, Problem, Result,
};
use crate::project::parse_data;

/// To ignore one of these would connect as someone else, or with other checks, than kubectl does.
const UNSUPPORTED_OF_CLUSTER: [&str; 2] = ["insecure-skip-tls-verify", "tls-server-name"];
const UNSUPPORTED_OF_USER: [&str; 6] = ["as", "as-uid", "as-groups", "as-user-extra", "auth-provider", "password"];

struct Document {
    json: Json,
    /// None for text, which may be a resource's output, and so names no file or command.
    dir: Option<PathBuf>,
}

/// A context, cluster or user.
struct NamedEntry<'a> {
    fields: &'a Json,
    dir: Option<&'a Path>,
    /// For messages.
    title: String,
}

/// Fills in what `setup` leaves open.
pub fn complete(broker: &Broker, setup: &mut EndpointSetup, from: &KubeconfigSetting, setting: &str) -> Result<()> {
    let what = format!("`{setting}.kubeconfig`");
    let documents = documents(broker, from, &what)?;
    let current = || documents.iter().find_map(|document| text(&document.json["current-context"]));
    let name = from.context.clone().or_else(current).ok_or_else(|| {
        not_sent(format!("{what} has no current context")).hint(format!("set `{setting}.kubeconfig.context`"))
    })?;
    let find = |kind: &str, name: &str| find(&documents, kind, name, &what);
    let context = find("context", &name)?;
    let cluster = find("cluster", &context.text("cluster").unwrap_or_default())?;
    cluster
        .refuse(&UNSUPPORTED_OF_CLUSTER, "give the cluster's authority, and an address that its certificate names")?;
    let server = cluster.text("server").ok_or_else(|| cluster.fault("has no `server`"))?;
    setup.url.get_or_insert(if server.contains("://") { server } else { format!("https://{server}") });
    if setup.ca.is_none() {
        setup.ca = cluster.content("certificate-authority")?;
    }
    if setup.proxy.is_none() && setup.socket.is_none() {
        setup.proxy = cluster.text("proxy-url");
    }
    let has_own_login = setup.credential.is_some() || setup.client_cert.is_some();
    // No variable of the manifest's stands in: it may be meant for another cluster.
    let credential = setup.credential.take().unwrap_or(CredentialSetting::None);
    // Like kubectl, which keeps a user's credential from a server without TLS, such as `kubectl proxy`.
    let is_encrypted = setup.url.as_ref().is_some_and(|url| parse_base(url).is_ok_and(|url| url.scheme() == "https"));
    let Some(user) = context.text("user").filter(|_| !has_own_login && is_encrypted) else {
        setup.credential = Some(credential);
        return Ok(());
    };
    let user = find("user", &user)?;
    user.refuse(&UNSUPPORTED_OF_USER, &format!("use another context, or set `{setting}.credential`"))?;
    (setup.client_cert, setup.client_key) = (user.content("client-certificate")?, user.content("client-key")?);
    setup.credential = Some(match (user.path("tokenFile")?, user.text("token")) {
        (Some(file), _) => CredentialSetting::TokenFile(file),
        (None, Some(token)) => CredentialSetting::Text(token),
        _ if user.fields["exec"].is_object() && setup.client_cert.is_none() => {
            CredentialSetting::Command(user.command(broker, setup, &what)?)
        }
        _ => credential,
    });
    Ok(())
}

fn documents(broker: &Broker, from: &KubeconfigSetting, what: &str) -> Result<Vec<Document>> {
    let parse = |text: &str, file: Option<&Path>| {
        // The parser's own words could quote a token.
        let json = parse_data("kubeconfig", text).map_err(|problem| {
            let line = problem.context.location.map(|at| format!(" at line {}", at.line)).unwrap_or_default();
            let name = file.map_or("the text".into(), Path::to_string_lossy);
            not_sent(format!("{name}, for {what}, is not valid YAML{line}"))
        })?;
        Ok(Document { json, dir: file.and_then(Path::parent).map(Into::into) })
    };
    let files = match &from.content {
        Some(FileOrText::Text(text)) => return Ok(vec![parse(text, None)?]),
        Some(FileOrText::File(file)) => vec![file.clone()],
        None => {
            let listed = variable("KUBECONFIG").map(|list| Vec::from_iter(std::env::split_paths(&list)));
            let files = listed.or_else(|| Some(vec![dirs::home_dir()?.join(".kube/config")])).unwrap_or_default();
            files.iter().filter_map(|file| std::path::absolute(file).ok()).filter(|file| file.exists()).collect()
        }
    };
    if files.is_empty() {
        return Err(not_sent(format!("there is no file for {what}, by KUBECONFIG or at ~/.kube/config"))
            .hint("name one as its `path`"));
    }
    let documents = files.iter().map(|file| parse(&broker.read_secret_file(file, what)?, Some(file)));
    let documents: Vec<Document> = documents.collect::<Result<_>>()?;
    // Those of its other users are secrets too.
    for Document { json, dir } in &documents {
        let users = json["users"].as_array().into_iter().flatten();
        let named = users.flat_map(|user| ["client-key", "tokenFile"].map(|key| text(&user["user"][key]))).flatten();
        named.filter_map(|file| Some(dir.as_ref()?.join(file))).for_each(|file| broker.withhold_file(&file));
    }
    Ok(documents)
}

fn text(json: &Json) -> Option<String> {
    scalar_text(json).filter(|text| !text.is_empty())
}

/// The first file that has the name wins.
fn find<'a>(documents: &'a [Document], kind: &str, name: &str, what: &str) -> Result<NamedEntry<'a>> {
    let all = documents.iter().flat_map(|document| {
        let entries = document.json[format!("{kind}s")].as_array().into_iter().flatten();
        entries.filter_map(move |entry| Some((text(&entry["name"])?, &entry[kind], document.dir.as_deref())))
    });
    let all: Vec<_> = all.collect();
    let Some((_, fields, dir)) = all.iter().find(|(found, ..)| found == name) else {
        let names: Vec<_> = all.iter().map(|(name, ..)| name.as_str()).collect();
        let problem = not_sent(format!("{what} has no {kind} `{}`", excerpt(name)));
        return Err(if names.is_empty() {
            problem
        } else {
            problem.hint(format!("it has: {}", excerpt(&names.join(", "))))
        });
    };
    Ok(NamedEntry { fields, dir: *dir, title: format!("the {kind} `{}` in {what}", excerpt(name)) })
}

impl NamedEntry<'_> {
    fn text(&self, key: &str) -> Option<String> {
        text(&self.fields[key])
    }

    fn fault(&self, flaw: &str) -> Problem {
        not_sent(format!("{} {flaw}", self.title))
    }

    fn refuse(&self, keys: &[&str], hint: &str) -> Result<()> {
        let unset = [json!(null), json!(false), json!(""), json!([]), json!({})];
        match keys.iter().find(|key| !unset.contains(&self.fields[**key])) {
            Some(key) => Err(self.fault(&format!("sets `{key}`, which is not supported")).hint(hint)),
            None => Ok(()),
        }
    }

    fn dir(&self, key: &str) -> Result<&Path> {
        self.dir.ok_or_else(|| {
            self.fault(&format!("sets `{key}`, but a kubeconfig that is given as text may name no file or command"))
                .hint("give it as a `path`, or set the endpoint's `credential` or `ca` yourself")
        })
    }

    fn path(&self, key: &str) -> Result<Option<PathBuf>> {
        self.text(key).map(|path| Ok(self.dir(key)?.join(path))).transpose()
    }

    /// From `KEY-data`, or else the file in `KEY`.
    fn content(&self, key: &str) -> Result<Option<FileOrText>> {
        let Some(data) = self.text(&format!("{key}-data")) else { return Ok(self.path(key)?.map(FileOrText::File)) };
        let bytes = STANDARD.decode(data.split_whitespace().collect::<String>()).ok();
        let pem = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        pem.map(|pem| Some(FileOrText::Text(pem)))
            .ok_or_else(|| self.fault(&format!("has no PEM in base64 in `{key}-data`")))
    }

    fn command(&self, broker: &Broker, setup: &EndpointSetup, what: &str) -> Result<CredentialCommand> {
        let (exec, dir) = (&self.fields["exec"], self.dir("exec")?);
        if exec["interactiveMode"] == "Always" {
            return Err(self.fault("has a command that needs a terminal"));
        }
        let program = text(&exec["command"]).ok_or_else(|| self.fault("has no `exec.command`"))?;
        let program = if program.contains('/') { dir.join(program).to_string_lossy().into() } else { program };
        let list = |key: &str| exec[key].as_array().into_iter().flatten();
        let variables = list("env").map(|it| (text(&it["name"]), text(&it["value"]).unwrap_or_default()));
        let mut env: BTreeMap<_, _> = variables.filter_map(|(name, value)| Some((name?, value))).collect();
        let mut info =
            json!({"apiVersion": exec["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": false}});
        if exec["provideClusterInfo"] == true {
            let ca = setup.ca.as_ref().map(|ca| broker.read_content(ca, what)).transpose()?;
            info["spec"]["cluster"] =
                json!({"server": setup.url, "certificate-authority-data": ca.map(|pem| STANDARD.encode(pem))});
        }
        env.insert("KUBERNETES_EXEC_INFO".into(), info.to_string());
        let words = [program].into_iter().chain(list("args").filter_map(scalar_text)).collect();
        Ok(CredentialCommand { words, dir: broker.trusted_root().into(), env, lifetime: None })
    }
}
