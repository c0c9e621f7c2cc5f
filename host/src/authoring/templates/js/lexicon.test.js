import assert from "node:assert/strict";
import { test } from "node:test";

import lexicon from "./lexicon.js";
import { Problem, Reply } from "./sdk/src/index.js";
import * as testing from "./sdk/src/testing.js";

const plan = (reply) => testing.plan(lexicon, "note", { path: "a.txt", text: "hello" }, () => reply);

test("an absent file is written", async () => {
  const change = await plan(new Reply(1, "", "cat: a.txt: No such file or directory"));
  assert.deepEqual([change.action, change.effects[0].name], ["create", "write"]);
});

test("a matching file is left alone", async () => {
  assert.equal((await plan(new Reply(0, "hello"))).action, "keep");
});

test("an unreadable file is not taken for an absent one", async () => {
  await assert.rejects(plan(new Reply(1, "", "cat: a.txt: Permission denied")), Problem);
});
