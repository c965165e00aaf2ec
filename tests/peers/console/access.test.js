// Signing in, what a refusal says, and the Connect page.
import assert from "node:assert/strict";
import { ANA, GATEWAY, TOKEN, inConsole, reloadWith } from "./harness.js";

inConsole("a token that cannot work says why", async ({ open, enter, see }) => {
  await open("", `“${TOKEN}”`);
  await see("without the quotes");
  await enter("Access token", "wrong");
  await see("The token is not valid");
  await enter("Access token", `Bearer ${TOKEN} `);
  await see("Choose a tool");
});

inConsole("a lost network is named, and the page recovers", async ({ page, open, button, see, run }) => {
  await open("#tools/ts__structured");
  await run();
  await page.context().setOffline(true);
  await button("Run").click();
  await see("Check your network");
  await page.context().setOffline(false);
  await run();
});

inConsole("a 429 says how long to wait, and is no reason to sign in", async ({ page, open, button, see, field }) => {
  await open("#tools/ts__structured", ANA);
  await button("Run").waitFor();
  await reloadWith((settings) => settings.replace("per_minute = 0", "per_minute = 1\nrate_limit.burst = 1"));
  for (let times = 0; times < 2; times++) await button("Run").click();
  await see(/again in \d+.*Nothing was run/);
  await page.reload();
  await button("Try again").waitFor();
  assert.equal(await field("Access token").count(), 0);
});

inConsole("a revoked key leads to the sign-in, and nothing typed is lost", async ({ open, enter, see, field }) => {
  await open("#tools/py__write", ANA);
  await field("text").fill("a draft");
  await reloadWith((settings) => settings.replace(ANA, "her-new-token"));
  await see("it was revoked, or has expired");
  await enter("Access token", "her-new-token");
  assert.equal(await field("text").inputValue(), "a draft");
});

inConsole("an admin's page says so to anyone else", async ({ open, see }) => {
  await open("#activity", ANA);
  await see("needs an admin's token");
});

inConsole("each of Agent Studio's fields has its own button", async ({ open, button, clipboard }) => {
  await open("#connect");
  const url = `${GATEWAY}/mcp`;
  for (const [label, value] of Object.entries({ Name: "toolgate", "Server URL": url, "Access token": TOKEN })) {
    await button(`Copy ${label}`).click();
    assert.equal(await clipboard(), value);
  }
  await button("Copy the file for Cursor").click();
  const headers = { Authorization: `Bearer ${TOKEN}` };
  assert.deepEqual(JSON.parse(await clipboard()), { mcpServers: { toolgate: { url, headers } } });
});
