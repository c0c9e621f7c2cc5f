import { between, Effect, kind, lexicon, Problem, Request, t } from "./sdk/src/index.js";

const file = kind({
  description: "A text file on a WebDAV server.",
  fields: {
    path: t.string("Where it is on the server, such as `site/index.html`.").with({ pattern: "^[^/]+(/[^/]+)*$" }),
    content: t.string("What it holds.").input(),
  },
  manifest: { outputs: { path: "Its absolute path on the server." } },
  claims: ({ path }) => [path],

  async plan({ path, content }, subject) {
    const segments = path.split("/");
    const reply = await subject.query(new Request("server", "GET", segments));
    if (![200, 404].includes(reply.status)) throw new Problem(`reading ${path} answered ${reply.status}`);
    const before = reply.status === 200 ? { content: reply.text } : null;
    const effect = subject.isDeleting
      ? new Effect(new Request("server", "DELETE", segments), { accept: [404] })
      : new Request("server", "PUT", segments, { body: content });
    const after = subject.isDeleting ? null : { content };
    return between(path, before, after, { effects: [effect], outputs: { path: `/${path}` } });
  },
});

const server = {
  url: "http://127.0.0.1:8642",
  url_variable: "DAV_URL",
  credential: { variable: "DAV_TOKEN", header: "Authorization", prefix: "Bearer " },
  rules: [
    { access: "read", methods: ["GET"], path: "/**" },
    { access: "write", methods: ["PUT", "DELETE"], path: "/**" },
  ],
};

export default lexicon({
  name: "dav",
  version: "0.1.0",
  description: "Keeps files on a WebDAV server",
  kinds: { file },
  access: { endpoints: { server } },
});
