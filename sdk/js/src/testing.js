// Plans a resource under Node, for unit tests. `lectern lexicon test` covers the rest.

import { toBytes } from "./call.js";
import { Problem } from "./problem.js";
import { Subject } from "./subject.js";
import { receiveCall, sendValue } from "./wire.js";

/** @import { Call, Reply } from "./call.js" */
/** @import { Change, Hole } from "./change.js" */
/** @import { Lexicon } from "./lexicon.js" */
/** @import { Options } from "./subject.js" */
/** @import { Json } from "./value.js" */

/** @returns {never} */
function needsHost() {
  throw new Error("only `lectern lexicon test` can run this");
}

/** @param {Lexicon} lexicon @param {string} kind @param {Json} fields
 * @param {(call: Call) => Reply} answer Stands in for the world: it gives the reply to each read call.
 * @param {{deleting?: boolean, recorded?: Json, config?: Json, options?: Partial<Options>,
 *   files?: Record<string, string | Uint8Array>}} [more]
 * @returns {Promise<Change | Hole>} */
export function plan(lexicon, kind, fields, answer, { deleting, recorded, config = {}, options, files = {} } = {}) {
  const context = { stack: "test", environment: "default", lexicon: "test", config: JSON.stringify(config) };
  /** @type {import("./wit.js").Subject} */
  const handle = {
    address: () => "test",
    kind: () => kind,
    intent: () => (deleting ? "destroy" : "converge"),
    desired: () => sendValue(fields),
    recorded: () => (recorded === undefined ? undefined : sendValue(recorded)),
    options: () => JSON.stringify({ ignore: [], machine: { name: "local", local: true, sudo: false }, ...options }),
    keyedDigest: (data) => `hmac:${data.join(".")}`,
    readFile: (path) => (files[path] === undefined ? undefined : toBytes(files[path])),
    note: () => {},
    warn: () => {},
    ...{ walk: needsHost, spawn: needsHost, start: needsHost, wait: needsHost, checkpoint: needsHost, finish: needsHost },
  };
  const subject = new Subject(context, handle, {
    query: async (_, call) => answer(receiveCall(call)),
    perform: () => Promise.reject(new Problem("a plan only reads", { kind: "denied" })),
    sleep: async () => {},
  });
  return lexicon.plan(subject);
}
