//! A plan is shown in full, or not applied.

use super::lab::{Lab, change, entries};

with_both!(a_common_word_as_a_credential_hides_no_deletion);

const BOTH: &str = "resource \"terraform_data\" \"keep\" {}\nresource \"terraform_data\" \"db\" {}\n";

fn about_to_delete(lab: &Lab) {
    lab.roots(&[("app", "")]).tf("app", BOTH).apply();
    lab.tf("app", BOTH.lines().next().unwrap());
}

fn still_has_both(lab: &Lab) -> bool {
    lab.state("app")["resources"].as_array().unwrap().len() == 2
}

fn a_common_word_as_a_credential_hides_no_deletion(mut lab: Lab) {
    about_to_delete(&lab);
    let digest = lab.digest();
    for word in ["delete", "managed"] {
        lab = lab.env("PGPASSWORD", word);
        lab.run("apply --yes").exits(1).says("the credential in `PGPASSWORD` is a common word");
        assert!(still_has_both(&lab));
    }
    for word in ["test", "root", "actions", "change"] {
        lab = lab.env("PGPASSWORD", word);
        let plan = lab.plan();
        assert_eq!(entries(change(&plan, "app")), ["delete terraform_data.db"]);
        assert_eq!(plan["digest"], digest);
    }
    lab.ok("plan --export out");
    let exported: serde_json::Value = serde_json::from_str(&lab.read("out/app.plan.json")).unwrap();
    assert_eq!(exported["resource_changes"][0]["change"]["actions"][0], "delete");
    lab.apply();
    assert!(!still_has_both(&lab));
}

#[test]
fn a_document_that_cannot_be_accounted_for_is_not_applied() {
    let Some(lab) = Lab::new("tofu") else { return };
    about_to_delete(&lab);
    for (edit, cause) in [
        (r#"s/"resource_changes"/"resource_plans"/"#, "its section `resource_plans`"),
        (r#"s/"resource_changes"/"checks"/"#, "it lists 0 to delete, but `plan` counted 1"),
        (r#"s/\["delete"\]/["no-op"]/"#, "it lists 0 to delete"),
        (r#"s/\["no-op"\]/["archive"]/"#, "the action `archive`"),
        (r#"s/"mode":"managed"/"mode":"ephemeral"/g"#, "`delete` in mode `ephemeral`"),
        (r#"s/"before_sensitive"/"was_sensitive"/g"#, "missing field `before_sensitive`"),
        (r#"s/"configuration"/"checks"/"#, "missing field `configuration`"),
        (r#"s/^{/{"deferred_changes":[{}],/"#, "its section `deferred_changes`"),
        (r#"s/$/{}/"#, "trailing characters"),
    ] {
        lab.hook("show", &format!("\"$real\" \"$@\" | sed '{edit}'; exit"));
        lab.run("apply --yes").exits(1).says(cause);
        assert!(still_has_both(&lab), "{edit}");
    }
    lab.hook("show", r#""$real" "$@" | sed 's/^{/{"deferred_changes":[],"newer":true,/'; exit"#);
    assert_eq!(entries(change(&lab.plan(), "app")), ["delete terraform_data.db"]);
    lab.hook("plan", r#""$real" "$@" > /dev/null; exit"#);
    lab.run("apply --yes").exits(1).says("gave no summary");
    assert!(still_has_both(&lab));
}
