//! One module for each kind.

pub mod apt_repository;
pub mod assert;
pub mod authorized_key;
pub mod block;
pub mod copy;
pub mod cron;
pub mod directory;
pub mod disk_budget;
pub mod download;
pub mod exec;
pub mod facts;
pub mod file;
pub mod git;
pub mod group;
pub mod line;
pub mod mount;
pub mod package;
pub mod probe;
pub mod reboot;
pub mod service;
pub mod symlink;
pub mod sysctl;
pub mod task;
pub mod tree;
pub mod user;
pub mod wait;
