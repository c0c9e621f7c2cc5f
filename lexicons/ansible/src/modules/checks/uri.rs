//! `uri`: a probe for a plain GET, and curl for any other request.

use lectern_sdk::Json;

use super::fields;
use crate::modules::commands::{with_failure, with_outcome};
use crate::modules::files::with_home;
use crate::modules::retries::{own_until, repeated};
use crate::modules::{Call, Step};
use crate::values::expr::Expr;
use crate::values::possible::{as_text, is_text};
use crate::{Carried, is_among};

/// Prints the answer, and its status as the first line of standard error. Nothing is in curl's arguments.
const REQUEST: &str = r#"command -v curl >/dev/null || { echo 'the machine has no curl' >&2; exit 127; }
option() {
  printf '%s\n' "$2" | sed 's/[\\"]/\\&/g' | awk -v name="$1" '{ printf "%s%s", (NR > 1 ? "\\n" : name " = \""), $0 } END { print "\"" }'
}
answer=$({
  option url "$URL"
  test "$METHOD" = HEAD || option request "$METHOD"
  test -z "$LOGIN" || option user "$LOGIN"
  test -z "$BODY" || option data-raw "$BODY"
  case $METHOD$BODY in POST | PUT | PATCH) option header 'Content-Length: 0' ;; esac
  printf '%s\n' "$HEADERS" | while IFS= read -r header; do test -z "$header" || option header "$header"; done
} | curl -q -sS $OPTIONS --proto =http,https --globoff --max-time "$TIMEOUT" -w '\n%{http_code}' -K - 2>&1) ||
  { printf -- '-1\n%s\n' "$answer" >&2; exit 1; }
status=${answer##*[!0-9]}
printf %s "${answer%?"$status"}"
echo "$status" >&2
case " $GOOD " in *" $status "*) ;; *) exit 1 ;; esac"#;

fn good_codes(call: &mut Call) -> Carried<Vec<u16>> {
    let Some(codes) = call.take("status_code") else { return Ok(vec![200]) };
    let codes = call.converter.constant(call.cx, &codes).ok_or("`status_code` must be known before the run")?;
    let texts =
        codes.as_array().map_or_else(|| as_text(&codes), |all| Vec::from_iter(all.iter().map(as_text)).join(","));
    texts.split(',').map(|code| code.trim().parse().map_err(|_| "`status_code` must hold numbers".into())).collect()
}

fn headers(call: &mut Call) -> Carried<Vec<(String, Expr)>> {
    let Some(all) = call.take("headers") else { return Ok(Vec::new()) };
    let Expr::Map(entries) = call.converter.bindings.behind(&all) else {
        return Err("the names of `headers` must be written out".into());
    };
    Ok(entries.iter().map(|(name, _)| (name.clone(), all.clone().part(name.as_str()))).collect())
}

/// The body as text, and its type.
fn body(call: &mut Call) -> Carried<(Option<Expr>, Option<&'static str>)> {
    let format =
        call.take("body_format").map_or(Ok("raw".into()), |it| call.constant(&it, "body_format"))?.to_lowercase();
    let body = call.take("body");
    let possible = body.iter().flat_map(|it| call.possible(it)).collect::<Vec<_>>();
    let encoded = |filter| match body.clone()? {
        body if possible.iter().all(is_text) => Some(body),
        body if possible.iter().all(|it| it.is_object() || it.is_array()) => Some(body.filter(filter, [])),
        body => Some(Expr::choose(body.clone().test("string"), body.clone(), body.filter(filter, []))),
    };
    let is_flat = |it: &Json| {
        is_text(it) || it.as_object().is_some_and(|map| map.values().all(|it| it.is_string() || it.is_number()))
    };
    match format.as_str() {
        "raw" if possible.iter().all(is_text) => Ok((body, None)),
        "json" => Ok((encoded("to_json"), Some("application/json"))),
        "form-urlencoded" if possible.iter().all(is_flat) => {
            Ok((encoded("urlencode"), Some("application/x-www-form-urlencoded")))
        }
        _ => Err(format!("this `body` has no counterpart with `body_format: {format}`")),
    }
}

fn guard(call: &mut Call) -> Carried<Expr> {
    let mut all = Expr::from("true");
    for (name, test) in [("creates", "! test -e"), ("removes", "test -e")] {
        if let Some(path) = call.take(name) {
            all = Expr::fill("@ && @ @", [all, test.into(), with_home(call, path)?.quoted()]);
        }
    }
    Ok(all)
}

