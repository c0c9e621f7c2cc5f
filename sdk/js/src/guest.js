// The exported batch interface, on top of a lexicon's per-resource functions.

import { Batch } from "./batch.js";
import { Problem } from "./problem.js";
import { Subject } from "./subject.js";
import { receiveChange, sendOutcome, sendPlanned, sendValue } from "./wire.js";

/** @import { Lexicon } from "./lexicon.js" */
/** @import * as wit from "./wit.js" */

/** @param {Lexicon} lexicon @param {wit.Broker} broker @returns {wit.Reconciler} */
export function reconcilerOf(lexicon, broker) {
  // This happens while the component is built, so a mistake in a kind's fields fails the build.
  const manifest = JSON.stringify(lexicon.manifest());
  const batch = new Batch(broker);

  /** An exception fails its own resource and no other.
   * @type {<T>(context: wit.Context, handle: wit.Subject, work: (subject: Subject) => Promise<T>)
   *   => Promise<wit.Result<T>>} */
  const attempt = async (context, handle, work) => {
    try {
      return { tag: "ok", val: await work(new Subject(context, handle, batch)) };
    } catch (error) {
      if (error instanceof Error && !(error instanceof Problem)) broker.log(`${error}\n${error.stack}`);
      const { kind, message, field, hint } = Problem.of(error);
      return { tag: "err", val: { kind, message, field, hint } };
    }
  };
  /** @type {<T>(work: (subject: Subject) => Promise<T>)
   *   => (context: wit.Context, handles: wit.Subject[]) => Promise<wit.Result<T>[]>} */
  const each = (work) => (context, handles) => Promise.all(handles.map((handle) => attempt(context, handle, work)));
  /** @type {<T>(context: wit.Context, scope: wit.Subject, work: (subject: Subject) => Promise<T>) => Promise<T>} */
  const only = async (context, scope, work) => {
    const result = await attempt(context, scope, work);
    if (result.tag === "ok") return result.val;
    throw Object.assign(new Error(result.val.message), { payload: result.val });
  };

  return {
    describe: () => manifest,
    inspect: each(async (subject) => lexicon.inspect(subject)),
    plan: each(async (subject) => sendPlanned(await lexicon.plan(subject))),
    outputs: each(async (subject) => sendValue(await lexicon.outputs(subject))),
    async apply(context, work) {
      const applying = work.map(async ([handle, change]) => {
        /** @type {(subject: Subject) => Promise<wit.Outcome>} */
        const apply = async (subject) => sendOutcome(await lexicon.apply(subject, receiveChange(change)));
        handle.finish(await attempt(context, handle, apply));
      });
      await Promise.all(applying);
    },
    discover: (context, scope) =>
      only(context, scope, async (subject) => {
        const { discover } = lexicon.definition;
        if (!discover) throw new Problem("this lexicon cannot list what a stack owns", { kind: "invalid" });
        const found = await discover(subject);
        return found.map((it) => ({ ...it, declaration: sendValue(it.declaration), recorded: sendValue(it.recorded) }));
      }),
    convert: (context, scope, path) =>
      only(context, scope, async (subject) => {
        const { converts } = lexicon.definition;
        if (!converts) throw new Problem("this lexicon has nothing to import", { kind: "invalid" });
        return JSON.stringify(await converts[1](subject, path));
      }),
  };
}
