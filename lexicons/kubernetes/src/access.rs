//! The access that the lexicon asks for. No rule reaches a subresource, such as a pod's `exec` or a node's `proxy`.

use lectern_sdk::{Json, json};

use crate::api::ENDPOINT;

const DISCOVERY: [&str; 4] = ["/api/v1", "/apis", "/apis/*", "/apis/*/*"];
const COLLECTIONS: [&str; 4] = ["/api/v1/*", "/api/v1/namespaces/*/*", "/apis/*/*/*", "/apis/*/*/namespaces/*/*"];
const DELETES_THAT_LOSE_DATA: [&str; 4] = [
    "/api/v1/namespaces/*",
    "/api/v1/namespaces/*/persistentvolumeclaims/*",
    "/api/v1/persistentvolumes/*",
    "/apis/apiextensions.k8s.io/*/customresourcedefinitions/*",
];

pub fn access() -> Json {
    let read = |path: &str| json!({"access": "read", "methods": ["GET"], "path": path});
    let dry_run = |method: &str, path: &str| json!({"access": "read", "methods": [method], "path": path, "when": {"query": {"dryRun": "All"}}});
    let mut rules = Vec::from(DISCOVERY.map(read));
    for collection in COLLECTIONS {
        let object = format!("{collection}/*");
        rules.extend([read(collection), read(&object), dry_run("POST", collection), dry_run("PATCH", &object)]);
        rules.push(json!({"access": "write", "methods": ["PATCH", "DELETE"], "path": object}));
    }
    let loses_data = |path| json!({"access": "write", "methods": ["DELETE"], "path": path, "loses_data": true});
    rules.extend(DELETES_THAT_LOSE_DATA.map(loses_data));
    json!({"endpoints": {ENDPOINT: {
        "url": "",
        "url_variable": "KUBE_HOST",
        "credential": {"variable": "KUBE_TOKEN", "header": "Authorization", "prefix": "Bearer "},
        "rules": rules,
    }}})
}