pub fn uri(call: &mut Call) -> Carried<()> {
    let method = call.take("method").map_or(Ok("GET".into()), |it| call.constant(&it, "method"))?.to_uppercase();
    let (url, good, mut headers, (body, sort)) = (call.needed("url")?, good_codes(call)?, headers(call)?, body(call)?);
    if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
        headers.extend(sort.map(|sort| ("Content-Type".into(), sort.into())));
    }
    let is_look = is_among(&method, "GET HEAD");
    let redirects = call.take("follow_redirects").map_or(Ok("safe".into()), |it| match it {
        Expr::Const(Json::Bool(follows)) => Ok(if follows { "all" } else { "none" }.into()),
        word => call.constant(&word, "follow_redirects"),
    })?;
    let follows = match redirects.as_str() {
        "none" | "no" => false,
        _ if is_look || redirects == "safe" => is_look,
        _ => return Err("only a GET or a HEAD can follow redirects".into()),
    };
    let mut text = |names| call.take(names).map(|it| call.or_else(it, "".into()));
    let (user, password) = (text("url_username user"), text("url_password password"));
    let (is_insecure, is_basic) = (!call.switch("validate_certs", true)?, call.switch("force_basic_auth", false)?);
    let login = user.clone().map(|user| Expr::fill("@:@", [user, password.unwrap_or("".into())]));
    let has_login = user.map_or(false.into(), |user| user.binary("==", "").negated());
    let if_login = |value: Option<Expr>| Expr::choose(has_login.clone(), value.unwrap_or("".into()), "".into());
    let basic = login
        .clone()
        .filter(|_| is_basic)
        .map(|it| Expr::fill("Authorization: Basic @\n", [it.filter("b64encode", [])]));
    let headers = headers.into_iter().map(|(name, value)| Expr::fill("@: @\n", [name.into(), value]));
    let (headers, guard) = (Expr::text(headers.chain([if_login(basic)])), guard(call)?);
    call.ignore("return_content");
    call.user = None;
    // A `machine.wait` fails once it gives up, so these attempts need a loop of their own, which a plan does not run.
    let is_lenient = call.task.get("failed_when").is_some() || call.ignores_errors()?;
    let has_loop = is_lenient && call.task.get("until").or(call.task.get("retries")).is_some();
    let is_look = is_look && guard == "true".into() && !has_loop;
    call.note(match is_look {
        true => "this request is also made while planning",
        false => "this request is made on every apply that its conditions allow, as under Ansible",
    });
    call.result = fields([("content", call.output("stdout")), ("json", call.output("json")), ("url", url.clone())]);
    if is_look && method == "GET" && follows && body.is_none() && (is_basic || login.is_none()) {
        call.leave("timeout");
        call.result.push(("status".into(), call.output("status")));
        let options =
            [("insecure", is_insecure.then(|| true.into())), ("headers", Some(headers).filter(|it| *it != "".into()))];
        return with_outcome(call, Step::about("probe", "url", url).fields(options), good.into());
    }
    let options = [
        (is_insecure, "-k"),
        (follows, "-L"),
        (method == "HEAD", "-I -o /dev/null"),
        (!is_basic && login.is_some(), "--anyauth"),
    ];
    let variables = Expr::map([
        ("URL", url),
        ("METHOD", method.as_str().into()),
        ("HEADERS", headers),
        ("BODY", body.map_or("".into(), |it| call.or_else(it, "".into()))),
        ("LOGIN", if_login(login.filter(|_| !is_basic))),
        (
            "OPTIONS",
            Vec::from_iter(options.into_iter().filter_map(|(is_on, option)| is_on.then_some(option))).join(" ").into(),
        ),
        ("TIMEOUT", Expr::text([call.number("timeout").unwrap_or(30.into())])),
        ("GOOD", Vec::from_iter(good.iter().map(u16::to_string)).join(" ").into()),
    ]);
    let status = call.output("stderr").filter("split", ["\n".into()]).part(0).filter("int", []);
    call.result.push(("status".into(), Expr::choose(call.output("stderr").test("none"), Expr::Missing, status)));
    let until = if has_loop { own_until(call, false)? } else { None };
    let command = until.as_ref().map_or(Ok(REQUEST.into()), |until| repeated(call, REQUEST.into(), until))?;
    let step = match is_look {
        true => Step::new("probe").field("command", Some(command)),
        false => Step::command(command).fields([("onlyif", Some(guard)), ("capture", Some(true.into()))]),
    };
    let step = Step { is_repeated: true, ..step.field("env", Some(variables)) };
    match until {
        Some(until) => with_failure(call, step, 0.into(), until.negated()),
        None => with_outcome(call, step, 0.into()),
    }
}
