//! pip and npm, with packages that the tests make and a server on the machine's loopback that notes each request.

use std::process::Command;

use super::converge;
use super::debian::{Debian, output, own_debian};
use crate::support::program;

fn serve(debian: &Debian) {
    debian.sh("mkdir -p /srv/www; busybox httpd -vv -f -p 127.0.0.1:8000 -h /srv/www >/run/requests 2>&1 &
        until curl -so /dev/null http://127.0.0.1:8000; do kill -0 $!; done");
}

fn requests(debian: &Debian) -> String {
    debian.sh("wc -l </run/requests")
}

/// Expects a refusal of two resources that are alike but for their `name`.
fn refuses_both(debian: &Debian, kind: &str, place: &str, names: [&str; 2]) {
    let declare =
        |(id, name)| format!("  {id}: {{ kind: machine.{kind}, machine: box, with: {{ name: '{name}', {place} }} }}\n");
    let resources: String = ["a", "b"].into_iter().zip(names).map(declare).collect();
    debian.project(&resources).run("plan").exits(1).says("both set the version");
}

/// Stands for `python3 -m venv`, which takes seconds, by copying what that made for `guest`.
const COPY_ENVIRONMENT: &str = r#"cat >/usr/local/bin/copy-env <<'END'
cp -r /home/guest/env "$3" && cd "$3" && sed -i "s,/home/guest/env,$3," bin/pip
cd lib/python3*/site-packages && rm -rf extra* other* helper*
END
sed -i '1i #!/bin/sh' /usr/local/bin/copy-env; chmod +x /usr/local/bin/copy-env"#;

const WHEELS: &str = r#"
    wheel() {
        mkdir -p /srv/www /tmp/$1-$2/$1-$2.dist-info; cd /tmp/$1-$2; echo "version = '$2'" >$1.py
        printf "Metadata-Version: 2.1\nName: $1\nVersion: $2\n$3" >$1-$2.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$1-$2.dist-info/WHEEL; : >$1-$2.dist-info/RECORD
        python3 -m zipfile -c /srv/www/$1-$2-py3-none-any.whl *; echo "<a href=$1-$2-py3-none-any.whl></a>" >>/srv/www/index.html
    }
    wheel my_tool 1.0; wheel my_tool 2.0 'Requires-Dist: helper\n'; wheel helper 1.0; wheel extra 1.0; wheel other 1.0
    printf '[global]\nno-index = true\nfind-links = http://127.0.0.1:8000/\n' >/etc/pip.conf
"#;

#[test]
fn pip_packages_live_on_debian() {
    let Some(debian) = own_debian() else { return };
    debian.sh(WHEELS);
    serve(&debian);
    let installed = |site: &str| {
        debian.sh(&format!("cd {site}/lib/python3*/*-packages; ls | grep dist-info | grep -v '^pip\\|^setuptools' | sed s/.dist-info// | xargs"))
    };
    let project = debian.declare("pip", "name: My.Tool, version: '1.0', break_system_packages: true");
    let is_there = "python3 -Bc 'import my_tool; assert my_tool.version == \"1.0\"'";
    debian.life_of(
        &project,
        is_there,
        "rm -r /usr/local/lib/python3*/dist-packages/my_tool*",
        "! python3 -Bc 'import my_tool'",
    );

    // The same Python under another spelling, and then another place.
    project.apply();
    project.edit("lectern.yaml", "name:", "executable: pip3, user: root, name:").assert_converged();
    let system = "executable: pip3, user: root, name: My.Tool, version: '1.0', break_system_packages: true";
    project
        .edit("lectern.yaml", system, "name: ['my-tool<2', extra], virtualenv: /home/guest/env, user: guest")
        .apply();
    assert!(!debian.holds(is_there));
    refuses_both(&debian, "pip", "virtualenv: /home/guest/env, user: guest", ["my-tool==1.0", "My_Tool>=2"]);
    assert_eq!(
        (installed("/home/guest/env"), debian.sh("stat -c %U /home/guest/env/bin/pip")),
        ("extra-1.0 my_tool-1.0".into(), "guest".into())
    );
    debian.sh(r"printf '\357\273\277# all\r\n-r more.txt\r\nabsent; python_version < \0423\042\r\n' >/srv/all.txt; echo 'other==1.0 # why' >/srv/more.txt");
    project.edit("lectern.yaml", "['my-tool<2', extra]", "'my-tool>=2', requirements: /srv/all.txt");
    let before = (requests(&debian), debian.snapshot());
    assert_eq!(project.actions(), ["update it@box"]);
    assert!((requests(&debian), debian.snapshot()) == before, "planning fetched or wrote something");
    converge(&project);
    assert_eq!(installed("/home/guest/env"), "helper-1.0 my_tool-2.0 other-1.0");
    debian.sh("rm -r /home/guest/env/lib/python3*/site-packages/helper*");
    project.run("drift").exits(2);
    debian.declare("pip", "name: my-tool, extra_args: --no-deps, virtualenv: /home/guest/env").assert_converged();
    project.apply();
    assert_eq!(installed("/home/guest/env"), "helper-1.0 my_tool-2.0 other-1.0");

    // A mistake in the file is not passed over, nor is an environment without pip taken for an empty one.
    debian.sh("echo extra=1.0 >>/srv/all.txt");
    assert_eq!(project.actions(), ["run it@box"]);
    debian.sh("mv /home/guest/env/bin/pip /srv");
    let absent = debian.declare("pip", "name: other, virtualenv: /home/guest/env, state: absent");
    absent.run("plan").exits(1).says("has packages but no pip");
    debian.sh("mv /srv/pip /home/guest/env/bin");

    // Somebody else's package keeps the environment, and one that was there first is not Lectern's.
    debian.sh("/home/guest/env/bin/pip -q install extra");
    project.ok("destroy --yes");
    assert!(installed("/home/guest/env").starts_with("extra-1.0") && !installed("/home/guest/env").contains("my_tool"));
    let project = debian.declare("pip", "name: [extra, other], state: latest, virtualenv: /home/guest/env");
    project.apply();
    assert_eq!(project.actions(), ["run it@box"]);
    debian.sh(COPY_ENVIRONMENT);
    let moved = "extra, requirements: /srv/more.txt, virtualenv: /opt/env, virtualenv_python: copy-env } }
  kept: { kind: machine.pip, machine: box, with: { virtualenv: /opt/kept, virtualenv_python: copy-env";
    project.edit("lectern.yaml", "[extra, other], state: latest, virtualenv: /home/guest/env", moved).apply();
    assert!(installed("/home/guest/env").starts_with("extra-1.0") && !installed("/home/guest/env").contains("other"));
    assert_eq!(installed("/opt/env"), "extra-1.0 other-1.0");
    project.edit("lectern.yaml", "virtualenv: /opt/env,", "executable: /opt/env/bin/pip,").assert_converged();
    debian.sh("echo mine >/opt/kept/bin/start");
    project.ok("destroy --yes");
    assert!(!debian.holds("test -e /opt/env") && debian.holds("test -e /opt/kept/bin/start"));
}

const TARBALLS: &str = r#"
    publish() {
        name=$1 versions=; shift; mkdir -p /srv/www /tmp/package; cd /tmp
        for version do
            fields="\"name\": \"$name\", \"version\": \"$version\""
            echo "{$fields}" >package/package.json; tar czf /srv/www/$name-$version.tgz package
            versions="$versions, \"$version\": {$fields, \"dist\": {\"tarball\": \"http://127.0.0.1:8000/$name-$version.tgz\"}}"
        done
        echo "{\"name\": \"$name\", \"dist-tags\": {\"latest\": \"$version\"}, \"versions\": {${versions#,}}}" >/srv/www/$name
    }
    publish tool 1.0.0 1.1.0 2.0.0; publish other 1.0.0
    mkdir -p /usr/local/etc; echo registry=http://127.0.0.1:8000/ >/usr/local/etc/npmrc
    echo registry=http://127.0.0.1:8000/wrong/ >/usr/local/lib/node_modules/npm/npmrc
    ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
"#;

/// Copies this machine's Node.js and npm, since Debian's npm is some hundreds of packages.
fn install_node(debian: &Debian) -> Option<()> {
    let (node, npm) = (program("node")?, program("npm")?.canonicalize().unwrap());
    let copy =
        r#"from=$1 to=$2; shift 2; tar -C "${from%/*}" -ch "${from##*/}" | "$@" sh -c "mkdir -p $to && tar -C $to -x""#;
    for (from, to) in [(&*node, "/usr/local/bin"), (npm.parent()?.parent()?, "/usr/local/lib/node_modules")] {
        output(Command::new("sh").args(["-c", copy, "sh"]).arg(from).arg(to).args(debian.prefix()));
    }
    Some(())
}

#[test]
fn npm_packages_live_on_debian() {
    let Some(debian) = own_debian() else { return };
    let Some(()) = install_node(&debian) else { return };
    debian.sh(TARBALLS);
    serve(&debian);
    let has = |folder: &str, name: &str, version: &str| {
        debian.holds(&format!("grep -F {version} {folder}/node_modules/{name}/package.json"))
    };
    let project = debian.declare("npm", "name: tool, version: 1.0.0, global: true");
    let folder = "/usr/local/lib/node_modules/tool";
    debian.life_of(
        &project,
        &format!("grep 1.0.0 {folder}/package.json"),
        &format!("sed -i s/1.0.0/0.1.0/ {folder}/package.json"),
        &format!("! test -e {folder}"),
    );

    // Another spelling of the same place.
    project.apply();
    project.edit("lectern.yaml", "global: true", "global: true, user: root").assert_converged();
    refuses_both(&debian, "npm", "path: /srv/both", ["tool@1.0.0", "tool@2.0.0"]);

    // What the folder's own package.json asks for, and then more by name.
    debian.sh(r#"install -d -o guest /srv/app; echo '{"dependencies": {"other": "1"}}' | runuser -u guest tee /srv/app/package.json"#);
    converge(project.edit(
        "lectern.yaml",
        "name: tool, version: 1.0.0, global: true, user: root",
        "path: /srv/app, user: guest",
    ));
    assert!(!debian.holds(&format!("test -e {folder}")));
    assert_eq!(debian.declare("npm", "path: /srv/app, ci: true").actions(), ["run it@box"]);
    assert!(has("/srv/app", "other", "1.0.0") && debian.sh("stat -c %U /srv/app/node_modules") == "guest");
    project.edit("lectern.yaml", "path:", "name: [other, 'tool@^1'], path:");
    let before = (requests(&debian), debian.snapshot());
    assert_eq!(project.actions(), ["create it@box"]);
    assert!((requests(&debian), debian.snapshot()) == before, "planning fetched or wrote something");
    converge(&project);
    assert!(has("/srv/app", "tool", "1.1.0"));
    project.edit("lectern.yaml", "'tool@^1'], path:", "tool], state: latest, path:").apply();
    assert!(has("/srv/app", "tool", "2.0.0"));
    project.ok("destroy --yes");
    assert!(
        has("/srv/app", "other", "1.0.0")
            && !debian.holds("grep tool /srv/app/package.json || test -e /srv/app/node_modules/tool")
    );
}
