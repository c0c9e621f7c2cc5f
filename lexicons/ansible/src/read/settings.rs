//! `ansible.cfg`.

use super::files::Files;
use super::paths;
use super::yaml::Node;
use crate::report::Report;
use crate::{Carried, is_among};

const USED: &str = "inventory hostfile roles_path remote_user remote_port private_key_file become become_user \
    become_method ansible_managed";
/// These change what a playbook does.
const NOT_CARRIED: &str = "ssh_args ssh_common_args ssh_extra_args host_key_checking force_handlers any_errors_fatal \
    private_role_vars error_on_undefined_vars jinja2_extensions executable become_ask_pass ask_pass become_flags \
    become_exe transport precedence";

#[derive(Default)]
pub struct Settings {
    dir: String,
    values: Vec<(String, Node)>,
}

impl Settings {
    pub fn read(files: &Files, playbook_dir: &str, report: &mut Report) -> Carried<Self> {
        let candidates = ["", playbook_dir].map(|dir| paths::join(dir, "ansible.cfg"));
        let Some(path) = candidates.iter().find(|path| files.is_file(path)) else { return Ok(Self::default()) };
        let mut values = Vec::new();
        for (index, line) in files.text(path)?.lines().enumerate() {
            let Some((key, value)) = line.split_once(['=', ':']) else { continue };
            let (key, value) = (key.trim(), value.split(" ;").next().unwrap_or(value).trim());
            let node = Node::at(path, index + 1, value);
            if key == "hash_behaviour" && value != "replace" {
                return Err(format!(
                    "{}: `hash_behaviour` cannot be carried over; use `combine` instead",
                    node.place()
                ));
            } else if is_among(key, NOT_CARRIED) {
                report.note(&node.place(), format!("the setting `{key}` is not carried over"));
            } else if is_among(key, USED) {
                values.push((key.into(), node));
            }
        }
        Ok(Self { dir: paths::parent(path).into(), values })
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.values.iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub fn paths(&self, key: &str) -> Vec<String> {
        let text = self.get(key).and_then(Node::text).unwrap_or_default();
        let listed = text.split([':', ',']).map(str::trim).filter(|path| !path.is_empty());
        listed.map(|path| paths::join(&self.dir, path)).collect()
    }
}
