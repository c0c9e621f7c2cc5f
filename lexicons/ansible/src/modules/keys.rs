//! Keys, certificate requests and self-signed certificates, made on the machine by `openssl` and `ssh-keygen`.

use super::Call;
use super::files::{Attributes, path};
use super::shell::{KEYS, Shell, publish};
use crate::values::expr::Expr;
use crate::values::possible::as_text;
use crate::{Carried, is_among};

fn take_path(call: &mut Call, shell: &mut Shell, name: &str) -> Carried<()> {
    let path = path(call, name)?;
    shell.set_text(call, name, path);
    Ok(())
}

fn take_key(call: &mut Call, shell: &mut Shell, is_forced: bool) -> Carried<bool> {
    shell.texts(call, "type size");
    if shell.get("type").is_some_and(|it| !call.is_always(it, |it| !is_among(it, "DSA rsa1"))) {
        return Err("this `type` of key has no counterpart".into());
    }
    let regenerate = call.take("regenerate").map(|it| call.constant(&it, "regenerate")).transpose()?;
    let regenerate = if is_forced { "always".into() } else { regenerate.unwrap_or_default() };
    if is_among(&regenerate, "always never fail") {
        shell.set("regenerate", regenerate.as_str().into());
    } else if !regenerate.is_empty() && !is_among(&regenerate, "partial_idempotence full_idempotence") {
        return Err(format!("`regenerate: {regenerate}` has no counterpart"));
    }
    Ok(regenerate == "always")
}

fn take_request(call: &mut Call, shell: &mut Shell) -> Carried<()> {
    take_path(call, shell, "privatekey_path")?;
    shell.texts(
        call,
        "digest country_name/C/countryName state_or_province_name/ST/stateOrProvinceName locality_name/L/localityName \
         organization_name/O/organizationName organizational_unit_name/OU/organizationalUnitName \
         common_name/CN/commonName email_address/E/emailAddress",
    );
    if let Some(subject) = call.take("subject") {
        if call.possible(&subject).iter().filter_map(|it| it.as_object()).flatten().any(|(_, it)| it.is_array()) {
            return Err("a list in `subject` has no counterpart".into());
        }
        shell.set_pairs(call, "subject", subject);
    }
    shell.lists(
        call,
        "subject_alt_name/subjectAltName key_usage/keyUsage extended_key_usage/extKeyUsage/extendedKeyUsage \
         basic_constraints/basicConstraints",
    );
    shell.flags(
        call,
        "use_common_name_for_san/useCommonNameForSAN subject_alt_name_critical/subjectAltName_critical \
         key_usage_critical/keyUsage_critical basic_constraints_critical/basicConstraints_critical \
         extended_key_usage_critical/extKeyUsage_critical/extendedKeyUsage_critical",
    );
    Ok(())
}

fn take_certificate(call: &mut Call, shell: &mut Shell) -> Carried<()> {
    if call.take("provider").is_none_or(|it| !call.is_always(&it, |it| it == "selfsigned")) {
        return Err("only the `provider` `selfsigned` has a counterpart".into());
    }
    take_path(call, shell, "privatekey_path")?;
    take_path(call, shell, "csr_path")?;
    shell.texts(call, "selfsigned_digest");
    if let Some(end) = call.take("selfsigned_not_after selfsigned_notAfter") {
        let end = call.or_else(end, "+3650d".into());
        let is_days =
            |it: String| it.strip_prefix('+').and_then(|it| it.strip_suffix('d')?.parse::<u32>().ok()).is_some();
        if !call.possible(&end).iter().map(as_text).all(is_days) {
            return Err("`selfsigned_not_after` has a counterpart only in days, such as `+365d`".into());
        }
        shell.set("days", end.filter("regex_replace", [r"^\+([0-9]+)d$".into(), r"\1".into()]));
    }
    Ok(())
}

/// The modules that make a file if the one at `path` is not what they would make.
pub fn generate(call: &mut Call) -> Carried<()> {
    let (file, user) = (path(call, "path")?, call.user.clone());
    let mut shell = Shell::about(call, KEYS, "path", file.clone());
    let (mut attributes, mut is_forced) = (Attributes::take(call), call.switch("force", false)?);
    let mut files = vec![file.clone()];
    call.state("present")?;
    call.ignore("select_crypto_backend");
    shell.flags(call, "backup");
    let (make, is_done) = match call.module {
        "openssl_privatekey" => {
            is_forced = take_key(call, &mut shell, is_forced)?;
            shell.texts(call, "curve");
            attributes.mode = Some(attributes.mode.map_or("0600".into(), |it| call.or_else(it, "0600".into())));
            ("make_private_key", "has_private_key")
        }
        "openssh_keypair" => {
            is_forced = take_key(call, &mut shell, is_forced)?;
            shell.texts(call, "comment");
            files.push(Expr::text([file, ".pub".into()]));
            ("make_key_pair", "has_key_pair")
        }
        "openssl_csr" => take_request(call, &mut shell).map(|()| ("make_request", "has_request"))?,
        "openssl_dhparam" => {
            shell.texts(call, "size");
            ("make_parameters", "has_parameters")
        }
        _ => take_certificate(call, &mut shell).map(|()| ("make_certificate", "has_certificate"))?,
    };
    call.result.push(("filename".into(), files[0].clone()));
    // `lectern run` skips the guard, and must not cost a key.
    let step =
        if is_forced { shell.always(call, make) } else { shell.guarded(&format!("{is_done} || {make}"), is_done) };
    call.add(step)?;
    for file in &files {
        let step = attributes.step(call, file, false)?;
        call.steps.extend(step.map(|it| it.field("user", user.clone())));
    }
    Ok(())
}

/// `openssl_privatekey_info` and `x509_certificate_info`.
pub fn describe(call: &mut Call) -> Carried<()> {
    let file = path(call, "path")?;
    let shell = Shell::about(call, KEYS, "path", file);
    call.ignore("select_crypto_backend");
    let (line, fields) = match call.module {
        "openssl_privatekey_info" => ("show_private_key", "public_key"),
        _ => ("show_certificate", "public_key expired not_before not_after"),
    };
    publish(call, fields);
    call.add(shell.probe(line))
}
