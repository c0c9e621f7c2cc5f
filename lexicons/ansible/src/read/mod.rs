//! Ansible's files and formats.

pub mod arguments;
pub mod files;
pub mod inventory;
pub mod paths;
pub mod patterns;
pub mod settings;
pub mod shell;
pub mod yaml;
