// A person connects their account, and an admin finds them by name. Each test builds on the one before.
import assert from "node:assert/strict";
import { GATEWAY, eventually, inConsole } from "./harness.js";
import { inspect } from "./inspect.js";

async function signIn({ page, button, enter }, hash) {
  await page.goto(`${GATEWAY}/console/${hash}`);
  await button("Use your company login").click();
  await enter("Employee", "ana");
}

inConsole("the button shows that it waits for a slow issuer", async ({ page, button }) => {
  await page.route("**/api/sign-in", (route) => route.request().method() === "GET" && route.continue());
  await page.goto(`${GATEWAY}/console/`);
  await button("Use your company login").click();
  await page.locator("#by-issuer[aria-busy=true]").waitFor();
});

inConsole("a link outlives a failure and Back, and the first tab learns of the account", async (tab) => {
  const { page, see, button, region } = tab;
  await signIn(tab, "#tools/notes__connect");
  await button("Run").click();
  const [second] = await Promise.all([page.context().waitForEvent("page"), button("Accept").click()]);
  await see("has been given a link", region("Result"));
  await second.getByRole("button", { name: "Use your company login" }).click();
  await second.getByLabel("Employee").fill("ana");
  await second.keyboard.press("Enter");
  const connect = () => second.getByRole("button", { name: "Connect notes" }).click();

  await second.route("**/accounts/begin", (route) => route.fetch().then(() => route.fulfill({ status: 502 })));
  await connect();
  await second.getByText("A proxy answered 502").waitFor();
  await second.unroute("**/accounts/begin");
  await second.getByRole("link", { name: "All your accounts" }).click();
  await second.getByText("Not connected").waitFor();
  assert.equal(await second.getByText("A proxy answered").count(), 0);
  await second.goBack();
  await connect();
  await second.getByLabel("Person").waitFor();
  await second.goBack();
  await connect();
  await second.getByLabel("Person").fill("Ana");
  await second.keyboard.press("Enter");
  await second.getByText("Connected", { exact: true }).waitFor();
  await inspect(second, "accounts-connected");
  await see("Your account is connected");
});

inConsole("an admin reads and filters by a person's address", async ({ page, open, see, field, region }) => {
  await open("#activity");
  await see("ana@example.com", region("Busiest callers"));
  await page.getByRole("row", { name: /login notes ana@example.com/ }).waitFor();
  await field("Caller").fill("ANA@example.com");
  await page.waitForResponse(/activity\?.*caller=\*ANA/);
  await eventually(async () => (await page.locator("tbody tr").count()) === 2);
  assert.doesNotMatch(await page.locator("main").innerText(), /oauth:|key:/);
});
