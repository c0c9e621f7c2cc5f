//! What only apt has: its keys, its index, `.deb` files and upgrades of everything.

mod deb;
mod index;
mod key;
mod upgrade;

pub use deb::Deb;
pub use index::PackageIndex;
pub use key::{AptKey, FETCH_APT_KEY};
pub use upgrade::{UPGRADE_PACKAGES, Upgrade, pin};

use crate::script::Parameter::{Declared, List, Text};
use crate::script::{Access, Script, shell};

pub const PREVIEW_APT: Script = Script {
    name: "preview-apt",
    description: "ask apt what an upgrade or the declared .deb file would do, without refreshing its index",
    access: Access::Read,
    parameters: &[
        Text("manager"),
        Text("what"),
        Text("max_age"),
        Text("minimal"),
        Text("autoremove"),
        List("kept"),
        Declared("path"),
    ],
    text: shell!("lib/packages", "lib/simulate-apt", "preview-apt"),
};
