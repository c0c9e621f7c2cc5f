// One resource, and everything that can be done on its behalf.

import { check, Reply, toBytes } from "./call.js";
import { Problem } from "./problem.js";
import { plain } from "./value.js";
import { receiveReply, receiveValue, sendRead, sendText, sendValue } from "./wire.js";

/** @import { Call, Command } from "./call.js" */
/** @import { Change } from "./change.js" */
/** @import { Input, Json } from "./value.js" */
/** @import * as wit from "./wit.js" */

/** A resource's circumstances; `wit/options.schema.json` explains each.
 * @typedef {{adopt: boolean, ignore: string[], created: boolean, declaration_changed: boolean, interrupted: boolean,
 *   triggered: boolean, upstream_changing: boolean, machine_changing: boolean, lexicon_changing?: boolean,
 *   validating?: boolean, import?: Json, recorded_version?: number,
 *   machine: {name: string, local: boolean, sudo: boolean}, operation: {name: string, args: Json} | null}} Options */

/** A running command. Reading it holds up the batch, so mark the kind `solo`.
 * @typedef {object} Child
 * @property {() => Uint8Array} read The next piece of standard output; empty at its end.
 * @property {() => Reply} wait Waits for the end. The reply's body is the output not yet read. */

/** @typedef {object} Host
 * @property {(handle: wit.Subject, call: wit.Call) => Promise<wit.Reply>} query
 * @property {(handle: wit.Subject, effect: number) => Promise<wit.Reply>} perform
 * @property {(handle: wit.Subject, milliseconds: number, reason: string) => Promise<void>} sleep */

/** The bindings throw a refusal as an error with a payload.
 * @template T @param {() => T} call @returns {T} */
export function hostCall(call) {
  try {
    return call();
  } catch (error) {
    const problem = /** @type {{payload?: wit.Problem}} */ (error).payload;
    throw problem ? new Problem(problem.message, problem) : error;
  }
}

/** @param {wit.Child} child @returns {Child} */
function wrapChild(child) {
  return { read: () => hostCall(() => child.read()), wait: () => receiveReply(hostCall(() => child.wait())) };
}

/** Calls that get no reply throw a `Problem`. Any status or exit code is a reply. */
export class Subject {
  #handle;
  #host;

  /** @param {wit.Context} context @param {wit.Subject} handle @param {Host} host */
  constructor(context, handle, host) {
    this.#handle = handle;
    this.#host = host;
    this.address = handle.address();
    this.kind = handle.kind();
    this.intent = handle.intent();
    this.isDeleting = this.intent !== "converge";
    /** The declaration, with its marks. */
    this.desired = receiveValue(handle.desired());
    /** What the last apply or checkpoint recorded, or null. */
    this.recorded = receiveValue(handle.recorded());
    /** @type {Options} */
    this.options = JSON.parse(handle.options());
    /** @type {{stack: string, environment: string, lexicon: string, config: Json}} */
    this.context = { ...context, config: JSON.parse(context.config) };
  }

  /** Whether `lifecycle.ignore` covers this field.
   * @param {string} pointer @returns {boolean} */
  ignores(pointer) {
    return this.options.ignore.some((ignored) => `${pointer}/`.startsWith(`${ignored}/`));
  }

  /** Makes a read call. Calls made before any is awaited travel together.
   * @param {Call} call @returns {Promise<Reply>} */
  query(call) {
    return this.#host.query(this.#handle, sendRead(call)).then(receiveReply);
  }

  /** Has the host carry out one approved effect.
   * @param {number} effect @returns {Promise<Reply>} */
  perform(effect) {
    return this.#host.perform(this.#handle, effect).then(receiveReply);
  }

  /** Performs a change's effects in order, and throws at the first that does not succeed.
   * @param {Change} change @returns {Promise<Reply[]>} */
  async performAll({ effects = [] }) {
    const answers = await Promise.all(effects.map((_, index) => this.perform(index).catch(Problem.of)));
    return effects.map((effect, index) => {
      const answer = answers[index];
      if (answer instanceof Reply) return check(effect, answer);
      throw answer;
    });
  }

  /** Sleeps while the batch's other resources go on. Throws when the run is cancelled.
   * @param {number} milliseconds @param {string} reason @returns {Promise<void>} */
  wait(milliseconds, reason) {
    return this.#host.sleep(this.#handle, Math.max(0, Math.ceil(milliseconds)), reason);
  }

  /** Starts a long read command.
   * @param {Command} command @returns {Child} */
  spawn(command) {
    return wrapChild(hostCall(() => this.#handle.spawn(/** @type {wit.Command} */ (sendRead(command).val))));
  }

  /** Like `spawn`, for an approved effect.
   * @param {number} effect @returns {Child} */
  start(effect) {
    return wrapChild(hostCall(() => this.#handle.start(effect)));
  }

  /** A project file, or undefined if it does not exist.
   * @param {Input<string>} path @returns {Uint8Array | undefined} */
  readFile(path) {
    return hostCall(() => this.#handle.readFile(sendText(path)));
  }

  /** A project path and what may be read under it, down to `depth` levels.
   * @param {Input<string>} path @param {{depth?: number, hashed?: boolean}} [more] @returns {wit.File[]} */
  walk(path, { depth, hashed = false } = {}) {
    return hostCall(() => this.#handle.walk(sendText(path), depth, hashed));
  }

  /** What a sensitive string becomes in `recorded`.
   * @param {Input<string | Uint8Array>} text @returns {string} */
  keyedDigest(text) {
    const bare = plain(text);
    return this.#handle.keyedDigest(toBytes(bare instanceof Uint8Array ? bare : sendText(bare)));
  }

  /** Durably records what exists so far, such as the id that a create returned.
   * @param {Json} recorded @returns {void} */
  checkpoint(recorded) {
    hostCall(() => this.#handle.checkpoint(sendValue(recorded)));
  }

  /** Reports progress.
   * @param {string} message @returns {void} */
  note(message) {
    this.#handle.note(String(message));
  }

  /** @param {string} message @returns {void} */
  warn(message) {
    this.#handle.warn(String(message));
  }
}
