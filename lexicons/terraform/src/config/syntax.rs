//! Reads both of Terraform's syntaxes into one form.

use hcl_edit::structure::{self, Structure};
use lectern_sdk::Json;

use super::expr::{Body, Expr};

/// A top-level block.
pub struct Item {
    pub kind: String,
    pub labels: Vec<String>,
    pub body: Body,
}

/// None when the file is not understood.
pub fn parse(name: &str, text: &str) -> Option<Vec<Item>> {
    let text = text.trim_start_matches('\u{feff}');
    let mut items = Vec::new();
    if name.ends_with(".json") {
        for (kind, content) in serde_json::from_str::<Json>(text).ok()?.as_object()? {
            json_items(kind, Vec::new(), content, &mut items);
        }
    } else {
        let body = hcl_edit::parser::parse_body(text).ok()?;
        items.extend(body.blocks().map(hcl_item));
    }
    Some(items)
}

/// What a variable file sets. None when it is not understood.
pub fn variables(name: &str, text: &str) -> Option<Body> {
    let text = text.trim_start_matches('\u{feff}');
    if name.ends_with(".json") {
        let values = serde_json::from_str::<serde_json::Map<_, _>>(text).ok()?;
        return Some(values.iter().map(|(name, value)| (name.clone(), json_expr(value))).collect());
    }
    Some(hcl_body(&hcl_edit::parser::parse_body(text).ok()?))
}

/// None when it is not understood.
pub fn template(text: &str) -> Option<Expr> {
    Some(Expr::template(hcl_edit::parser::parse_template(text).ok()?.iter()))
}

fn hcl_item(block: &structure::Block) -> Item {
    let mut body = hcl_body(&block.body);
    // A type is kept as its source, which is how JSON syntax writes it.
    if let Some(constraint) = block.body.get_attribute("type").filter(|_| block.has_ident("variable")) {
        body.insert("type".into(), Expr::Literal(constraint.value.to_string().trim().into()));
    }
    let labels = block.labels.iter().map(|label| label.as_str().to_owned()).collect();
    Item { kind: block.ident.as_str().into(), labels, body }
}

/// A nested block's labels become the keys of objects around it, as in JSON syntax.
fn hcl_body(source: &structure::Body) -> Body {
    let mut body = Body::new();
    for structure in source {
        match structure {
            Structure::Attribute(attribute) => {
                body.insert(attribute.key.as_str().into(), Expr::from_hcl(&attribute.value));
            }
            Structure::Block(block) => {
                let nested = block.labels.iter().rev().fold(Expr::Object(hcl_body(&block.body)), |inner, label| {
                    Expr::Object([(label.as_str().to_owned(), inner)].into())
                });
                if let Expr::List(blocks) = body.entry(block.ident.as_str().into()).or_insert(Expr::List(Vec::new())) {
                    blocks.push(nested);
                }
            }
        }
    }
    body
}

fn json_items(kind: &str, labels: Vec<String>, content: &Json, items: &mut Vec<Item>) {
    let wanted = match kind {
        "resource" | "data" | "ephemeral" | "action" => 2,
        "variable" | "output" | "module" | "provider" | "check" => 1,
        _ => 0,
    };
    match content {
        Json::Array(parts) => parts.iter().for_each(|part| json_items(kind, labels.clone(), part, items)),
        Json::Object(parts) if labels.len() < wanted => {
            for (label, part) in parts {
                json_items(kind, labels.iter().chain([label]).cloned().collect(), part, items);
            }
        }
        _ => {
            if let Expr::Object(body) = json_expr(content) {
                items.push(Item { kind: kind.into(), labels, body });
            }
        }
    }
}

fn json_expr(json: &Json) -> Expr {
    match json {
        Json::Array(items) => Expr::List(items.iter().map(json_expr).collect()),
        Json::Object(fields) => {
            let fields = fields.iter().filter(|(key, _)| *key != "//");
            Expr::object(fields.map(|(key, value)| (json_expr(&key.as_str().into()), json_expr(value))).collect())
        }
        Json::String(text) if text.contains("${") || text.contains("%{") => {
            match hcl_edit::parser::parse_template(text) {
                Ok(template) => Expr::template(template.iter()),
                Err(_) => Expr::Literal(json.clone()),
            }
        }
        literal => Expr::Literal(literal.clone()),
    }
}
