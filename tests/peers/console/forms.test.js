// What is typed into a tool's form is what its server receives.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { inConsole, received, script } from "./harness.js";

inConsole("Enter starts a new line, and Ctrl+Enter runs", async ({ page, open, field, see }) => {
  await open("#tools/py__write");
  await field("text").pressSequentially("one\ntwo");
  await page.keyboard.press("Control+Enter");
  await see(/^Done in/);
  assert.deepEqual(received(), [{ text: "one\ntwo", label: "unset" }]);
});

inConsole(
  "a long number keeps its digits, also under the wheel",
  async ({ page, open, field, run, see, region, button, clipboard }) => {
    const digits = "1234567890123456789";
    await open("#tools/py__count");
    await field("number").fill("1,5");
    await button("Run").click();
    await see("Write a number");
    await field("number").fill(digits);
    await field("number").hover();
    await page.mouse.wheel(0, 300);
    await run();
    await page.getByText("Structured content").click();
    await see(digits, region("Result").locator("details[open]"));
    await button("Copy as curl").click();
    execSync(`${await clipboard()} -s`);
    assert.equal(readFileSync("received.jsonl", "utf8"), `{"number": ${digits}}\n`.repeat(2));
  },
);

inConsole("nested objects, lists and choices are fields", async ({ page, open, field, run, see, button }) => {
  await open("#tools/py__order");
  for (const text of ["With the number", "How fast it ships", 'default "slow"']) await see(text);
  await field("street").fill("1 Quay");
  for (let times = 0; times < 2; times++) await button("Add to lines").click();
  await field("sku").nth(1).fill("007");
  await field("count").nth(1).fill("2");
  await button("Remove this lines item").first().click();
  await field("Kind of payment").selectOption("Invoice");
  await field("days").fill("30");
  await field("speed").selectOption("express");
  await button("JSON").click();
  await button("Fields").click();
  await run();
  const lines = [{ sku: "007", count: 2 }];
  const payment = { kind: "invoice", days: 30 };
  assert.deepEqual(received(), [{ address: { street: "1 Quay", floor: 0 }, lines, payment, speed: "express" }]);
  await page.getByText("Schema and definition").click();
  await see('"$defs"');
});

inConsole("allOf, a root oneOf and a recursive schema can be filled", async ({ open, go, field, run, button }) => {
  await open("#tools/ts__paint");
  await field("colour").selectOption("Blue");
  await field("glossy").selectOption("false");
  await run();
  await go("#tools/ts__find");
  await field("Kind of arguments").selectOption("with email");
  await field("email").fill("a@b");
  await run();
  await go("#tools/py__plant");
  await field("Send label even if empty").check();
  await button("Add child").click();
  await field("label").nth(1).fill("leaf");
  await run();
  const tree = { label: "", child: { label: "leaf", child: null } };
  assert.deepEqual(received(), [{ colour: "blue", glossy: false }, { email: "a@b" }, { tree }]);
});

inConsole("an empty text and null can be sent", async ({ open, field, run }) => {
  await open("#tools/py__write");
  await field("Send text even if empty").check();
  await field("Send label even if empty").check();
  await run();
  await field("Send label as null").check();
  await run();
  assert.deepEqual(received(), [
    { text: "", label: "" },
    { text: "", label: null },
  ]);
});

inConsole("raw JSON is sent as it is, and is never lost to the fields", async ({ open, field, run, button, see }) => {
  await open("#tools/ts__find");
  await button("JSON").click();
  await field("Arguments as JSON").fill("{“id”: 1}");
  await button("Run").click();
  await see("Use straight quotes");
  await field("Arguments as JSON").fill('{"id": 1, "other": [null]}');
  await button("Fields").click();
  await see("they stay JSON");
  await run();
  assert.deepEqual(received(), [{ id: 1, other: [null] }]);
});

inConsole("the tag of an alternative is sent, though it has a default", async ({ open, field, run, button }) => {
  await open("#tools/py__pay");
  await field("cents").fill("5");
  await button("JSON").click();
  await button("Fields").click();
  await field("Kind of payment").selectOption("Refund");
  await field("cents").fill("7");
  await run();
  assert.deepEqual(received(), [{ payment: { kind: "refund", cents: 7 } }]);
});

inConsole("a required text that is blank gets a message at its field", async ({ page, open, button, see }) => {
  await open("#tools/py__write");
  await button("Run").click();
  await see("Give a value for text", page.locator(".field[data-name=text]"));
  assert.deepEqual(received(), []);
});

inConsole("a file is picked, and its bytes are sent", async ({ page, open, field, button, see, run }) => {
  script({ status: 200, body: "taken" });
  await open("#tools/api__upload");
  await button("Run").click();
  await see("Give a value for body", page.locator(".field"));
  assert.equal(await page.locator(".field textarea").count(), 0);
  await field("File for body").setInputFiles({ name: "a.txt", mimeType: "text/plain", buffer: Buffer.from("done") });
  await see("4 B");
  await button("JSON").click();
  await button("Fields").click();
  await run();
  assert.equal(readFileSync("asked.jsonl", "utf8"), "done\n");
});

inConsole("a switch between fields and JSON changes no value", async ({ open, field, button, see }) => {
  const asJson = async () => {
    await button("JSON").click();
    return JSON.parse(await field("Arguments as JSON").inputValue());
  };
  await open("#tools/py__order");
  await field("street").fill("1 Quay");
  await field("floor").fill("1,5");
  await button("JSON").click();
  await see("Write a number");
  assert.equal(await field("floor").inputValue(), "1,5");
  await field("floor").fill("2");
  assert.deepEqual(await asJson(), { address: { street: "1 Quay", floor: 2 }, payment: { kind: "card" } });

  await field("Arguments as JSON").fill('{"lines": []}');
  await button("Fields").click();
  await button("Run").click();
  await see("Give a value for address");
  assert.deepEqual(await asJson(), { lines: [] });
  assert.deepEqual(received(), []);
});

inConsole("an object that names no member takes JSON", async ({ open, field, run }) => {
  await open("#tools/call_tool?view=search");
  await field("name").fill("py__count");
  await field("arguments").fill('{"number": 4}');
  await run();
  assert.deepEqual(received(), [{ number: 4 }]);
});

inConsole("shared fields and defaults are kept", async ({ open, go, field, run }) => {
  await open("#tools/py__pay");
  await field("cents").fill("5");
  await field("Kind of payment").selectOption("Refund");
  await run();
  await go("#tools/ts__ship");
  await field("size").waitFor();
  await run();
  assert.deepEqual(received(), [{ payment: { kind: "refund", cents: 5 } }, { box: { size: 3 } }]);
});

inConsole("each quick click on Remove removes a row", async ({ open, field, button }) => {
  await open("#tools/py__order");
  for (let times = 0; times < 4; times++) await button("Add to lines").click();
  await button("Remove this lines item").first().click({ clickCount: 3 });
  assert.equal(await field("sku").count(), 1);
});
