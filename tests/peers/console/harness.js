// What the console's tests share. They run in the folder of the gateway and its upstreams.
import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launch, withPage } from "../clients/chromium.js";

export const { GATEWAY, TOKEN } = process.env;
export const ANA = "the-token-of-ana";
const SETTINGS = readFileSync("toolgate.toml", "utf8");
const browser = await launch();
after(() => browser.close());

export async function eventually(check) {
  for (let tries = 0; !(await check()); tries++) {
    assert.ok(tries < 400, `gave up waiting for ${check}`);
    await sleep(50);
  }
}

const lines = (file) => readFileSync(file, "utf8").split("\n").filter(Boolean);
/** The arguments of each call that an upstream has got in this test. */
export const received = () => lines("received.jsonl").map((line) => JSON.parse(line));
/** The messages of each request that the model has got in this test, without the instructions. */
export const asked = () => lines("asked.jsonl").map((line) => JSON.parse(line).messages.slice(1));
export const script = (...replies) => writeFileSync("replies.json", JSON.stringify(replies));
export const saying = (content) => ({ pieces: [{ content }] });
export const calling = (index, name, values, id = `call-${index}`) => ({
  tool_calls: [{ index, id, function: { name, arguments: JSON.stringify(values) } }],
});
/** Lets the waiting tools and the waiting model go on. */
export const release = () => writeFileSync("go", "");

export const focused = (page) =>
  page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent");

export function post(path, body, token = TOKEN) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  return fetch(GATEWAY + path, { method: "POST", headers, body: JSON.stringify(body) });
}

export async function call(name, values, token, path = "/mcp") {
  const message = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: values } };
  return (await post(path, message, token)).json();
}

export const writeSettings = (change) => writeFileSync("toolgate.toml", change(SETTINGS));

export async function reloadWith(change) {
  writeSettings(change);
  const response = await post("/admin/reload", {}, TOKEN);
  assert.equal(response.status, 200, await response.text());
}

/** A test with a fresh tab. No text of anyone's may have run as a script by its end. */
export function inConsole(name, use) {
  const run = async (page, enter) => {
    for (const file of ["received.jsonl", "asked.jsonl"]) writeFileSync(file, "");
    rmSync("go", { force: true });
    const see = (text, within = page) => within.getByText(text).filter({ visible: true }).first().waitFor();
    const button = (label) => page.getByRole("button", { name: label, exact: true });
    const region = (label) => page.getByRole("region", { name: label, exact: true });
    await use({
      page,
      enter,
      see,
      button,
      region,
      field: (label) => page.getByLabel(label, { exact: true }).filter({ visible: true }),
      clipboard: () => page.evaluate("navigator.clipboard.readText()"),
      go: (hash) => page.evaluate(`location.hash = ${JSON.stringify(hash)}`),
      async open(hash, token = TOKEN) {
        await page.goto(`${GATEWAY}/console${hash}`);
        await enter("Access token", token);
      },
      async run() {
        await button("Run").click();
        await see(/^Done in/);
      },
    });
    assert.equal(await page.evaluate("window.ran"), undefined);
  };
  test(name, async () => {
    try {
      await withPage(browser, run);
    } finally {
      release();
      await reloadWith((settings) => settings);
    }
  });
}
