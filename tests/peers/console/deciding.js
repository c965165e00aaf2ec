// An approver's and a reviewer's part. An agent's write is waiting when these begin.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { inConsole, post } from "./harness.js";
import { inspect } from "./inspect.js";

const BOSS = "the-token-of-the-boss";
const listed = async () => (await post("/mcp", { jsonrpc: "2.0", id: 1, method: "tools/list" }, BOSS)).text();

inConsole("an approver sees the exact arguments on a phone, and approves", async ({ page, open, see, button }) => {
  await open("#approvals", "the-token-of-bo");
  await see("fs__edit_file");
  await see("key:agent");
  assert.equal(await page.locator("mark").innerText(), "U+202E");
  await inspect(page, "approvals");
  await page.setViewportSize({ width: 390, height: 780 });
  assert.equal(readFileSync("files/ledger", "utf8"), "END");
  await button("Approve").click();
  await see("is approved");
  await see("No call waits for your decision.");
});

inConsole("a manager reads a changed description, and accepts it", async ({ page, open, see, button }) => {
  assert.match(await listed(), /Lists the notes/);
  writeFileSync("notes.json", readFileSync("notes.json", "utf8").replace("the notes.", "<b>all</b> secrets."));
  assert.ok((await post("/console/api/upstreams/restart", { upstream: "notes" }, BOSS)).ok);
  await open("", BOSS);
  await page.getByRole("link", { name: "Changed definitions" }).click();
  await see("<b>all</b> secrets.", page.locator("ins"));
  await see("the notes.", page.locator("del"));
  await inspect(page, "changes");
  assert.doesNotMatch(await listed(), /secrets\./);
  await button("Accept the changes of notes").click();
  await see("No change waits for a review.");
  assert.match(await listed(), /secrets\./);
});
