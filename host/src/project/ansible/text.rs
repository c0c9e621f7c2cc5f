//! The filters that make text from text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::methods;
use super::substitute::{printf, replace};
use super::value::{Py, PyArguments, PyResult, Shape, fits, flag_or, given, needed, text_or};

pub const FILTERS: &str = "b64decode b64encode basename capitalize center comment dirname e escape format indent \
    lower quote replace split splitext string title trim upper urldecode urlencode";

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~').remove(b'/');

pub const HTML_ENTITIES: [(char, &str); 5] =
    [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&#34;"), ('\'', "&#39;")];

pub fn filter(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    let text = value.string()?;
    match name {
        "capitalize" | "lower" | "upper" => methods::of_text(&text, name, arguments),
        "split" => methods::of_text(value.text()?, name, arguments),
        "trim" => methods::of_text(&text, "strip", arguments),
        "center" => {
            let width = arguments.bind(["width"])?[0].cloned().unwrap_or(Py::Int(80));
            methods::of_text(&text, name, &PyArguments { positional: vec![width], named: Vec::new() })
        }
        "replace" => {
            let [old, new, count] = arguments.bind(["old", "new", "count"])?;
            replace(&text, &needed(old)?.string()?, &needed(new)?.string()?, given(count))
        }
        "format" if arguments.named.is_empty() => printf(&text, &arguments.positional),
        "format" => printf(&text, &[Py::dict(arguments.named.iter().map(|(k, v)| (k.as_str().into(), v.clone())))?]),
        "indent" => indent(value.text()?, arguments),
        "comment" => comment(value.text()?, arguments),
        _ => {
            arguments.bind([])?;
            without_arguments(name, value, text)
        }
    }
}

fn without_arguments(name: &str, value: &Py, text: String) -> PyResult {
    let (dir, file) = text.split_at(text.rfind('/').map_or(0, |at| at + 1));
    Ok(match name {
        "string" => text.into(),
        "e" | "escape" => HTML_ENTITIES.iter().fold(text, |text, (c, entity)| text.replace(*c, entity)).into(),
        "urldecode" => percent_decode_str(&value.text()?.replace('+', " ")).decode_utf8_lossy().into_owned().into(),
        "b64encode" => STANDARD.encode(text).into(),
        "b64decode" => {
            let bytes = STANDARD.decode(text.replace(['\n', '\r'], "")).map_err(|_| "the text is not base64")?;
            String::from_utf8(bytes).map_err(|_| "the decoded bytes are not UTF-8 text")?.into()
        }
        "quote" if matches!(value, Py::None) || text.is_empty() => "''".into(),
        "quote" if text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c)) => text.into(),
        "quote" => format!("'{}'", text.replace('\'', "'\"'\"'")).into(),
        "title" => {
            let words = text.split_inclusive(|c| methods::is_space(c) || "-({[<".contains(c));
            words.map(methods::capitalized).collect::<PyResult<String>>()?.into()
        }
        "urlencode" if value.shape().is_none() => utf8_percent_encode(&text, ESCAPED_IN_PATHS).to_string().into(),
        "urlencode" => {
            let encode = |part: &Py| {
                let encoded = utf8_percent_encode(&part.string()?, ESCAPED_IN_PATHS).to_string();
                Ok::<_, String>(encoded.replace('/', "%2F").replace("%20", "+"))
            };
            let pair = |(key, part): &(Py, Py)| Ok(format!("{}={}", encode(key)?, encode(part)?));
            value.pairs()?.iter().map(pair).collect::<PyResult<Vec<_>>>()?.join("&").into()
        }
        _ if value.text().is_err() => return value.not("text"),
        "basename" => file.into(),
        "dirname" => Some(dir.trim_end_matches('/')).filter(|dir| !dir.is_empty()).unwrap_or(dir).into(),
        _ => {
            let stem = file.trim_start_matches('.');
            let (root, extension) = text.split_at(text.len() - stem.rfind('.').map_or(0, |at| stem.len() - at));
            Py::sequence(Shape::Tuple, [root.into(), extension.into()])?
        }
    })
}

fn indent(text: &str, arguments: &PyArguments) -> PyResult {
    let [width, first, blank] = arguments.bind(["width", "first", "blank"])?;
    let padding = match width {
        Some(Py::Text(padding)) => padding.to_string(),
        _ => {
            let width = width.map_or(Ok(4), Py::count)?;
            fits(width).map(|()| " ".repeat(width))?
        }
    };
    let (first, blank, whole) = (flag_or(first, false)?, flag_or(blank, false)?, format!("{text}\n"));
    let lines = methods::lines(&whole);
    fits(lines.len().saturating_mul(padding.len()))?;
    let padded = lines.iter().enumerate().map(|(position, line)| {
        let is_padded = if position == 0 { first } else { blank || !line.is_empty() };
        format!("{}{line}", if is_padded { padding.as_str() } else { "" })
    });
    Ok(padded.collect::<Vec<_>>().join("\n").into())
}

fn comment(text: &str, arguments: &PyArguments) -> PyResult {
    let [style, decoration, beginning, end, prefix, postfix, prefix_count, postfix_count] = arguments.bind([
        "style",
        "decoration",
        "beginning",
        "end",
        "prefix",
        "postfix",
        "prefix_count",
        "postfix_count",
    ])?;
    let (opening, mark, closing) = match text_or(style, "plain")? {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        _ => return Err("the styles are plain, erlang, c, cblock and xml".into()),
    };
    let mark = text_or(decoration, mark)?;
    let (prefix, postfix) = (text_or(prefix, mark.trim_end())?, text_or(postfix, mark.trim_end())?);
    let (before, after) = (prefix_count.map_or(Ok(1), Py::count)?, postfix_count.map_or(Ok(1), Py::count)?);
    fits((before + after + text.lines().count()).saturating_mul(32 + mark.len() + prefix.len() + postfix.len()))?;
    let marked = format!("{mark}{}", text.replace('\n', &format!("\n{mark}")));
    let body = marked.replace(&format!("{mark}\n"), &format!("{}\n", mark.trim_end()));
    let mut lines = Vec::from_iter(Some(text_or(beginning, opening)?).filter(|line| !line.is_empty()));
    if !prefix.is_empty() {
        lines.extend(std::iter::repeat_n(if prefix == "\n" { "" } else { prefix }, before));
    }
    lines.push(&body);
    lines.extend(std::iter::repeat_n(postfix, after));
    lines.extend(Some(text_or(end, closing)?).filter(|line| !line.is_empty()));
    Ok(lines.join("\n").into())
}
