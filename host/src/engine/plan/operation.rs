//! Turns `lectern run`'s arguments into a request for a lexicon's one-off operation.

use std::path::Path;

use crate::engine::select::selector::names;
use crate::engine::workspace::Workspace;
use crate::model::{Json, OperationCall, OrFailed, PlanRequest, Problem, Problems, Result, Selection, did_you_mean};

pub(crate) fn operation_request(
    workspace: &Workspace,
    address: &str,
    name: Option<&str>,
    args: &[(String, String)],
    dir: &Path,
) -> Result<PlanRequest, Problems> {
    let declarations = &workspace.project.declarations;
    let Some(declaration) = declarations.iter().filter(|d| names(&d.id, address)).max_by_key(|d| d.id.len()) else {
        let hint = did_you_mean(address, declarations.iter().map(|d| d.id.as_str()));
        let hint = hint.unwrap_or_else(|| "`lectern graph` lists the resources".into());
        return Err(Problem::invalid(format!("there is no resource `{address}`")).hint(hint).into());
    };
    let lexicon = workspace.bound(&declaration.lexicon).expect("a valid project's lexicons are bound");
    let operations = &lexicon.kind(&declaration.kind)?.operations;
    let found = match name {
        Some(name) => operations.get_key_value(name),
        None => operations.first_key_value().filter(|_| operations.len() == 1),
    };
    let Some((name, operation)) = found else {
        let known: Vec<_> = operations.keys().map(String::as_str).collect();
        let message = name.map_or_else(|| "name an operation".into(), |name| format!("there is no operation `{name}`"));
        let offered = if known.is_empty() { "none".into() } else { known.join(", ") };
        let hint = format!("{}.{} has: {offered}", declaration.lexicon, declaration.kind);
        return Err(Problem::invalid(message).about(address).hint(hint).into());
    };
    let no_arguments = serde_json::json!({"additionalProperties": false, "properties": {}});
    let schema = operation.schema.as_ref().unwrap_or(&no_arguments);
    let mut object = serde_json::Map::new();
    for (key, text) in args {
        let value = if operation.files.contains(key) {
            project_path(workspace, &dir.join(text))?.into()
        } else {
            typed(text, &schema["properties"][key])
        };
        object.insert(key.clone(), value);
    }
    let args = Json::Object(object);
    let validator =
        jsonschema::validator_for(schema).or_failed(|| format!("the schema of operation `{name}` is not valid"))?;
    let refuse = |error| {
        Problem::invalid(format!("operation `{name}`: {error}"))
            .about(address)
            .hint("give arguments as `--arg NAME=VALUE`")
    };
    Problems(validator.iter_errors(&args).map(refuse).collect()).into_result()?;
    let selection = Selection { resources: vec![address.into()], ..Selection::default() };
    Ok(PlanRequest { selection, operation: Some(OperationCall { name: name.clone(), args }), ..PlanRequest::default() })
}

impl Workspace {
    /// Whether `address` leaves it open on which of several machines an operation runs.
    pub(crate) fn spans_machines(&self, address: &str) -> bool {
        let named = self.project.declarations.iter().enumerate().filter(|(_, it)| names(&it.id, address));
        let declaration = named.max_by_key(|(_, it)| it.id.len());
        !address.contains('@') && declaration.is_some_and(|(index, _)| self.project.may_be_on_several(index))
    }

    /// Whether the manifest says that the requested operation is done once it is planned.
    pub(crate) fn only_reads(&self, request: &PlanRequest) -> bool {
        let is_named = |id: &str| request.selection.resources.iter().any(|address| names(id, address));
        let reads = || {
            let declaration =
                self.project.declarations.iter().filter(|d| is_named(&d.id)).max_by_key(|d| d.id.len())?;
            let lexicon = self.bound(&declaration.lexicon)?;
            let operation = lexicon.kind(&declaration.kind).ok()?.operations.get(&request.operation.as_ref()?.name)?;
            Some(operation.schema.as_ref()?["x-only-reads"] == true)
        };
        reads() == Some(true)
    }
}

/// A file's path from the project's root, or its absolute one if it lies outside.
fn project_path(workspace: &Workspace, path: &Path) -> Result<String> {
    let real = path.canonicalize().or_failed(|| format!("cannot find {}", path.display()))?;
    Ok(real.strip_prefix(&workspace.project.root).unwrap_or(&real).to_string_lossy().into_owned())
}

/// The text as the type that its schema asks for.
fn typed(text: &str, schema: &Json) -> Json {
    let takes_text = match &schema["type"] {
        Json::Array(types) => types.contains(&"string".into()),
        other => other.is_null() || other == "string",
    };
    if takes_text { text.into() } else { serde_json::from_str(text).unwrap_or_else(|_| text.into()) }
}
