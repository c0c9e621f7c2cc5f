//! A template with all the files that it includes.

use std::collections::BTreeMap;

use minijinja::machinery::ast::{Expr, Stmt};
use minijinja::machinery::{Token, parse, tokenize};
use minijinja::syntax::SyntaxConfig;

use crate::project::limits;

pub(super) const HEADER: &str = "#jinja2:";

pub struct JinjaTemplate {
    /// The template itself comes first.
    pub files: Vec<JinjaFile>,
    /// For each name that is included, its place in `files`. None if there is no such file.
    pub included: BTreeMap<String, Option<usize>>,
    syntax: SyntaxConfig,
}

pub struct JinjaFile {
    pub name: String,
    pub text: String,
    /// What is parsed: without the header, and with line feeds for line ends.
    pub(super) source: String,
    first_line: usize,
}

pub struct JinjaFault {
    /// A place in `files`.
    pub file: usize,
    pub line: usize,
    pub reason: String,
}

/// Whether Ansible would render this text, as opposed to copying it.
pub fn has_markers(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|marker| text.contains(marker))
}

/// Parsing and rendering recurse as deeply as the limits allow, which the caller's stack may not.
pub(super) fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work);
        thread.expect("a thread can be started").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl JinjaTemplate {
    pub fn empty() -> Self {
        Self { files: Vec::new(), included: BTreeMap::new(), syntax: SyntaxConfig::default() }
    }

    /// Adds a file, even a faulty one. Gives the names that it includes, each with its line.
    pub fn add(&mut self, name: &str, text: &str) -> Result<Vec<(String, usize)>, JinjaFault> {
        let file = self.files.len();
        let source = text.replace("\r\n", "\n").replace('\r', "\n");
        let header =
            source.strip_prefix(HEADER).filter(|_| file == 0).map(|it| it.split_once('\n').unwrap_or((it, "")));
        let (options, body) = header.unwrap_or(("", &source));
        let first_line = 1 + usize::from(header.is_some());
        self.files.push(JinjaFile { name: name.into(), text: text.into(), source: body.into(), first_line });
        if file == 0 {
            self.syntax = syntax(options).map_err(|reason| JinjaFault { file, line: 1, reason })?;
        }
        self.files[file].source = with_plain_spaces(&self.files[file].source, &self.syntax);
        self.files[file].source = self.with_python_escapes(file)?;
        on_large_stack(|| {
            let mut names = Vec::new();
            walk(std::slice::from_ref(&self.parse(file)?), &mut |statement| match statement {
                Stmt::Include(it) => literal_names(&it.name, &mut names),
                Stmt::Extends(it) => literal_names(&it.name, &mut names),
                Stmt::Import(it) => literal_names(&it.expr, &mut names),
                Stmt::FromImport(it) => literal_names(&it.expr, &mut names),
                _ => {}
            });
            Ok(names.into_iter().map(|(name, line)| (name, line + first_line - 1)).collect())
        })
    }

    /// Also checks the sizes that the parser would recurse over.
    fn with_python_escapes(&self, file: usize) -> Result<String, JinjaFault> {
        let source = &self.files[file].source;
        let (mut rewritten, mut copied, mut in_tag, mut branches) = (String::new(), 0, 0, 0);
        for (token, span) in tokenize(source, false, self.syntax.clone()).map_while(Result::ok) {
            let (start, end) = (span.start_offset as usize, span.end_offset as usize);
            in_tag = if matches!(token, Token::BlockStart | Token::VariableStart) { 0 } else { in_tag + 1 };
            branches += usize::from(matches!(token, Token::Ident("elif")));
            if in_tag.max(branches) > limits::TEMPLATE_TOKENS {
                let reason = format!("it passes the limit of {} tokens in a tag, or `elif`s", limits::TEMPLATE_TOKENS);
                return Err(self.fault(file, start, reason));
            }
            let mut rest = if matches!(token, Token::String(_)) { &source[start..end] } else { "" }.char_indices();
            while rest.any(|(_, c)| c == '\\') {
                match rest.next() {
                    Some((at, '/')) => {
                        rewritten.extend([&source[copied..start + at], "\\"]);
                        copied = start + at;
                    }
                    Some((_, c @ ('a' | 'v' | 'U' | 'N' | '\n' | '\u{80}'..))) => {
                        return Err(self.fault(file, start, format!("a backslash before {c:?} is not supported")));
                    }
                    _ => {}
                }
            }
        }
        Ok(rewritten + &source[copied..])
    }

    pub(super) fn parse(&self, file: usize) -> Result<Stmt<'_>, JinjaFault> {
        let JinjaFile { name, source, first_line, .. } = &self.files[file];
        parse(source, name, self.syntax.clone()).map_err(|error| JinjaFault {
            file,
            line: error.line().unwrap_or(1) + first_line - 1,
            reason: error.detail().map_or_else(|| error.kind().to_string(), str::to_owned),
        })
    }

    pub(super) fn fault(&self, file: usize, offset: usize, reason: String) -> JinjaFault {
        let JinjaFile { source, first_line, .. } = &self.files[file];
        JinjaFault {
            file,
            line: first_line + source.bytes().take(offset).filter(|byte| *byte == b'\n').count(),
            reason,
        }
    }

    /// Moves with the text of every file, and with which file an included name stands for.
    pub fn digest(&self) -> String {
        let texts: Vec<_> = self.files.iter().map(|file| &file.text).collect();
        crate::model::digest_json("lectern jinja 1", &serde_json::json!([texts, self.included]))
    }
}

