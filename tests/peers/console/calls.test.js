// Running, stopping and answering a call, and reading its result.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { ANA, GATEWAY, eventually, focused, inConsole, received, release, reloadWith } from "./harness.js";
import { inspect } from "./inspect.js";

inConsole("each kind of result is shown or offered", async ({ page, open, go, run, see, button }) => {
  await open("#tools/ts__gallery");
  await run();
  await page.getByRole("link", { name: "https://example.com/report" }).waitFor();
  assert.equal(await page.getByText("Open as a resource").count(), 0);
  await eventually(() => page.getByAltText("The returned image").evaluate((image) => image.naturalWidth === 60));
  await eventually(() => page.locator("audio").evaluate((audio) => audio.readyState > 0));
  const [download] = await Promise.all([page.waitForEvent("download"), button("Download my page.html").click()]);
  assert.match(readFileSync(await download.path(), "utf8"), /^<img src=x/);
  await go("#tools/ts__structured");
  await see("ts__structured", page.getByRole("heading"));
  await run();
  await see('"degrees": 21');
});

inConsole("an upstream's text stays text", async ({ page, open, run, see, button, region }) => {
  await open("#tools/ts__hostile");
  await see("Bold", page.locator("strong"));
  await run();
  await button("Show as Markdown").click();
  await see("<script>", region("Result").locator(".markdown"));
  assert.equal(await page.locator("main :is(script, img, [href^=javascript])").count(), 0);
});

inConsole("a double click is one call, or one stop", async ({ page, open, go, see, button, clipboard }) => {
  await open("#tools/ts__structured");
  await button("Run").dblclick({ delay: 200 });
  await see(/^Done in/);
  await go("#tools/ts__wait_1");
  await see("ts__wait_1", page.getByRole("heading"));
  await page.evaluate("navigator.clipboard.writeText('as before')");
  await button("Run").click();
  await see("Nearly there");
  await button("Stop").dblclick({ delay: 100 });
  await see("It may still finish");
  assert.deepEqual([received().length, await clipboard()], [2, "as before"]);
});

inConsole("progress is a bar, and an old result is dimmed", async ({ page, open, see, button, region }) => {
  await open("#tools/ts__wait_2");
  await button("Run").click();
  await see("67% Nearly there");
  assert.equal(await page.getByRole("progressbar").evaluate((bar) => bar.position.toFixed(2)), "0.67");
  release();
  await see("Waited");
  await page.route("**/messages?*", () => {});
  await button("Run").click();
  await see("result of an earlier run");
  assert.match(await region("Result").getAttribute("class"), /stale/);
  await button("Stop").click();
  await see(/^Stopped$/);
});

inConsole("seven slow calls all start", async ({ page, open, see, button }) => {
  await open("");
  for (let number = 1; number <= 7; number++) {
    await page.getByRole("link", { name: `ts__wait_${number}` }).click();
    await see(`ts__wait_${number}`, page.getByRole("heading"));
    await button("Run").click();
  }
  await eventually(() => received().length === 7);
  assert.equal(await page.getByText("running", { exact: true }).count(), 7);
  release();
  await see("Waited");
});

inConsole("a call works where the stream cannot be had", async ({ page, open, run, see }) => {
  await page.route("**/sse", (route) => route.fulfill({ status: 503 }));
  await open("#tools/ts__structured");
  await run();
  await see('"degrees": 21');
});

inConsole("a tool's questions are answered", async ({ open, field, see, button, region }) => {
  const own = `own = { command = "node", args = ["${process.env.SERVERS}/media.js"], sessions = "client" }`;
  await reloadWith((settings) => settings + own);
  await open("#tools/own__ask");
  await button("Run").click();
  await field("name").fill("Ana");
  await button("Accept").click();
  await see("Name a colour");
  await field("Your reply, in the model's place").fill("Teal");
  await button("Accept").click();
  await see("Teal", region("Result"));
  assert.deepEqual(received()[1], { action: "accept", content: { name: "Ana", age: 30 } });
});

inConsole("a rule's confirmation is declined, and accepted", async ({ page, open, field, see, button }) => {
  await open("#tools/py__plant", ANA);
  await field("label").fill("oak");
  await button("Run").click();
  await see('"label":"oak"', page.getByRole("dialog"));
  await button("Decline").click();
  await see("did not confirm");
  await button("Run").click();
  await button("Accept").click();
  await see(/^Done in/);
  assert.equal(received().length, 1);
});

inConsole(
  "Ctrl+Enter runs a tool that was just chosen, and Stop keeps the focus",
  async ({ page, open, enter, see, button }) => {
    await open("");
    await page.getByRole("link", { name: "ts__wait_3" }).waitFor();
    await enter("Filter the tools", "wait_3");
    await see("ts__wait_3", page.getByRole("heading"));
    await page.keyboard.press("Control+Enter");
    await see("Nearly there");
    await button("Stop").press("Enter");
    await see(/^Stopped$/);
    assert.equal(await focused(page), "Stop");
  },
);

inConsole("a call works in each of seven tabs", async ({ page, open, run }) => {
  await open("#tools/ts__structured");
  await run();
  const tabs = [page];
  for (let more = 0; more < 6; more++) {
    const [tab] = await Promise.all([page.context().waitForEvent("page"), page.evaluate("void open(location.href)")]);
    await tab.getByRole("button", { name: "Run", exact: true }).click();
    await tab.getByText(/^Done in/).waitFor();
    tabs.push(tab);
  }
  for (const tab of tabs) await tab.getByRole("button", { name: "Run", exact: true }).click();
  await eventually(() => received().length === 14);
});

inConsole("Accept opens the page that a tool asks for", async ({ page, open, field, see, button, region }) => {
  const own = `own = { command = "node", args = ["${process.env.SERVERS}/media.js"], sessions = "client" }`;
  await reloadWith((settings) => settings + own);
  await open("#tools/own__visit");
  await field("url").fill(`${GATEWAY}/health`);
  await button("Run").click();
  const [opened] = await Promise.all([page.context().waitForEvent("page"), button("Accept").click()]);
  await opened.waitForURL(`${GATEWAY}/health`);
  await see("accept", region("Result"));
});

inConsole("the editor runs a script, and shows each of its calls", async ({ page, open, field, see, run, region }) => {
  await open("#code");
  await field("Script").fill('await tools.py__write({ text: "<b>" });\nreturn tools.ts__structured()');
  await run();
  await see('{"degrees":21}', region("Result"));
  assert.match(await field("Calls of the script").innerText(), /^py__write\({"text":"<b>"}\): ok.*\nts__structured/);
  await inspect(page, "code");
  await page.reload();
  assert.match(await field("Script").inputValue(), /py__write/);
});
