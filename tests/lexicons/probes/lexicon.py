"""The example's kind, the starter's, and others that use the rest of the SDK, in one component."""

import dataclasses
import json
from typing import Literal

import dav
import starter
from lectern_sdk import (
    UNKNOWN,
    Change,
    Command,
    Effect,
    Input,
    Kind,
    Outcome,
    Owned,
    Problem,
    ProjectPath,
    Request,
    Rest,
    RestKind,
    Sensitive,
    file_part,
    reply_header,
)
from lectern_sdk import access as asks


@dataclasses.dataclass
class Part:
    size: int
    label: Input[str] = "none"


class Probe(Kind):
    act: Literal["raise", "refuse", "echo", "write"]
    parts: list[Part] = dataclasses.field(default_factory=list)

    def check_declaration(self, subject):
        if any(part.size < 0 for part in self.parts):
            raise Problem("too small", kind="invalid", field="/parts")

    async def plan(self, subject):
        if self.act == "raise":
            raise ValueError("out of ink")
        if self.act == "refuse":
            raise Problem("not today", kind="invalid", field="/act", hint="try echo")
        if self.act == "echo":
            return Change.between("echo", None, {"parts": [[part.size, part.label] for part in self.parts]})
        put = Effect(Request("server", "PUT", ["probe.json"], body={"ink": "blue"}))
        return Change.between("probe", subject.recorded, {"made": True}, put, outputs={"seen": UNKNOWN})

    async def apply(self, subject, change):
        await subject.perform_all(change)
        subject.checkpoint({"made": False})
        await subject.wait(5, "drying")
        replies = await subject.query_all([Request("server", "GET", [name]) for name in ("probe.json", "absent")])
        return Outcome({"seen": [replies[0].json()["ink"], replies[1].status]}, {"made": True})


def drain(child):
    output = b"".join(iter(child.read, b""))
    return output.decode(), child.wait().status


class Tool(Kind):
    act: Literal["fill", "spawn", "walk", "hide", "stumble", "forward"]
    text: Input[str] = ""

    async def plan(self, subject):
        seen, effects = {}, []
        hush, file = Sensitive("hush-hush"), Sensitive("data/hush-hush")
        if self.act == "fill":
            put = Request("server", "PUT", ["made", UNKNOWN], query={"id": UNKNOWN}, body={"id": UNKNOWN})
            fill = {at: (0, "/id") for at in ("/path/1", "/query/id", "/body/id")}
            effects = [Command("mint"), Effect(put, fill=fill)]
        if self.act == "spawn":
            output, status = drain(subject.spawn(Command("count")))
            seen, effects = {"size": len(output), "status": status}, [Command("mint")]
        if self.act == "walk":
            files = subject.walk("data", 1, hashed=True)
            seen["files"] = [[it.path, it.kind, it.sha256, it.link_target] for it in files]
            seen["counts"] = [len(subject.walk("data")), len(subject.walk("data/absent"))]
            seen["absent"] = subject.read_file("data/absent") is None
        if self.act == "hide":
            more = {"query": Sensitive({"q": "hush-hush"}), "headers": Sensitive({"Referer": "hush-hush"})}
            seen["status"] = (await subject.query(Request("server", "GET", ["read", hush], **more))).status
            seen["same"] = subject.keyed_digest(hush) == subject.keyed_digest("hush-hush")
            seen["sizes"] = [len(subject.read_file(file)), subject.walk(file)[0].size]
            copies = [Command("copy", slots={"word": hush}, inputs={"text": it}) for it in (hush, ProjectPath(file))]
            effects = [Request("server", "PUT", ["kept", hush], body=hush, **more), *copies]
        if self.act == "stumble":
            effects = [Request("server", "DELETE", ["absent", hush])]
        if self.act == "forward":
            effects = [Request("server", "PUT", ["forwarded"], headers={"Referer": self.text}, body=self.text)]
        return Change.between("tool", None, seen, *effects, outputs={"started": UNKNOWN})

    async def apply(self, subject, change):
        if self.act == "spawn":
            return Outcome({"started": drain(subject.start(0))[0]})
        await subject.perform_all(change)
        return Outcome({"started": ""})


