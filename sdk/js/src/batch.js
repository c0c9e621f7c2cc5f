// Collects what a batch's resources are waiting on, and sends it to the host together.

import { Problem } from "./problem.js";
import { hostCall } from "./subject.js";

/** @import * as wit from "./wit.js" */
/** @template Q, A
 * @typedef {{handle: wit.Subject, asked: Q, resolve: (answer: A) => void, reject: (error: unknown) => void}} Waiter */

export class Batch {
  #broker;
  #isScheduled = false;
  /** @type {Waiter<number, wit.Reply>[]} */
  #effects = [];
  /** @type {Waiter<wit.Call, wit.Reply>[]} */
  #queries = [];
  /** @type {Waiter<{left: number, reason: string}, void>[]} */
  #sleepers = [];

  /** @param {wit.Broker} broker */
  constructor(broker) {
    this.#broker = broker;
  }

  /** @param {wit.Subject} handle @param {wit.Call} call @returns {Promise<wit.Reply>} */
  query(handle, call) {
    return this.#enqueue(this.#queries, handle, call);
  }

  /** @param {wit.Subject} handle @param {number} effect @returns {Promise<wit.Reply>} */
  perform(handle, effect) {
    return this.#enqueue(this.#effects, handle, effect);
  }

  /** @param {wit.Subject} handle @param {number} left @param {string} reason @returns {Promise<void>} */
  sleep(handle, left, reason) {
    return this.#enqueue(this.#sleepers, handle, { left, reason });
  }

  /** @template Q, A @param {Waiter<Q, A>[]} queue @param {wit.Subject} handle @param {Q} asked @returns {Promise<A>} */
  #enqueue(queue, handle, asked) {
    this.#schedule();
    return new Promise((resolve, reject) => queue.push({ handle, asked, resolve, reject }));
  }

  /** A timer fires only once every resource has run as far as it can.
   * @returns {void} */
  #schedule() {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setTimeout(() => {
      this.#isScheduled = false;
      if (this.#effects.length > 0) answer(this.#effects.splice(0), (effects) => this.#broker.perform(effects));
      else if (this.#queries.length > 0) answer(this.#queries.splice(0), (calls) => this.#queryOnce(calls));
      else this.#sleepUntilFirstWakes();
      if (this.#queries.length + this.#sleepers.length > 0) this.#schedule();
    }, 0);
  }

  /** Equal requests, such as a list that every resource looks through, are sent once.
   * @param {[wit.Subject, wit.Call][]} calls @returns {(wit.Result<wit.Reply> | undefined)[]} */
  #queryOnce(calls) {
    /** @type {Map<string | number, number>} */
    const places = new Map();
    /** @type {[wit.Subject, wit.Call][]} */
    const distinct = [];
    const positions = calls.map(([handle, call], index) => {
      const key = call.tag === "http" ? JSON.stringify(call) : index;
      const place = places.get(key) ?? distinct.push([handle, call]) - 1;
      places.set(key, place);
      return place;
    });
    const answers = this.#broker.query(distinct);
    return positions.map((position) => answers[position]);
  }

  /** @returns {void} */
  #sleepUntilFirstWakes() {
    const sleepers = this.#sleepers.splice(0).sort((a, b) => a.asked.left - b.asked.left);
    if (!sleepers[0]) return;
    const { handle, asked: { left: slept, reason } } = sleepers[0];
    try {
      hostCall(() => handle.wait(slept, reason));
    } catch (error) {
      sleepers.forEach((sleeper) => sleeper.reject(error));
      return;
    }
    for (const sleeper of sleepers) {
      sleeper.asked.left -= slept;
      if (sleeper.asked.left > 0) this.#sleepers.push(sleeper);
      else sleeper.resolve();
    }
  }
}

/** @template Q @param {Waiter<Q, wit.Reply>[]} waiters
 * @param {(asked: [wit.Subject, Q][]) => (wit.Result<wit.Reply> | undefined)[]} send @returns {void} */
function answer(waiters, send) {
  try {
    send(waiters.map(({ handle, asked }) => [handle, asked])).forEach((result, index) => {
      if (result?.tag === "ok") waiters[index]?.resolve(result.val);
      else waiters[index]?.reject(new Problem(result?.val.message ?? "the host gave no answer", result?.val));
    });
  } catch (error) {
    waiters.forEach((waiter) => waiter.reject(error));
  }
}
