//! The JSON Schemas beside the WIT are those of the host's own types.

use std::fs;

use lectern_host::model::{Conversion, Manifest, SubjectOptions};
use schemars::generate::SchemaSettings;
use schemars::schema_for;
use serde_json::Value as Json;

use crate::support::{Project, repository};

#[test]
fn the_published_schemas_are_current() {
    let options = SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<SubjectOptions>();
    for (name, schema) in
        [("manifest", schema_for!(Manifest)), ("options", options), ("conversion", schema_for!(Conversion))]
    {
        let file = repository().join(format!("wit/{name}.schema.json"));
        let text = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&file, &text).unwrap();
        }
        assert!(fs::read_to_string(&file).unwrap() == text, "{} is stale; UPDATE_DOCS=1 rewrites it", file.display());
    }
}

#[test]
fn the_built_in_manifests_follow_the_published_schema() {
    let schema: Json =
        serde_json::from_slice(&fs::read(repository().join("wit/manifest.schema.json")).unwrap()).unwrap();
    for name in ["ansible", "machine", "render", "terraform"] {
        let mut manifest = Project::empty().ok(&format!("lexicon show {name} --json")).json()["manifest"].take();
        jsonschema::validate(&schema, &manifest).unwrap();
        manifest["access"]["everything"] = true.into();
        assert!(!jsonschema::is_valid(&schema, &manifest));
    }
}
