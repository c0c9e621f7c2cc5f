//! One suite for every SDK's REST helper. A language joins with a `component` and a line in `suite!`.

pub mod api;
mod behaviour;
mod doubts;
mod guide;

use std::fs;
use std::sync::OnceLock;

use serde_json::{Value as Json, json};

use self::api::Api;
use super::tools::{shell, tool, with_compilers};
use crate::support::{Project, guest, program, repository};

/// The kinds of `tests/lexicons/rest`, built once. Where a component is slow to compile, it also holds the guide's.
fn component(language: &str) -> Option<&'static [u8]> {
    static BUILT: [OnceLock<Vec<u8>>; 4] = [const { OnceLock::new() }; 4];
    let interpreted = |extension: &str| {
        let source = |path: String| fs::read(repository().join(path)).unwrap();
        let project = with_compilers(Project::empty());
        project.ok(&format!("lexicon new gitea --lang {language}"));
        let guide = source(format!("examples/lexicons/rest/{language}/lexicon.{extension}"));
        project.write(format!("gitea/guide.{extension}"), guide);
        project.write(format!("gitea/lexicon.{extension}"), source(format!("tests/lexicons/rest/lexicon.{extension}")));
        project.ok("lexicon build gitea");
        fs::read(project.path("gitea/lexicon.wasm")).unwrap()
    };
    Some(match language {
        "rust" => BUILT[0].get_or_init(|| fs::read(guest("rest")).unwrap()),
        "python" => tool("componentize-py").map(|_| BUILT[1].get_or_init(|| interpreted("py")))?,
        "js" => tool("componentize-js").map(|_| BUILT[2].get_or_init(|| interpreted("js")))?,
        "go" => tool("go").map(|_| BUILT[3].get_or_init(in_go))?,
        other => panic!("there is no component in {other}"),
    })
}

fn in_go() -> Vec<u8> {
    let project = with_compilers(Project::copy_of("examples/lexicons/rest/go"));
    project.write("kinds.go", fs::read(repository().join("tests/lexicons/rest/kinds.go")).unwrap()).ok("lexicon build");
    fs::read(project.path("lexicon.wasm")).unwrap()
}

/// One that holds the guide's example.
fn example(language: &str) -> Option<Vec<u8>> {
    if language == "rust" { Some(fs::read(guest("labels")).unwrap()) } else { component(language).map(Vec::from) }
}

/// A project with one language's component installed, and a server of its own.
pub struct Stage {
    pub project: Project,
    pub api: Api,
}

impl Stage {
    fn new(component: &[u8]) -> Self {
        let api = Api::start();
        let project =
            Project::new("stack: rest\n").env("MOCK_URL", api.url()).env("LECTERN_KEY", "one key for every language");
        project.write("rest.wasm", component).ok("lexicon install ./rest.wasm --name rest --yes");
        project.write("token", "first-secret-text");
        Self { project, api }
    }

    /// Each resource is `id: [kind, fields]`, or has further keys third. `secrets.token` is the file `token`.
    fn declare(&self, resources: Json) -> &Project {
        let declaration = |(id, parts): (&String, &Json)| {
            let mut declaration = parts.get(2).cloned().unwrap_or_else(|| json!({}));
            declaration["kind"] = format!("rest.{}", parts[0].as_str().unwrap()).into();
            declaration["with"] = parts[1].clone();
            (id.clone(), declaration)
        };
        let resources: serde_json::Map<_, _> = resources.as_object().unwrap().iter().map(declaration).collect();
        let document = json!({"stack": "rest", "secrets": {"token": {"file": "token"}}, "resources": resources});
        self.project.write("lectern.yaml", format!("{document:#}"))
    }
}

macro_rules! suite {
    ($($language:ident),*) => {$(
        mod $language {
            suite!(@tests $language, behaviour:
                an_object_is_made_changed_renamed_and_deleted,
                only_declared_fields_are_compared,
                a_removed_field_is_unset_or_left,
                a_write_only_secret_is_sent_when_it_changes,
                what_lectern_did_not_make_is_refused_or_adopted_and_never_deleted,
                a_namesake_is_never_taken_for_the_recorded_object,
                a_replacement_needs_consent_and_takes_its_children_along,
                a_lost_reply_is_made_up_for,
                a_killed_run_makes_nothing_twice,
                an_error_is_never_absence,
                every_page_is_searched,
                an_apply_waits_until_the_object_is_ready,
                names_stay_text_in_urls,
                its_record_is_the_same_in_every_language_and_a_newer_one_is_refused,
                it_asks_for_no_more_than_it_uses,
            );
            suite!(@tests $language, doubts:
                a_failed_create_claims_no_later_namesake,
                after_a_killed_create_only_an_equal_object_is_claimed,
                a_404_must_come_from_the_api_and_agree_with_the_list,
                a_list_without_keys_hides_nothing,
                a_whole_update_erases_nothing_in_silence,
                an_update_that_clears_an_undeclared_field_says_so,
                an_equal_id_elsewhere_is_followed_only_after_a_rename,
                a_web_page_confirms_no_write,
            );

            #[test]
            fn the_guides_example_works_against_gitea() {
                let Some(component) = super::example(stringify!($language)) else { return };
                super::guide::works_against_gitea(&component);
            }
        }
    )*};
    (@tests $language:ident, $module:ident: $($test:ident,)*) => {$(
        #[test]
        fn $test() {
            let Some(component) = super::component(stringify!($language)) else { return };
            super::$module::$test(&super::Stage::new(component));
        }
    )*};
}

suite!(rust, python, js, go);

#[test]
fn a_description_that_does_not_fit_its_fields_is_refused_in_python_and_javascript() {
    let Some(_) = program("node") else { return };
    let project = with_compilers(Project::empty());
    let loads = [
        ("python", "py", "PYTHONPATH=sdk python3 -B -c 'import lexicon; lexicon.lexicon.manifest()'"),
        ("js", "js", "node -e 'import(\"./lexicon.js\").then((it) => it.default.manifest())'"),
    ];
    for (language, extension, load) in loads {
        project.ok(&format!("lexicon new {language} --lang {language}"));
        let example = repository().join(format!("examples/lexicons/rest/{language}/lexicon.{extension}"));
        for (from, to, why) in [
            ("{org}", "{owner}", "names `owner`, which is no field"),
            ("/labels", "/labels//", "no empty segment"),
            ("endpoints", "others", "uses the endpoint `api`, which `access` lacks"),
        ] {
            let source = fs::read_to_string(&example).unwrap().replace(from, to);
            shell(project.write(format!("{language}/lexicon.{extension}"), source), language, load).exits(1).says(why);
        }
    }
}