/// Within a tag Jinja takes any white space, such as a no-break space, and the parser only that of ASCII.
fn with_plain_spaces(source: &str, syntax: &SyntaxConfig) -> String {
    let is_unusual = |c: char| c.is_whitespace() && !c.is_ascii();
    let mut result = source.to_owned();
    if !source.contains(is_unusual) {
        return result;
    }
    let plain: String =
        source.chars().map(|c| if is_unusual(c) { " ".repeat(c.len_utf8()) } else { c.into() }).collect();
    let mut gap_start = None;
    for (token, span) in tokenize(&plain, false, syntax.clone()).map_while(Result::ok) {
        if let Some(gap) = gap_start.map(|start| start..span.start_offset as usize) {
            result.replace_range(gap.clone(), &plain[gap]);
        }
        let is_in_tag = !matches!(token, Token::TemplateData(_) | Token::BlockEnd | Token::VariableEnd);
        gap_start = is_in_tag.then_some(span.end_offset as usize);
    }
    result
}

fn syntax(options: &str) -> Result<SyntaxConfig, String> {
    let mut builder = SyntaxConfig::builder();
    builder.trim_blocks(true).keep_trailing_newline(false);
    for option in options.split(',').filter(|option| !option.trim().is_empty()) {
        match option.split_once(':').map(|(name, value)| (name.trim(), value.trim())) {
            Some(("trim_blocks", value @ ("True" | "False"))) => builder.trim_blocks(value == "True"),
            Some(("lstrip_blocks", value @ ("True" | "False"))) => builder.lstrip_blocks(value == "True"),
            _ => {
                return Err(format!("`{HEADER}` can set only `trim_blocks` and `lstrip_blocks`, to `True` or `False`"));
            }
        };
    }
    builder.build().map_err(|error| error.to_string())
}

pub(super) fn walk<'a>(statements: &'a [Stmt<'a>], visit: &mut impl FnMut(&'a Stmt<'a>)) {
    for statement in statements {
        visit(statement);
        let (first, second): (&[Stmt], &[Stmt]) = match statement {
            Stmt::Template(it) => (&it.children, &[]),
            Stmt::ForLoop(it) => (&it.body, &it.else_body),
            Stmt::IfCond(it) => (&it.true_body, &it.false_body),
            Stmt::WithBlock(it) => (&it.body, &[]),
            Stmt::SetBlock(it) => (&it.body, &[]),
            Stmt::FilterBlock(it) => (&it.body, &[]),
            Stmt::Block(it) => (&it.body, &[]),
            Stmt::Macro(it) => (&it.body, &[]),
            Stmt::CallBlock(it) => (&it.macro_decl.body, &[]),
            _ => continue,
        };
        walk(first, visit);
        walk(second, visit);
    }
}

fn literal_names(expression: &Expr, names: &mut Vec<(String, usize)>) {
    match expression {
        Expr::Const(it) => names.extend(it.value.as_str().map(|name| (name.into(), it.span().start_line.into()))),
        Expr::List(it) => it.items.iter().for_each(|item| literal_names(item, names)),
        Expr::IfExpr(it) => it.false_expr.iter().chain([&it.true_expr]).for_each(|item| literal_names(item, names)),
        _ => {}
    }
}
