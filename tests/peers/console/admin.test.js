// The Activity and Upstreams pages.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { ANA, call, eventually, focused, inConsole, received, reloadWith, writeSettings } from "./harness.js";

const rowCount = (page, count) => eventually(async () => (await page.locator("tbody tr").count()) === count);

inConsole("a call appears, opens, and is loaded into its form", async ({ page, open, see, button, run, region }) => {
  await open("#activity");
  await see("No calls match");
  const values = {
    address: { street: "<script>ran=1</script>" },
    lines: [{ sku: "a", count: 1 }],
    payment: { kind: "invoice", days: 3 },
  };
  await call("py__order", values, ANA);
  await see("py__order", region("Busiest tools"));
  await see("key:ana", region("Busiest callers"));
  await see(/^1$/, region("Calls"));
  await page
    .getByRole("row", { name: /py__order key:ana ok/ })
    .getByRole("button")
    .click();
  await see("<script>", region("Arguments"));
  await see("slow", region("Result"));
  await button("Load into its form").click();
  await see("days");
  await run();
  assert.deepEqual(received()[1], received()[0]);
});

async function load({ page, button }, row) {
  await page.getByRole("row", { name: row }).first().getByRole("button").click();
  await button("Load into its form").click();
}

inConsole("a value that was redacted or cut must be entered again", async (tab) => {
  const { open, go, see, button, run, field } = tab;
  await open("#activity");
  for (const [text, mark] of [
    ['{"password": "hunter2"}', "text was redacted"],
    ["long ".repeat(1000), "text was cut"],
  ]) {
    await call("py__write", { text, label: mark }, ANA);
    const count = received().length;
    await tab.page.reload();
    await go("#activity");
    await eventually(
      async () => (await tab.page.getByRole("row", { name: /py__write key:ana ok/ }).count()) > count / 2,
    );
    await load(tab, /py__write key:ana ok/);
    await see(`${mark} in the record`);
    await button("Run").click();
    await see("Enter text again");
    assert.equal(received().length, count);
    await field("text").fill("entered again");
    await run();
    assert.deepEqual(received().at(-1), { text: "entered again", label: mark });
  }
});

inConsole("a pinned value is never shown as one that would be sent", async (tab) => {
  const { page, open, go, see, button, run } = tab;
  await call("py__write", { text: "a" }, "the-token-of-bo");
  await open("#activity");
  await load(tab, /py__write key:bo ok/);
  await button("Run").click();
  await see("label was set by a rule");
  await button("Go on without label").click();
  await run();
  assert.deepEqual(received().at(-1), { text: "a", label: "unset" });

  await reloadWith((settings) => settings.replace('["key:bo"], pin.label = "of bo"', '["*"], pin.label = "of all"'));
  await go("#activity");
  await page.reload();
  await load(tab, /py__write key:bo ok/);
  await see("A rule sets label for you");
  await button("JSON").click();
  assert.deepEqual(JSON.parse(await tab.field("Arguments as JSON").inputValue()), { text: "a" });
});

inConsole("the filters and pages find a refusal and its rule", async ({ page, open, see, button, field }) => {
  await call("calculator", { a: 101, b: 1, operation: "add" });
  await call("<img src=x onerror=ran=1>", {});
  for (let a = 0; a < 55; a++) await call("calculator", { a, b: 1, operation: "add" });
  await open("#activity");
  await field("Call").fill("calc");
  await page.waitForResponse(/activity\?call=\*calc/);
  await button("Older").press("Enter");
  await rowCount(page, 6);
  assert.equal(await focused(page), "Older");
  await page.reload();
  await see("Page 2");
  await page.getByRole("link", { name: "Connect" }).click();
  await page.goBack();
  await rowCount(page, 6);
  assert.equal(await field("Call").inputValue(), "calc");
  await field("Call").fill("");
  await field("Outcome").selectOption("failed");
  await rowCount(page, 2);
  await see("<img src=x");
  await page.getByRole("table").getByRole("button", { name: "calculator" }).click();
  await see("rules[1]", page.locator("dt:text('Deciding rule') + dd"));
});

inConsole("with the audit off there are recent calls, and no arguments", async ({ page, open, see, field }) => {
  await reloadWith((settings) => settings.replace("enabled = true", "enabled = false"));
  await call("py__pay", { payment: "private" }, ANA);
  await open("#activity");
  await see("set audit.enabled = true");
  await field("Call").fill("pay");
  await rowCount(page, 1);
  await page.getByRole("table").getByRole("button").click();
  await see("Not kept");
  assert.doesNotMatch(await page.content(), /private/);
});

inConsole("upstreams show their state, and one is restarted", async ({ page, open, see, button, region }) => {
  await open("#upstreams");
  await see(/cannot start/, region("sequential_thinking"));
  await see("disabled", region("archive"));
  await see(/^Since .* 6 tools · 3 sessions$/, region("py"));
  await region("ts").getByText("Recent stderr").click();
  await see(/^Last error, at \d.*cannot start/, region("sequential_thinking"));
  await see(/^\/absent$/, region("sequential_thinking"));
  await button("Restart sequential_thinking").press("Enter");
  await see("Restarted at", region("sequential_thinking"));
  assert.equal(await focused(page), "Restart sequential_thinking");
  await button("Restart ts").click();
  await see(/Process (\d+) <img.*\nProcess (?!\1 )/, region("ts"));
  await see(/^(ready|asleep)$/, region("ts"));
});

