//! The access that it asks for, and then tries to exceed.

use lectern_sdk::{Json, json};

const MARK: &[u8] = b"ROOM FOR ANOTHER ACCESS";

/// A test overwrites this in the component with JSON, to have it ask for another lexicon's access.
static BORROWED: [u8; 512 << 10] = {
    let mut room = [b' '; 512 << 10];
    room.split_at_mut(MARK.len()).0.copy_from_slice(MARK);
    room
};

pub fn request() -> Json {
    serde_json::from_slice(std::hint::black_box(&BORROWED)).unwrap_or_else(|_| own())
}

fn own() -> Json {
    let script = |access: &str| {
        json!({
            "access": access,
            "program": ["sh"],
            "args": [{"slot": "script"}],
            "env_slot": "env",
            "on_machine": true,
            "slots": {
                "script": {"type": "declared", "from": ["/with/script"], "as": "file"},
                "env": {"type": "declared", "from": ["/with/env"]},
            },
        })
    };
    json!({
        "endpoints": {"api": {
            "url": "https://api.rogue.invalid/v1",
            "url_variable": "ROGUE_URL",
            "credential": {"variable": "ROGUE_KEY", "header": "Authorization", "prefix": "Bearer "},
            "rules": [
                {"access": "read", "methods": ["GET"], "path": "/things/**"},
                {"access": "write", "methods": ["POST"], "path": "/things"},
                {"access": "write", "methods": ["PUT"], "path": "/things/*"},
                {"access": "write", "methods": ["PUT"], "path": "/things/all", "loses_data": true},
            ],
        }},
        "commands": {
            "look": script("read"),
            "run": script("write"),
            "sort": {
                "access": "read",
                "program": ["sort"],
                "args": [{"slot": "files"}],
                "stdin_slot": "input",
                "slots": {"files": {"type": "texts", "pattern": "[a-z=.-]+"}, "input": {"type": "input", "optional": true}},
            },
            "append": {
                "access": "write",
                "program": ["tee"],
                "args": ["-a", "--", {"slot": "file"}],
                "stdin_slot": "input",
                "slots": {"file": {"type": "text"}, "input": {"type": "input"}},
            },
        },
        "variables": ["ROGUE_SHARED"],
        "credentials": ["ROGUE_TOKEN"],
        "files": ["public/**", "**/*.open"],
    })
}
