// The console's main path in Firefox: sign in, run a tool and a script, chat, and find the call.
/* global document -- The functions that name it run in the page. */
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { writeFileSync } from "node:fs";
// Playwright sends commands that Debian's Firefox does not have.
import { launch } from "puppeteer-core";

const { GATEWAY, TOKEN } = process.env;
const NOWHERE = { "network.proxy.type": 1 };
for (const scheme of ["http", "ssl"]) {
  NOWHERE[`network.proxy.${scheme}`] = "127.0.0.1";
  NOWHERE[`network.proxy.${scheme}_port`] = 1;
}
const browser = await launch({
  browser: "firefox",
  executablePath: execSync("command -v firefox-esr").toString().trim(),
  extraPrefsFirefox: NOWHERE,
  defaultViewport: { width: 1240, height: 780 },
  timeout: 120_000,
});
try {
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  const see = (text, selector = "main") =>
    page.waitForFunction(
      (text, selector) => [...document.querySelectorAll(selector)].some((it) => it.innerText.includes(text)),
      {},
      text,
      selector,
    );
  const follow = (name) => page.locator(`#pages a::-p-text(${name})`).click();
  const enter = async (label, text, ...keys) => {
    const field = await page.waitForFunction(
      (label) =>
        [...document.querySelectorAll("input, textarea")].find(
          (it) => it.checkVisibility() && (it.ariaLabel ?? it.labels[0]?.innerText ?? "").startsWith(label),
        ),
      {},
      label,
    );
    await field.evaluate((it) => it.select());
    await field.type(text);
    for (const key of keys) await page.keyboard.down(key);
    for (const key of keys) await page.keyboard.up(key);
  };

  await page.goto(`${GATEWAY}/console/#tools/py__count`);
  await enter("Access token", TOKEN, "Enter");
  await enter("number", "1234567890123456789", "Enter");
  await see("1234567890123456789", "[aria-label=Result]");
  await follow("Code");
  await enter("Script", "return 6 * 7000", "Control", "Enter");
  await see("42000");
  writeFileSync("replies.json", JSON.stringify([{ pieces: [{ content: "Hello, **Firefox**" }] }]));
  await follow("Chat");
  await enter("Message", "Hello", "Enter");
  await see("Firefox", "strong");
  await follow("Activity");
  await enter("Text in the arguments", "4567890123");
  await see("4567890123", "mark");
  await follow("Overview");
  await see("sequential_thinking: down");
  assert.deepEqual(errors, []);
} finally {
  await browser.close();
}
