//! SigV4 against a real MinIO, with the S3 example. curl checks the results.

use std::process::{Child, Command, Stdio};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};

use super::{caller, declare};
use crate::authoring::tools::tool;
use crate::support::{Project, free_port, guest, program, wait_until};

const KEY_ID: &str = "ROOTKEYID";
const SECRET: &str = "root/secret+key-81f2";
const ODD_KEYS: [&str; 6] = ["a b+c", "dir/sub dir/ü€.txt", "q?x=1&y=2#z", "100%25 %", "t:1@home,;=$", "~(*)!'[a]"];

struct Minio {
    server: Child,
    url: String,
    _dir: tempfile::TempDir,
}

impl Minio {
    fn start() -> Option<Self> {
        let (dir, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
        let mut server = Command::new(program("curl").and(tool("minio"))?);
        server.args(["server", "--quiet", "--address", &address]).arg(dir.path().join("data"));
        server.env_clear().env("HOME", dir.path()).envs([("MINIO_ROOT_USER", KEY_ID), ("MINIO_ROOT_PASSWORD", SECRET)]);
        server.envs([
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
            ("MINIO_CI_CD", "on"),
            ("MINIO_SITE_REGION", "eu-test-1"),
        ]);
        let server = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let minio = Self { server, url: format!("http://{address}"), _dir: dir };
        wait_until("MinIO takes its key", || minio.get("").contains("ListAllMyBucketsResult"));
        Some(minio)
    }

    fn curl(&self, service: &str, path: &str, args: &[&str]) -> String {
        let mut curl = Command::new("curl");
        curl.args(["-qs", "--noproxy", "*", "--aws-sigv4", &format!("aws:amz:eu-test-1:{service}")]).args(args);
        let output = curl.args(["--user", &format!("{KEY_ID}:{SECRET}"), &format!("{}/{path}", self.url)]).output();
        String::from_utf8_lossy(&output.unwrap().stdout).into()
    }

    fn get(&self, path: &str) -> String {
        const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'~');
        self.curl(
            "s3",
            &utf8_percent_encode(path, ESCAPED).to_string(),
            &["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"],
        )
    }

    /// A temporary key's id, secret and session token.
    fn session(&self) -> [String; 3] {
        let mut xml = String::new();
        wait_until("MinIO gives a session", || {
            xml = self.curl("sts", "", &["-d", "Action=AssumeRole&Version=2011-06-15"]);
            xml.contains("<SessionToken>")
        });
        let text = |tag| xml.split_once(&format!("<{tag}>")).unwrap().1.split_once('<').unwrap().0.to_owned();
        ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(text)
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

fn with_keys(project: Project, id: &str, secret: &str, session: &str) -> Project {
    let project = project.env("AWS_ACCESS_KEY_ID", id).env("AWS_SECRET_ACCESS_KEY", secret);
    project.env("AWS_SESSION_TOKEN", session).env("AWS_REGION", "eu-test-1")
}

#[test]
fn minio_accepts_what_the_host_signs() {
    let Some(minio) = Minio::start() else { return };
    let project = with_keys(Project::copy_of("examples/lexicons/s3/example"), KEY_ID, SECRET, "");
    let project = project.env("AWS_ENDPOINT_URL", &minio.url);
    let example = project.read("lectern.yaml");
    project.write("s3.wasm", std::fs::read(guest("s3")).unwrap()).ok("lexicon install s3.wasm --yes");
    let object = |(i, key): (usize, &&str)| -> String {
        let with: Json = json!({"bucket": "${{ assets.name }}", "key": key, "content": format!("é {key}")});
        format!("  odd{i}: {}\n", json!({"kind": "s3.object", "with": with}))
    };
    project.write("lectern.yaml", example + &String::from_iter(ODD_KEYS.iter().enumerate().map(object)));

    // A plan holds no key or time, so it is applied later, by a session.
    project.ok("plan --out plan.json");
    assert!(!minio.get("").contains("assets"));
    let [id, secret, session] = minio.session();
    let project = with_keys(project, &id, &secret, &session);
    project.ok("apply plan.json -vv").never_says(&secret).never_says(&session);
    assert_eq!(minio.get("assets/site/index.html"), "<h1>Hello</h1>\n");
    ODD_KEYS.iter().for_each(|key| assert_eq!(minio.get(&format!("assets/{key}")), format!("é {key}")));
    project.assert_converged();

    // The server does check each part.
    project.edit("lectern.yaml", "Hello", "Goodbye");
    let project = with_keys(project, &id, &secret, "");
    project.run("apply --yes").exits(1).says("answered 40");
    let project = with_keys(project, KEY_ID, "wrong-secret", "");
    project.run("apply --yes").exits(1).says("SignatureDoesNotMatch");
    assert_eq!(minio.get("assets/site/index.html"), "<h1>Hello</h1>\n");

    let project = with_keys(project, "", "", "").env("AWS_REGION", "").env("AWS_PROFILE", "lab");
    let profile =
        format!("[lab]\naws_access_key_id={id}\naws_secret_access_key={secret}\naws_session_token={session}\n");
    project
        .write("../home/.aws/credentials", profile)
        .write("../home/.aws/config", "[profile lab]\nregion=eu-test-1\n");
    project.apply();
    assert_eq!(minio.get("assets/site/index.html"), "<h1>Goodbye</h1>\n");
    project.ok("destroy --yes --allow-data-loss '*'");
    let buckets = minio.get("");
    assert!(buckets.contains("ListAllMyBucketsResult") && !buckets.contains("assets"), "{buckets}");

    // Other services than S3 are signed by other rules.
    let form = json!({"post": "Action=AssumeRole&Version=2011-06-15"});
    let project = with_keys(caller(), KEY_ID, SECRET, "");
    declare(&project, "sts", json!(minio.url), form).apply();
    with_keys(project, KEY_ID, "wrong-secret", "").run("apply --yes").exits(1).says("403");
}
