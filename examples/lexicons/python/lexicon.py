from typing import Annotated

from lectern_sdk import Change, Effect, Input, Kind, Lexicon, Problem, Request, Subject


class File(Kind, name="file", outputs={"path": "Its absolute path on the server."}):
    """A text file on a WebDAV server."""

    path: Annotated[str, "Where it is on the server, such as `site/index.html`.", {"pattern": "^[^/]+(/[^/]+)*$"}]
    content: Annotated[Input[str], "What it holds."]

    def claims(self, subject: Subject) -> list[str]:
        return [self.path]

    async def plan(self, subject: Subject) -> Change:
        segments, outputs = self.path.split("/"), {"path": f"/{self.path}"}
        reply = await subject.query(Request("server", "GET", segments))
        if reply.status not in (200, 404):
            raise Problem(f"reading {self.path} answered {reply.status}")
        before = {"content": reply.text} if reply.status == 200 else None
        if subject.is_deleting:
            delete = Effect(Request("server", "DELETE", segments), accept=[404])
            return Change.between(self.path, before, None, delete, outputs=outputs)
        put = Request("server", "PUT", segments, body=self.content)
        return Change.between(self.path, before, {"content": self.content}, put, outputs=outputs)


SERVER = {
    "url": "http://127.0.0.1:8642",
    "url_variable": "DAV_URL",
    "credential": {"variable": "DAV_TOKEN", "header": "Authorization", "prefix": "Bearer "},
    "rules": [
        {"access": "read", "methods": ["GET"], "path": "/**"},
        {"access": "write", "methods": ["PUT", "DELETE"], "path": "/**"},
    ],
}

lexicon = Lexicon(
    name="dav",
    version="0.1.0",
    description="Keeps files on a WebDAV server",
    kinds=[File],
    access={"endpoints": {"server": SERVER}},
)