class Relay(Kind, state_version=3):
    text: Input[str]

    @classmethod
    def upgrade_record(cls, version, recorded):
        return {"steps": [*recorded["steps"], version]}

    async def plan(self, subject):
        if subject.recorded is not None:
            return Change("keep", expected=Outcome(subject.recorded, subject.recorded))
        hush, name, thing = Sensitive("hush-hush"), (0, "/name"), ["things", "*"]
        parts = {
            "file": file_part("a.bin", "image/png", b"\x00\x01"),
            "key": file_part("k", "text/plain", hush),
            "n": 1,
        }
        put = Request("api", "PUT", thing, multipart=parts)
        rest = ["**"] if self.text is UNKNOWN else self.text.split("/")
        effects = [
            Effect(Request("api", "POST", ["things"], form={"Action": "Make", "password": hush})),
            Effect(Request("api", "GET", thing), read=True, fill={"/url": (0, reply_header("Location"))}),
            Effect(put, fill={"/path/0-1": name, "/headers/If-Match": (1, reply_header("ETag"))}),
            Effect(Request("api", "POST", ["things", "*:start"]), fill={"/path/0-1": name}),
            Effect(Request("api", "PUT", ["tree", *rest]), unknown=["/path/1-1"] if self.text is UNKNOWN else []),
        ]
        return Change("create", effects=effects, expected=Outcome({"steps": []}, {"steps": []}))


class Site(RestKind):
    name: str

    rest = Rest("/sites/", key="name")


async def discover(scope):
    paths = (await scope.query(Request("server", "GET", [f"{scope.context.stack}.json"]))).json()
    return [Owned("file", path, {"path": path, "content": ""}, {}) for path in paths]


async def convert(scope, path):
    def resource(name):
        return {"kind": "dav.file", "with": {"path": name, "content": scope.read_file(f"{path}/{name}").decode()}}

    names = [file.path for file in scope.walk(path) if file.kind == "file"]
    return {"resources": {name: resource(name) for name in names}, "notes": ["modes are not kept"]}


# The test puts access.json here.
access = {**dav.lexicon.access, **json.loads(r"""ACCESS_JSON""")}
access["commands"] |= starter.lexicon.access["commands"]
access["confine"] += starter.lexicon.access["confine"]
rules = [
    asks.rule("read", ["GET"], "/things/*", query={"rev": "*"}),
    asks.rule("read", ["GET"], "/things/*"),
    asks.rule("read", ["POST"], "/graphql", headers={"X-Team": ["a", "b"]}, graphql="query"),
    asks.rule("write", ["POST"], "/things", form={"Action": "Make"}),
    asks.rule("write", ["POST"], "/things/*:start"),
    asks.rule("write", ["PUT"], "/**"),
    asks.rule("write", ["DELETE"], "/things/*", loses_data=True),
]
oauth = {"scopes": ["s"], "audience": "a"}
credentials = {
    "bearer": asks.bearer(variable="V"),
    "headers": asks.headers(one=asks.header("A", variable="V"), two=asks.header("B", prefix="p ")),
    "query": asks.query_parameter("key", variable="V"),
    "basic": asks.basic(username_variable="U", password_variable="V"),
    "sigv4": asks.sigv4("s3", region="r", standard_sources=False),
    "client": asks.client_credentials(
        "/token", **oauth, secret_in_body=True, client_id_variable="U", client_secret_variable="V"
    ),
    "jwt": asks.jwt_bearer("/token", **oauth, key_file_variable="F"),
}
access["endpoints"] = {
    **access["endpoints"],
    "api": {"url": "", "url_variable": "PROBE_URL", "rules": rules},
    **{name: {"url": "", "credential": it, "rules": []} for name, it in credentials.items()},
}

lexicon = dataclasses.replace(
    dav.lexicon,
    kinds=[dav.File, starter.Note, Probe, Tool, Relay, Site],
    access=access,
    discover=discover,
    converts=("a folder", convert),
)
