//! A value that a real Vault returns only once, through the example lexicon.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value as Json;

use super::tools::tool;
use crate::support::{Project, Run, free_port, guest, wait_until};

const TOKEN: &str = "root-token-5d1e77";

struct Vault {
    server: Child,
    program: PathBuf,
    url: String,
}

impl Vault {
    fn start() -> Option<Self> {
        let (program, address) = (tool("vault")?, format!("127.0.0.1:{}", free_port()));
        let mut server = Command::new(&program);
        server.args(["server", "-dev", "-dev-no-store-token", "-dev-root-token-id", TOKEN]);
        server.args(["-dev-listen-address", &address]).env_clear().stdout(Stdio::null()).stderr(Stdio::null());
        let vault = Self { server: server.spawn().unwrap(), program, url: format!("http://{address}") };
        wait_until("Vault takes its token", || vault.run("auth enable approle").status.success());
        Some(vault)
    }

    fn run(&self, args: &str) -> Output {
        let variables =
            [("VAULT_ADDR", &*self.url), ("VAULT_TOKEN", TOKEN), ("VAULT_FORMAT", "json"), ("HOME", "/nonexistent")];
        Command::new(&self.program).args(args.split(' ')).env_clear().envs(variables).output().unwrap()
    }

    fn ok(&self, args: &str) -> Json {
        let output = self.run(args);
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }

    /// Each role's id is its name.
    fn logs_in(&self, role: &str, secret: &str) -> bool {
        self.run(&format!("write auth/approle/login role_id={role} secret_id={secret}")).status.success()
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

#[test]
fn a_secret_id_is_an_output_survives_later_applies_and_is_never_shown() {
    let Some(vault) = Vault::start() else { return };
    for role in ["web", "worker"] {
        vault.ok(&format!("write auth/approle/role/{role} role_id={role}"));
    }
    let project =
        Project::copy_of("examples/lexicons/vault/example").env("VAULT_ADDR", &vault.url).env("VAULT_TOKEN", TOKEN);
    project.write("vault.wasm", fs::read(guest("vault")).unwrap()).ok("lexicon install vault.wasm --yes");
    let mut shown = project.ok("apply --yes -v").all();
    let first = project.read("secret-id");
    assert!(vault.logs_in("web", &first));

    project.assert_converged();
    shown += &project.ok("apply --yes -v").says("GET vault /v1/auth/approle/role/web/secret-id/").all();
    fs::remove_file(project.path("secret-id")).unwrap();
    for args in
        ["plan --effects --out ../saved.json", "apply ../saved.json --json", "output", "state export", "history last"]
    {
        shown += &project.ok(args).all();
    }
    assert_eq!(project.read("secret-id"), first);
    assert_eq!(vault.ok("list auth/approle/role/web/secret-id").as_array().unwrap().len(), 1);

    project.edit("lectern.yaml", "role: web", "role: wroker").run("apply --yes").exits(1).says("does not exist");
    assert!(vault.logs_in("web", &first));

    // With a token that may issue but not destroy, the next run must take up both secret IDs.
    let policy = r#"path "auth/approle/role/+/secret-id*" { capabilities = ["list", "update"] }
                    path "auth/approle/role/+/secret-id-accessor/destroy" { capabilities = ["deny"] }"#;
    vault.ok(&format!("policy write issuer {}", project.write("issuer.hcl", policy).path("issuer.hcl").display()));
    vault.ok("token create -policy=issuer -id=issuer-token-71c2");
    let mut limited = project.edit("lectern.yaml", "role: wroker", "role: worker").command("apply --yes -v");
    shown += &Run::from(limited.env("VAULT_TOKEN", "issuer-token-71c2").output().unwrap()).exits(1).says("403").all();
    assert!(vault.logs_in("web", &project.read("secret-id")));
    shown += &project.ok("apply --yes -v").all();
    assert_eq!(vault.ok("list auth/approle/role/worker/secret-id").as_array().unwrap().len(), 1);
    project.assert_converged();
    let second = project.read("secret-id");
    assert!(!vault.logs_in("web", &first) && vault.logs_in("worker", &second));

    vault.ok(&format!("write auth/approle/role/worker/secret-id/destroy secret_id={second}"));
    shown += &project.ok("apply --yes -v").all();
    let third = project.read("secret-id");
    assert!(third != second && vault.logs_in("worker", &third));

    let files = walkdir::WalkDir::new(project.path("..")).into_iter().map(Result::unwrap);
    for file in files.filter(|file| file.file_type().is_file() && file.file_name() != "secret-id") {
        shown += &String::from_utf8_lossy(&fs::read(file.path()).unwrap());
    }
    shown += &project.ok("destroy --yes -v").all();
    assert!(!vault.logs_in("worker", &third));
    assert!([&first, &second, &third, TOKEN].iter().all(|secret| !shown.contains(*secret)));

    project.apply();
    vault.ok("delete auth/approle/role/worker");
    project.ok("destroy --yes");
}
