// The example's kind, the starter's, and others that use the rest of the SDK, in one component.

import dav from "./dav.js";
import { between, Command, Effect, kind, lexicon, Problem, ProjectPath, Request, Sensitive, t, UNKNOWN } from "./sdk/src/index.js";
import { access as asks, filePart, replyHeader, restKind } from "./sdk/src/index.js";
import starter from "./starter.js";

const probe = kind({
  description: "",
  fields: {
    act: t.oneOf(["raise", "refuse", "echo", "write", "fetch"]),
    parts: t.list(t.object({ size: t.integer(), label: t.string().input().default("none") })).default([]),
    url: t.string().optional(),
    method: t.string().default("GET"),
  },

  checkDeclaration({ parts }) {
    if (parts.some(({ size }) => size < 0)) throw new Problem("too small", { kind: "invalid", field: "/parts" });
  },

  async plan({ act, parts, url, method }, subject) {
    if (act === "raise") throw new RangeError("out of ink");
    if (act === "refuse") throw new Problem("not today", { kind: "invalid", field: "/act", hint: "try echo" });
    if (act === "echo") return between("echo", null, { parts: parts.map(({ size, label }) => [size, label]) });
    if (act === "fetch") return between("fetched", null, { text: await (await fetch(url, { method })).text() });
    const put = new Request("server", "PUT", ["probe.json"], { body: { ink: "blue" } });
    return between("probe", subject.recorded, { made: true }, { effects: [put], outputs: { seen: UNKNOWN } });
  },

  async apply(_, subject, change) {
    await subject.performAll(change);
    subject.checkpoint({ made: false });
    await subject.wait(5, "drying");
    const replies = await Promise.all(["probe.json", "absent"].map((name) => subject.query(new Request("server", "GET", [name]))));
    return { outputs: { seen: [replies[0].json().ink, replies[1].status] }, recorded: { made: true } };
  },
});

function drain(child) {
  let output = "";
  for (let piece = child.read(); piece.length > 0; piece = child.read()) output += new TextDecoder().decode(piece);
  return [output, child.wait().status];
}

const tool = kind({
  description: "",
  fields: { act: t.oneOf(["fill", "spawn", "walk", "hide", "stumble", "forward"]), text: t.string().input().default("") },

  async plan({ act, text }, subject) {
    const [seen, effects] = [{}, []];
    const [hush, file] = [new Sensitive("hush-hush"), new Sensitive("data/hush-hush")];
    if (act === "fill") {
      const put = new Request("server", "PUT", ["made", UNKNOWN], { query: { id: UNKNOWN }, body: { id: UNKNOWN } });
      const fill = { "/path/1": [0, "/id"], "/query/id": [0, "/id"], "/body/id": [0, "/id"] };
      effects.push(new Command("mint"), new Effect(put, { fill }));
    }
    if (act === "spawn") {
      const [output, status] = drain(subject.spawn(new Command("count")));
      Object.assign(seen, { size: output.length, status });
      effects.push(new Command("mint"));
    }
    if (act === "walk") {
      const files = subject.walk("data", { depth: 1, hashed: true });
      seen.files = files.map((it) => [it.path, it.kind, it.sha256 ?? null, it.linkTarget ?? null]);
      seen.counts = [subject.walk("data").length, subject.walk("data/absent").length];
      seen.absent = subject.readFile("data/absent") === undefined;
    }
    if (act === "hide") {
      const more = { query: new Sensitive({ q: "hush-hush" }), headers: new Sensitive({ Referer: "hush-hush" }) };
      seen.status = (await subject.query(new Request("server", "GET", ["read", hush], more))).status;
      seen.same = subject.keyedDigest(hush) === subject.keyedDigest("hush-hush");
      seen.sizes = [subject.readFile(file).length, Number(subject.walk(file)[0].size)];
      effects.push(new Request("server", "PUT", ["kept", hush], { body: hush, ...more }));
      for (const text of [hush, new ProjectPath(file)]) effects.push(new Command("copy", { slots: { word: hush }, inputs: { text } }));
    }
    if (act === "stumble") effects.push(new Request("server", "DELETE", ["absent", hush]));
    if (act === "forward") effects.push(new Request("server", "PUT", ["forwarded"], { headers: { Referer: text }, body: text }));
    return between("tool", null, seen, { effects, outputs: { started: UNKNOWN } });
  },

  async apply({ act }, subject, change) {
    if (act === "spawn") return { outputs: { started: drain(subject.start(0))[0] } };
    await subject.performAll(change);
    return { outputs: { started: "" } };
  },
});

