// Between the SDK's types and those of the WIT.

import { Command, Effect, ProjectPath, Reply, Request, toBytes } from "./call.js";
import { isKnown, isSensitive, marked, marks, plain, pointer } from "./value.js";

/** @import { Call } from "./call.js" */
/** @import { Change, Hole, Outcome } from "./change.js" */
/** @import { Json } from "./value.js" */
/** @import * as wit from "./wit.js" */

const ACTIONS = ["keep", "create", "update", "replace", "delete", "forget", "adopt", "move", "read", "run"];

/** @param {Json} document @returns {wit.Value} */
export function sendValue(document) {
  return { json: JSON.stringify(plain(document) ?? null), ...marks(document) };
}

/** @param {wit.Value | undefined} value @returns {Json} */
export function receiveValue(value) {
  return value ? marked(JSON.parse(value.json), new Set(value.unknown), new Set(value.sensitive)) : null;
}

/** @param {Json} document @returns {wit.Value | undefined} */
function sendOptional(document) {
  return document === null || document === undefined ? undefined : sendValue(document);
}

/** The bindings trap on a wrong type, which would fail the whole batch and name no place.
 * @param {unknown} value @returns {string} */
function text(value) {
  if (typeof value !== "string") throw new TypeError(`a string is needed, not ${typeof value}`);
  return value;
}

/** Text for the host's own use, which may be sensitive.
 * @param {Json} value @returns {string} */
export function sendText(value) {
  return text(plain(value));
}

/** @param {wit.Change["action"]} name @returns {wit.Change["action"]} */
function action(name) {
  if (!ACTIONS.includes(name)) throw new TypeError(`an action is one of ${ACTIONS.join(", ")}, not ${name}`);
  return name;
}

/** @param {wit.Reply} reply @returns {Reply} */
export function receiveReply({ status, body, stderr, headers }) {
  return new Reply(status, body, stderr, headers);
}

/** A call, with its unknown and sensitive parts that are outside JSON bodies.
 * @param {Call} call @returns {{call: wit.Call, unknown: string[], sensitive: string[]}} */
function sendCall(call) {
  /** @type {{unknown: string[], sensitive: string[]}} */
  const found = { unknown: [], sensitive: [] };
  /** @type {(part: Json, at: string) => Json} */
  const strip = (part, at) => {
    if (!isKnown(part)) found.unknown.push(at);
    else if (isSensitive(part)) found.sensitive.push(at);
    return isKnown(part) ? plain(part) : "";
  };
  /** @type {(part: Json, at: string) => wit.Body} */
  const body = (part, at) => {
    const bare = plain(part) ?? null;
    if (bare === null && isKnown(part)) return { tag: "empty" };
    const isRaw = bare === null || typeof bare === "string" || bare instanceof Uint8Array;
    return isRaw ? { tag: "bytes", val: toBytes(strip(part, at)) } : { tag: "json", val: sendValue(part) };
  };
  if (call instanceof Command) {
    /** @type {[string, wit.Argument][]} */
    const slots = [];
    for (const [name, part] of Object.entries(call.slots)) {
      const val = strip(part, pointer("/slots", name));
      if (typeof val === "boolean") slots.push([name, { tag: "flag", val }]);
      else if (Array.isArray(val)) slots.push([name, { tag: "texts", val: val.map(text) }]);
      else slots.push([name, { tag: "text", val: text(val) }]);
    }
    for (const [name, part] of Object.entries(call.inputs)) {
      const at = pointer("/slots", name);
      if (part instanceof ProjectPath) slots.push([name, { tag: "project-path", val: text(strip(part.path, at)) }]);
      else slots.push([name, { tag: "input", val: body(part, at) }]);
    }
    return { call: { tag: "process", val: { name: text(call.name), slots } }, ...found };
  }
  /** @type {wit.Request} */
  const val = {
    endpoint: text(call.endpoint),
    method: text(call.method),
    path: call.path.map((segment, index) => text(strip(segment, `/path/${index}`))),
    query: call.query.map(([name, value]) => [name, text(strip(value, pointer("/query", name)))]),
    headers: Object.entries(call.headers).map(([name, value]) => [name, text(strip(value, pointer("/headers", name)))]),
    body: body(call.body, "/body"),
  };
  for (const [encoding, fields] of Object.entries({ form: call.form, multipart: call.multipart })) {
    if (fields === undefined) continue;
    val.headers.push([":body", encoding]);
    val.body = { tag: "json", val: sendValue(fields) };
  }
  return { call: { tag: "http", val }, ...found };
}

