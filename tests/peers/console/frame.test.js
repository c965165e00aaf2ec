// The navigation, the first page, and how both follow the settings.
import assert from "node:assert/strict";
import { ANA, call, eventually, inConsole, reloadWith } from "./harness.js";
import { inspect } from "./inspect.js";

const BOSS = "the-token-of-the-boss";
const MANAGER = `keys.boss = { token = "${BOSS}", tools = ["*"], admin = true, manage = true }\n`;
const links = (page) => page.locator("#pages a").allTextContents();

inConsole("a user has links only to what they can use, in a menu on a phone", async ({ page, open, see, button }) => {
  await page.setViewportSize({ width: 390, height: 780 });
  await open("", ANA);
  await see("Choose a tool");
  assert.deepEqual(await links(page), ["Tools", "Code", "Chat", "Connect"]);
  await button("Menu").click();
  await page.getByRole("link", { name: "Connect", exact: true }).click();
  await see("Agent Studio");
  assert.ok(await page.locator("#pages").isHidden());
});

inConsole("chat, views and accounts appear once the settings have them", async ({ page, open, go, see, field }) => {
  await reloadWith((settings) => settings.replace("chat = true", "chat = false"));
  await open("#tools/py__write");
  await field("text").fill("a draft");
  await go("#chat");
  await see("Chat is off");
  await reloadWith((settings) => `${settings}mine = { url = "http://127.0.0.1:1/mcp", oauth.per_caller = true }`);
  await field("Message").waitFor();
  assert.ok((await links(page)).includes("Accounts"));
  await go("#tools/py__write");
  await eventually(async () => (await field("View").textContent()).includes("View: mine"));
  assert.equal(await field("text").inputValue(), "a draft");
});

inConsole("an empty gateway opens on what to do first", async ({ page, open, see, region }) => {
  await reloadWith(() => 'store.url = "sqlite:store.db"');
  await open("");
  await see("toolgate add", region("First steps"));
  await inspect(page, "first-steps");
});

inConsole("a manager opens on what needs attention", async ({ page, open, see, button, region }) => {
  const approval = '{ tools = ["py__pay"], approve = ["key:boss"] }, ';
  await reloadWith(
    (settings) =>
      `${MANAGER}approvals.wait_secs = 0\nkeys.cy = { token = "cy", tools = ["*"], per_day = 1 }\n` +
      settings.replace("rules = [", `rules = [${approval}{ tools = ["ts__pain"], confirm = true }, `),
  );
  await call("calculator", { a: 1, b: 1, operation: "add" }, "cy");
  await call("py__pay", { payment: { kind: "refund", cents: 5 } }, ANA);
  await call("ts__paint", {});
  await open("", BOSS);
  await see("sequential_thinking: down", region("Failing servers"));
  await see("py__pay by key:ana", region("Waiting approvals"));
  await see("ts__paint", region("Withheld tools"));
  await see("key:cy: 1 of 1", region("Near their quota"));
  await inspect(page, "overview");
  await page.setViewportSize({ width: 390, height: 780 });
  await button("Menu").click();
  await inspect(page, "menu");
});

inConsole("a manager saves the editor's script as a tool", async ({ page, open, field, button, see }) => {
  await reloadWith((settings) => MANAGER + settings);
  await open("#code", BOSS);
  await field("Script").fill("return (");
  await button("Save as a tool").click();
  await field("Name").fill("answer");
  await field("Description").fill("Answers");
  await button("Save").click();
  await see("SyntaxError", page.getByRole("dialog"));
  await field("Code").fill("return 42");
  await button("Save").click();
  await page.getByRole("row", { name: /answer Answers/ }).waitFor();
  assert.equal((await call("answer", {})).result.content[0].text, "42");
});
