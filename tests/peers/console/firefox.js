// The console's main path in Firefox: sign in, run a tool and a script, chat, and find the call.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { firefox } from "playwright-core";

const { GATEWAY, TOKEN } = process.env;
const browser = await firefox.launch({
  channel: "moz-firefox",
  executablePath: execSync("command -v firefox-esr").toString().trim(),
  proxy: { server: "http://127.0.0.1:1", bypass: "127.0.0.1" },
});
try {
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  const field = (label) => page.getByLabel(label, { exact: true }).filter({ visible: true });
  const see = (text) => page.getByText(text).filter({ visible: true }).first().waitFor();
  const follow = (name) => page.getByRole("link", { name, exact: true }).click();
  const enter = async (label, text, key = "Enter") => {
    await field(label).fill(text);
    await field(label).press(key);
  };

  await page.goto(`${GATEWAY}/console/#tools/py__count`);
  await enter("Access token", TOKEN);
  await enter("number", "1234567890123456789");
  await see(/"number": ?1234567890123456789/);
  await follow("Code");
  await enter("Script", "return 6 * 7", "Control+Enter");
  await see(/^42$/);
  writeFileSync("replies.json", JSON.stringify([{ pieces: [{ content: "Hello, **Firefox**" }] }]));
  await follow("Chat");
  await enter("Message", "Hello");
  await page.locator("strong", { hasText: "Firefox" }).waitFor();
  await follow("Activity");
  await field("Text in the arguments").fill("4567890123");
  await page.locator("mark", { hasText: "4567890123" }).waitFor();
  await follow("Overview");
  await see("sequential_thinking: down");
  assert.deepEqual(errors, []);
} finally {
  await browser.close();
}