inConsole("a withheld tool is shown with its restriction", async ({ open, see, button, region }) => {
  await open("#upstreams");
  writeSettings((settings) => settings.replace('"py__plant"', '"py__plnat"'));
  await button("Reload the settings").click();
  await see(/py__plnat.*withheld.*py__plant/, region("py"));
});

inConsole("the settings are reloaded, or their mistake is shown", async ({ open, see, button, region }) => {
  await open("#upstreams");
  writeSettings((settings) => `${settings}added.comand = "a"`);
  await button("Reload the settings").click();
  await see(/old ones stay in force[^]*comand/);
  writeSettings((settings) => `${settings}added.command = "/absent"`);
  await button("Reload the settings").click();
  await see("down", region("added"));
});

inConsole("with no manager, the pages say how to make one", async ({ open, go, see }) => {
  await open("#servers");
  for (const page of ["servers", "access", "rules"]) {
    await go(`#${page}`);
    await see("No manager is set up");
    await see("toolgate key NAME --manage");
  }
});

inConsole(
  "a call is found by its arguments, by any case, by a list and by dates",
  async ({ page, open, see, field }) => {
    await call("py__write", { text: `${"filler ".repeat(90)}/srv/Budget.xlsx` }, ANA);
    await open("#activity");
    await field("Text in the arguments").fill("budget.xls");
    await rowCount(page, 1);
    await see("Budget.xls", page.getByRole("row", { name: /py__write key:ana/ }).locator("mark"));
    await field("Text in the arguments").fill("");
    for (const [typed, wanted] of Object.entries({
      WRITE: "py__write",
      reload: "reload",
      "ORDER, write": "py__order,py__write",
    })) {
      await field("Call").fill(typed);
      await eventually(
        async () => String([...new Set(await page.locator("tbody th").allInnerTexts())].sort()) === wanted,
      );
    }
    const daysAgo = (days) => new Date(Date.now() - days * 86_400_000).toLocaleDateString("sv");
    await field("Period").selectOption("dates");
    await field("First day").fill(daysAgo(45));
    await field("Last day").fill(daysAgo(44));
    await see("No calls match");
    await field("Last day").fill(daysAgo(0));
    await see("py__order", page.getByRole("table"));
    await page.reload();
    assert.equal(await field("First day").inputValue(), daysAgo(45));
  },
);

inConsole("a long search shows how far it has got", async ({ page, open, see }) => {
  const part = { audited: true, page: { records: [], next: "1-0", searched_to: "2020-01-01T12:00:00Z" } };
  await page.route(/activity\?.*before=&/, (route) => route.fulfill({ json: part }));
  await page.route(/activity\?.*before=1-0/, () => {});
  await open("#activity?contains=nowhere");
  await see(/Searching… So far back to .*2020/);
});

inConsole("a call through an upstream's view or a search view is loaded", async (tab) => {
  await tab.open("#activity");
  await call("count", { number: 71 }, ANA, "/mcp/py");
  await call("call_tool", { name: "py__count", arguments: { number: 72 } }, ANA, "/mcp/search");
  for (const number of [71, 72]) {
    await tab.go("#activity");
    await load(tab, new RegExp(`number: ${number}`));
    await eventually(async () => (await tab.field("number").inputValue()) === String(number));
    await tab.run();
    assert.deepEqual(received().at(-1), { number });
  }
});

inConsole("a confirmation that was cut off is not answered", async ({ page, open, enter, see, field, button }) => {
  await open("#tools/py__plant", ANA);
  await field("label").fill("unanswered");
  await button("Run").click();
  await button("Decline").waitFor();
  await page.evaluate("sessionStorage.clear(); location.hash = '#activity'; location.reload()");
  await enter("Access token", process.env.TOKEN);
  await page
    .getByRole("row", { name: /py__plant/ })
    .getByRole("button")
    .click();
  await see("Not answered", page.locator("dt:text('Confirmed') + dd"));
});

inConsole("old data shows its age, and one slow request does not stop the next", async ({ page, open, see }) => {
  await open("#upstreams");
  await see("disabled");
  const slow = await new Promise((resolve) => page.route("**/api/upstreams", resolve, { times: 1 }));
  await see(/This is from .*, \d+ s ago/);
  await slow.continue();
  await page.waitForRequest("**/api/upstreams");
  await page.getByText("This is from").waitFor({ state: "hidden" });
});

inConsole("an API that has come back is ready after Restart", async ({ open, see, button, region }) => {
  const api = createServer((_, response) => response.end());
  await new Promise((resolve) => api.listen(0, "127.0.0.1", resolve));
  const { port } = api.address();
  await new Promise((resolve) => api.close(resolve));
  await reloadWith(
    (settings) =>
      `${settings}back = { openapi = "${process.env.SERVERS}/upload.json", base_url = "http://127.0.0.1:${port}" }`,
  );
  await call("back__upload", { body: { text: "a" } });
  await open("#upstreams");
  await see("failing", region("back"));
  await see(`127.0.0.1:${port}`, region("back"));
  api.listen(port, "127.0.0.1").unref();
  await button("Restart back").click();
  await see("ready", region("back"));
  api.closeAllConnections();
});