/** @param {Call} read @returns {wit.Call} */
export function sendRead(read) {
  const { call, unknown } = sendCall(read);
  if (unknown.length > 0) throw new TypeError(`a read cannot hold an unknown value, as ${unknown[0]} does`);
  return call;
}

/** @param {Effect} effect @returns {wit.Effect} */
function sendEffect({ call: write, accept, fill, unknown: further, read }) {
  const { call, unknown, sensitive } = sendCall(write);
  unknown.push(...further.map(text));
  if (read && call.tag === "http") call.val.headers.push([":access", "read"]);
  const filled = Object.entries(fill).map(([at, [effect, field]]) => ({ at, source: { effect, field } }));
  const gaps = [...filled, ...unknown.filter((at) => !(at in fill)).map((at) => ({ at }))];
  return { call, gaps, sensitive, accept: Int32Array.from(accept) };
}

/** @param {wit.Body} body @returns {Json} */
function receiveBody(body) {
  return body.tag === "empty" ? undefined : body.tag === "json" ? receiveValue(body.val) : body.val;
}

/** @param {wit.Call} call @returns {Call} */
export function receiveCall(call) {
  if (call.tag === "http") {
    const { endpoint, method, path, query, headers, body } = call.val;
    const content = { [Object.fromEntries(headers)[":body"] ?? "body"]: receiveBody(body) };
    const sent = Object.fromEntries(headers.filter(([name]) => !name.startsWith(":")));
    return new Request(endpoint, method, path, { query, headers: sent, ...content });
  }
  const command = new Command(call.val.name);
  for (const [name, argument] of call.val.slots) {
    if (argument.tag === "input") command.inputs[name] = receiveBody(argument.val);
    else if (argument.tag === "project-path") command.inputs[name] = new ProjectPath(argument.val);
    else command.slots[name] = argument.val;
  }
  return command;
}

/** @param {wit.Effect} effect @returns {Effect} */
function receiveEffect({ call, gaps, sensitive, accept }) {
  const read = call.tag === "http" && call.val.headers.some(([name]) => name === ":access");
  const effect = new Effect(receiveCall(call), { accept: [...accept], read });
  // An error message shows the path.
  if (effect.call instanceof Request) effect.call.path = marked(effect.call.path, new Set(), new Set(sensitive), "/path");
  for (const { at, source } of gaps) if (source) effect.fill[at] = [source.effect, source.field];
  return effect;
}

/** @param {Outcome} [outcome] @returns {wit.Outcome} */
export function sendOutcome({ recorded, outputs = {} } = {}) {
  return { recorded: sendOptional(recorded), outputs: sendValue(outputs) };
}

/** @param {Change | Hole} planned @returns {wit.Planned} */
export function sendPlanned(planned) {
  if ("hole" in planned) return { tag: "hole", val: text(planned.hole) };
  const { entries = [], effects = [], claims = [], conditional = false, fingerprint = "", memo = null } = planned;
  const val = {
    action: action(planned.action),
    conditional,
    entries: entries.map((entry) => ({
      name: text(entry.name),
      action: action(entry.action),
      before: sendOptional(entry.before),
      after: sendOptional(entry.after),
      replaces: (entry.replaces ?? []).map(text),
      losesData: entry.losesData ?? false,
      details: JSON.stringify(entry.details ?? {}),
    })),
    effects: effects.map(Effect.of).map(sendEffect),
    expected: sendOutcome(planned.expected),
    claims: claims.map(text),
    fingerprint: text(fingerprint),
    memo: JSON.stringify(plain(memo)),
  };
  return { tag: "change", val };
}

/** @param {wit.Change} change @returns {Required<Change>} */
export function receiveChange(change) {
  return {
    ...change,
    entries: change.entries.map((entry) => ({
      ...entry,
      before: receiveValue(entry.before),
      after: receiveValue(entry.after),
      details: JSON.parse(entry.details),
    })),
    effects: change.effects.map(receiveEffect),
    expected: { recorded: receiveValue(change.expected.recorded), outputs: receiveValue(change.expected.outputs) },
    memo: JSON.parse(change.memo),
  };
}