const relay = kind({
  description: "",
  fields: { text: t.string().input() },
  stateVersion: 3,
  upgradeRecord: (version, { steps }) => ({ steps: [...steps, version] }),

  async plan({ text }, { recorded }) {
    if (recorded) return { action: "keep", expected: { recorded, outputs: recorded } };
    const [hush, name, thing] = [new Sensitive("hush-hush"), [0, "/name"], ["things", "*"]];
    const multipart = { file: filePart("a.bin", "image/png", Uint8Array.of(0, 1)), key: filePart("k", "text/plain", hush), n: 1 };
    const [rest, unknown] = text === UNKNOWN ? [["**"], ["/path/1-1"]] : [text.split("/"), []];
    const fill = { "/path/0-1": name, "/headers/If-Match": [1, replyHeader("ETag")] };
    const effects = [
      new Request("api", "POST", ["things"], { form: { Action: "Make", password: hush } }),
      new Effect(new Request("api", "GET", thing), { read: true, fill: { "/url": [0, replyHeader("Location")] } }),
      new Effect(new Request("api", "PUT", thing, { multipart }), { fill }),
      new Effect(new Request("api", "POST", ["things", "*:start"]), { fill: { "/path/0-1": name } }),
      new Effect(new Request("api", "PUT", ["tree", ...rest]), { unknown }),
    ];
    return { action: "create", effects, expected: { recorded: { steps: [] }, outputs: { steps: [] } } };
  },
});

const site = restKind({ description: "", fields: { name: t.string() }, collection: "/sites/", key: "name", endpoint: "api" });

async function discover(scope) {
  const paths = (await scope.query(new Request("server", "GET", [`${scope.context.stack}.json`]))).json();
  return paths.map((path) => ({ kind: "file", claim: path, declaration: { path, content: "" }, recorded: {} }));
}

async function convert(scope, path) {
  const resources = {};
  for (const { path: name } of scope.walk(path).filter((file) => file.kind === "file")) {
    const content = new TextDecoder().decode(scope.readFile(`${path}/${name}`));
    resources[name] = { kind: "dav.file", with: { path: name, content } };
  }
  return { resources, notes: ["modes are not kept"] };
}

// The test puts access.json here.
const access = { ...dav.definition.access, ...JSON.parse(String.raw`ACCESS_JSON`) };
Object.assign(access.commands, starter.definition.access.commands);
access.confine.push(...starter.definition.access.confine);
const rules = [
  asks.rule("read", ["GET"], "/things/*", { query: { rev: "*" } }),
  asks.rule("read", ["GET"], "/things/*"),
  asks.rule("read", ["POST"], "/graphql", { headers: { "X-Team": ["a", "b"] }, graphql: "query" }),
  asks.rule("write", ["POST"], "/things", { form: { Action: "Make" } }),
  asks.rule("write", ["POST"], "/things/*:start"),
  asks.rule("write", ["PUT"], "/**"),
  asks.rule("write", ["DELETE"], "/things/*", { losesData: true }),
];
const oauth = { scopes: ["s"], audience: "a" };
const credentials = {
  bearer: asks.bearer({ variable: "V" }),
  headers: asks.headers({ one: asks.header("A", { variable: "V" }), two: asks.header("B", { prefix: "p " }) }),
  query: asks.queryParameter("key", { variable: "V" }),
  basic: asks.basic({ usernameVariable: "U", passwordVariable: "V" }),
  sigv4: asks.sigv4("s3", { region: "r", standardSources: false }),
  client: asks.clientCredentials("/token", { ...oauth, secretInBody: true, clientIdVariable: "U", clientSecretVariable: "V" }),
  jwt: asks.jwtBearer("/token", { ...oauth, keyFileVariable: "F" }),
};
access.endpoints = { ...access.endpoints, api: { url: "", url_variable: "PROBE_URL", rules } };
for (const [name, credential] of Object.entries(credentials)) access.endpoints[name] = { url: "", credential, rules: [] };

export default lexicon({
  ...dav.definition,
  kinds: { ...dav.definition.kinds, ...starter.definition.kinds, probe, tool, relay, site },
  access,
  discover,
  converts: ["a folder", convert],
});
