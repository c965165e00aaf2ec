// Opens real Chromium, which can reach only this machine, and fails on any error of the page's own.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

export const launch = () =>
  chromium.launch({
    executablePath: execSync("command -v chromium").toString().trim(),
    chromiumSandbox: process.getuid() !== 0,
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });

/** Runs `use` with a new page, and with a function that fills a field and presses Enter. */
export async function withPage(browser, use) {
  const viewport = { width: 1240, height: 780 };
  const context = await browser.newContext({ viewport, permissions: ["clipboard-read", "clipboard-write"] });
  const page = await context.newPage();
  page.setDefaultTimeout(20_000);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.stack));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && errors.push(message.text()));
  const enter = async (label, text) => {
    await page.getByLabel(label, { exact: true }).fill(text);
    await page.keyboard.press("Enter");
  };
  try {
    await use(page, enter);
    assert.deepEqual(errors, []);
  } catch (error) {
    console.error(errors, (await page.locator("body").innerText()).slice(0, 3000));
    throw error;
  } finally {
    await context.close();
  }
}
