// Calls, effects and replies.

import { Problem } from "./problem.js";
import { plain, Sensitive, UNKNOWN } from "./value.js";

/** @import { Input, Json } from "./value.js" */
/** @typedef {Request | Command} Call */

/** Names and values. A field's map is sensitive as a whole if any of its values is.
 * @param {Json} parts @param {string} what @returns {[string, Json][]} */
function pairs(parts, what) {
  if (parts instanceof Sensitive) return pairs(parts.value, what).map(([name, value]) => [name, new Sensitive(value)]);
  if (parts === UNKNOWN) throw new TypeError(`the names of a call's ${what} must be known, though their values need not be`);
  return Array.isArray(parts) ? parts : Object.entries(parts);
}

/** A request to one of the manifest's endpoints. */
export class Request {
  /** @param {string} endpoint @param {string} method
   * @param {Input<string>[]} path Whole segments; the host encodes them. An empty last one ends the path in `/`.
   * @param {object} [more]
   * @param {Input<Record<string, Input<string>>> | [string, Input<string>][]} [more.query]
   * @param {Input<Record<string, Input<string>>>} [more.headers]
   * @param {Json} [more.body] A string or bytes are sent as they are, and an object or a list as JSON.
   * @param {Json} [more.form] Fields to send URL-encoded instead. Each keeps its own marks, and a list repeats its
   *   field. Needs format 2.
   * @param {Json} [more.multipart] Like `form`, as `multipart/form-data`. A field may be a `filePart`. */
  constructor(endpoint, method, path, { query = [], headers = {}, body, form, multipart } = {}) {
    if ([body, form, multipart].filter((part) => part !== undefined).length > 1) {
      throw new TypeError("a request has only one of `body`, `form` and `multipart`");
    }
    if (!Array.isArray(path)) throw new TypeError("a request's path is a list of segments");
    this.endpoint = endpoint;
    this.method = method;
    this.path = path;
    this.query = pairs(query, "query");
    this.headers = Object.fromEntries(pairs(headers, "headers"));
    this.body = body;
    this.form = form;
    this.multipart = multipart;
  }
}

/** A file in a multipart body. Plans show bytes by their hash.
 * @param {string} filename @param {string} type @param {Input<string | Uint8Array>} content @returns {Json} */
export function filePart(filename, type, content) {
  const bare = plain(content);
  if (!(bare instanceof Uint8Array)) return { filename, type, text: content };
  const encoded = btoa(Array.from(bare, (byte) => String.fromCharCode(byte)).join(""));
  return { filename, type, base64: content instanceof Sensitive ? new Sensitive(encoded) : encoded };
}

/** Stands for a header of the reply in an effect's `fill`. Needs format 2.
 * @param {string} name @returns {string} */
export function replyHeader(name) {
  return `header:${name}`;
}

/** Has the host stream a project file into an input slot. */
export class ProjectPath {
  /** @param {Input<string>} path */
  constructor(path) {
    this.path = path;
  }
}

/** One of the manifest's commands. */
export class Command {
  /** @param {string} name
   * @param {object} [more]
   * @param {Record<string, Input<string | Input<string>[] | boolean>>} [more.slots] Text, texts and flag slots.
   * @param {Record<string, Json>} [more.inputs] Input slots: each like a request's body, or a `ProjectPath`. */
  constructor(name, { slots = {}, inputs = {} } = {}) {
    this.name = name;
    this.slots = Object.fromEntries(pairs(slots, "slots"));
    this.inputs = Object.fromEntries(pairs(inputs, "inputs"));
  }
}

/** One write, spelled out for approval. Unknown and sensitive parts of the call are marked for you. */
export class Effect {
  /** @param {Call} call
   * @param {object} [more]
   * @param {number[]} [more.accept] Further statuses that count as success, such as 404 for a delete.
   * @param {Record<string, [number, string]>} [more.fill] Parts that the host fills from an earlier effect's
   *   reply: `{"/path/1": [0, "/id"]}`. In format 2 a part may also be `/headers/NAME`, several segments such as
   *   `/path/1-4`, or `/url`. The value of those two must have the shape that the path spells with wildcards.
   * @param {string[]} [more.unknown] Further parts that are not known until an upstream applies, such as `/path/1-4`.
   * @param {boolean} [more.read] It is a read that the host makes among the writes, so that its reply can fill their
   *   gaps. Needs format 2. */
  constructor(call, { accept = [], fill = {}, unknown = [], read = false } = {}) {
    if (read && call instanceof Command) throw new TypeError("only a request can be an approved read");
    this.unknown = unknown;
    this.read = read;
    this.call = call;
    this.accept = accept;
    this.fill = fill;
  }

  /** @param {Effect | Call} effect @returns {Effect} */
  static of(effect) {
    return effect instanceof Effect ? effect : new Effect(effect);
  }
}

/** @param {Uint8Array | string} data @returns {Uint8Array} */
export function toBytes(data) {
  return typeof data === "string" ? new TextEncoder().encode(data) : data;
}

export class Reply {
  /** @param {number} status The HTTP status or the exit code.
   * @param {Uint8Array | string} [body] The response body or standard output.
   * @param {Uint8Array | string} [stderr] @param {[string, string][]} [headers] */
  constructor(status, body = "", stderr = "", headers = []) {
    this.status = status;
    this.body = toBytes(body);
    this.stderr = toBytes(stderr);
    this.headers = headers;
  }

  /** @returns {string} */
  get text() {
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(this.body);
  }

  /** @returns {Json} */
  json() {
    try {
      return JSON.parse(this.text);
    } catch (error) {
      throw new Problem(`the reply (status ${this.status}) is not the JSON expected: ${error}`);
    }
  }

  /** @param {string} name @returns {string | undefined} */
  header(name) {
    return this.headers.find(([key]) => key === name.toLowerCase())?.[1];
  }

  /** The end of standard error, or else of the body, for an error message.
   * @returns {string} */
  complaint() {
    return (new TextDecoder().decode(this.stderr).trim() || this.text.trim()).slice(-2000) || "(no output)";
  }
}

/** Throws unless the reply is a success for this call.
 * @param {Effect | Call} sent @param {Reply} reply @returns {Reply} */
export function check(sent, reply) {
  const { call, accept } = Effect.of(sent);
  const { status } = reply;
  if (accept.includes(status) || (call instanceof Command ? status === 0 : status >= 200 && status < 300)) return reply;
  const what =
    call instanceof Command
      ? `\`${call.name}\` exited with`
      : `${call.method} /${call.path.map(String).join("/")} answered`;
  throw new Problem(`${what} ${status}: ${reply.complaint()}`);
}
