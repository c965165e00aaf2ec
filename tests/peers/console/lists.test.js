// Finding a tool, resource or prompt.
import assert from "node:assert/strict";
import { eventually, inConsole, reloadWith } from "./harness.js";

const names = (page) => page.locator(".entries a > span").allInnerTexts();
const listed = (page, wanted) => eventually(async () => String(await names(page)) === String(wanted));

inConsole("the filter matches words of names and descriptions", async ({ page, open, field, see }) => {
  await open("");
  await field("Filter the tools").fill("pull request");
  await listed(page, ["ts__create_pull_request"]);
  await see(/^1 tool, \d+ B of definitions/);
  await field("Filter the tools").fill("Customer");
  await listed(page, ["ts__find"]);
  await field("Filter the tools").fill("find");
  assert.deepEqual((await names(page)).slice(0, 3), ["ts__find", "find_duplicates", "ts__a_find_all"]);
  await field("Filter the tools").fill("zebra");
  await see("No tool matches “zebra”");
});

inConsole("a link to a missing tool gets a message", async ({ open, see, button }) => {
  await open("#tools/py__absent");
  await see("There is no tool named “py__absent”");
  assert.equal(await button("Run").count(), 0);
});

inConsole("a slow upstream holds nothing up, and the list is kept current", async ({ page, open, go, see, run }) => {
  const slow = `slow = { command = "node", args = ["${process.env.SERVERS}/media.js", "12000"] }`;
  await reloadWith((settings) => settings + slow);
  await open("#tools/calculator");
  await see("Arguments");
  await see("Waiting for the upstreams");
  await go("#tools/slow__grow");
  await see("slow__grow", page.getByRole("heading"));
  await run();
  await page.getByRole("link", { name: "slow__grown" }).waitFor();
});

inConsole("a view shows its own tools", async ({ page, open, field }) => {
  await open("");
  await field("View").selectOption("support");
  await listed(page, ["calculator", "py__order"]);
});

inConsole("a resource is read, and a prompt is got", async ({ page, open, field, button, see }) => {
  await open("#resources");
  await page.getByRole("link", { name: /notes:.*title/ }).click();
  await field("folder").fill("drafts");
  await button("Read").click();
  await see("The title of drafts");
  await page.getByRole("link", { name: "Prompts" }).click();
  await page.getByRole("link", { name: "py__review" }).click();
  await field("code").fill("x = 1");
  await button("Get").click();
  await see("Please review x = 1");
});
