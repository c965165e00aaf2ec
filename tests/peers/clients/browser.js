// Uses the console in real Chromium. Arguments: the console's URL, and a folder for screenshots.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

const [url, folder] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: execSync("command -v chromium").toString().trim(),
  chromiumSandbox: process.getuid() !== 0,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const page = await browser.newPage({ viewport: { width: 1100, height: 640 }, permissions: ["clipboard-read", "clipboard-write"] });
const errors = [];
page.on("pageerror", (error) => errors.push(error.message));
page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && errors.push(message.text()));
const shot = (name) => page.screenshot({ path: `${folder}/${name}.png` });
const clipboard = () => page.evaluate("navigator.clipboard.readText()");
const enter = async (label, text) => {
  await page.getByLabel(label).fill(text);
  await page.keyboard.press("Enter");
};
const open = (name) => page.getByRole("link", { name, exact: true }).press("Enter");
const result = page.getByRole("region", { name: "Result" });

await page.goto(url);
await enter("Access token", "wrong");
await page.getByText("The token is not valid").waitFor();
await enter("Access token", process.env.TOKEN);

await open("sentiment_analysis");
await enter(/^text/, "This is awesome");
await result.getByText('{"polarity":1.0,"subjectivity":1.0,"assessment":"positive"}').waitFor();
await page.getByText(/Done in \d+ ms/).waitFor();
await shot("tools");
await page.getByRole("button", { name: "Copy as curl" }).click();
assert.match(execSync(`${await clipboard()} -s`).toString(), /positive/);

const markup = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>";
await open("text_summarizer");
await page.getByRole("heading", { name: "Extractive summary" }).waitFor();
await enter(/^text/, markup);
await result.getByText(markup).waitFor();
assert.equal(await page.locator("main script, main img").count(), 0);
assert.equal(await page.evaluate("window.ran"), undefined);

await page.reload();
await page.emulateMedia({ colorScheme: "dark" });
await open("Chat");
await enter("Message", "What a dreadful day");
await page.getByText("That is <b>negative</b>.").waitFor();
await page.locator("summary", { hasText: "sentiment_analysis" }).press("Enter");
await shot("chat");

await open("Connect");
await page.getByRole("region", { name: "Cursor" }).getByRole("button").click();
assert.deepEqual(JSON.parse(await clipboard()).mcpServers.toolgate, {
  url: url.replace(/console$/, "mcp"),
  headers: { Authorization: `Bearer ${process.env.TOKEN}` },
});
await shot("connect");

await open("Upstreams");
await page.getByRole("row", { name: /broken down.*cannot start/ }).waitFor();
await shot("upstreams");

await page.setViewportSize({ width: 360, height: 720 });
for (const name of ["Upstreams", "Connect", "Chat", "Tools"]) {
  await open(name);
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= 360"), `${name} is too wide`);
}
await shot("narrow");
assert.deepEqual(errors, []);
await browser.close();
