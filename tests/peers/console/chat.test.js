// The Chat page, with a scripted model and real tools.
import assert from "node:assert/strict";
import { asked, calling, eventually, inConsole, received, release, reloadWith, saying, script } from "./harness.js";

async function isInSight(locator) {
  const box = await locator.boundingBox();
  return box.y >= 0 && box.y + box.height <= locator.page().viewportSize().height;
}

async function allowEach(page, count) {
  for (let index = 0; index < count; index++) {
    await page.locator(".question").nth(index).getByRole("button", { name: "Allow", exact: true }).click();
  }
}

inConsole("a write waits for the user, until they say always", async ({ page, open, enter, see, button }) => {
  const writing = (text) => ({ pieces: [calling(0, "py__write", { text })] });
  script(writing("a"), writing("b"), saying("Written"), writing("c"), saying("Written again"), writing("d"));
  await open("#chat");
  await enter("Message", "Write");
  await button("Refuse").click();
  await page.locator(".question").nth(1).getByRole("button", { name: "Always allow this tool" }).click();
  await see("Written");
  await page.reload();
  await enter("Message", "Once more");
  await see("Written again");
  await button("New conversation").click();
  await enter("Message", "Anew");
  await see("Allow this call of py__write?");
  await button("Stop").click();
  await see("Not answered");
  assert.deepEqual(
    received().map((call) => call.text),
    ["b", "c"],
  );
});

inConsole("after a stop, the model knows what has run", async ({ page, open, enter, see, button, field }) => {
  const calls = [calling(0, "py__write", { text: "a" }), calling(1, "py__slow_write", { text: "b" })];
  script({ pieces: calls }, saying("Both were sent"));
  await open("#chat");
  await enter("Message", "Write twice");
  await allowEach(page, 2);
  await see(/^Done$/);
  await eventually(() => received().length === 2);
  await button("Stop").dblclick({ delay: 100 });
  await see("It may still finish");
  assert.equal(await field("Message").inputValue(), "");
  await page.keyboard.press("Enter");
  await page.reload();
  await enter("Message", "Did it work?");
  await see("Both were sent");
  const [prompt, , written, stopped] = asked()[1];
  assert.match([prompt, written, stopped].map((it) => it.content).join("|"), /^Write twice\|.*"a".*\|.*may have run/);
  assert.deepEqual([asked().length, received().length], [2, 2]);
});

inConsole("an answer streams as Markdown, and is read from its start", async ({ page, open, enter, see, button }) => {
  const start = [{ content: "See **this** " }, { content: "[page](https://example.com/) <b onclick=ran=1>" }];
  const pieces = [...start, { content: "\n\nMore.".repeat(80) }, "wait", { content: "\n\nThe end" }];
  script({ pieces, finish_reason: "length" });
  await open("#chat");
  await enter("Message", "Tell me");
  await see("this", page.locator("strong"));
  await see("<b onclick");
  assert.ok(await isInSight(button("Stop")));
  release();
  await see("was cut off");
  assert.ok(await isInSight(page.getByRole("link", { name: "page" })));
  assert.ok(!(await isInSight(page.getByText("The end"))));
});

inConsole("calls with one id each show their arguments and result", async ({ page, open, enter, see }) => {
  const long = `${"word ".repeat(60)}last`;
  const calls = [calling(0, "py__write", { text: long }, "same"), calling(1, "py__count", { number: 7 }, "same")];
  script({ pieces: [{ content: "Let me look." }, ...calls] }, { pieces: [{ refusal: "I will not." }] });
  await open("#chat");
  await enter("Message", "Go");
  await allowEach(page, 2);
  await see("The model refused");
  for (const text of ["Let me look.", long, "I will not."]) await see(text);
  for (const [tool, result] of Object.entries({ py__write: "unset", py__count: /"number": ?7/ })) {
    const card = page.locator(".call", { hasText: tool });
    await card.getByText("Result").click();
    await see(result, card.locator("details"));
  }
});

inConsole("a long conversation gets a notice, and outlives a reload", async ({ page, open, enter, see, button }) => {
  script(saying("First"), saying("Second"));
  await open("#chat");
  await enter("Message", "a ".repeat(30_000));
  await see("First");
  await enter("Message", "b ".repeat(30_000));
  await see("passed 100 kB");
  await see("Second");
  await page.reload();
  await see("First");
  await button("New conversation").click();
  assert.equal(await page.getByRole("log").innerText(), "");
});

inConsole("each failure of the model says what to do next", async ({ page, open, enter, see, field }) => {
  await open("#chat");
  for (const [reply, advice] of [
    [{ status: 502, body: "<html>Bad gateway</html>" }, "look in that server's log"],
    [{ status: 200, body: "<html>Welcome</html>" }, "often ends in /v1"],
    [{ status: 400, body: '{"error":{"code":"context_length_exceeded"}}' }, "Start a new one"],
    [{ ...saying("Half an"), finish_reason: null }, "broke off. Try again"],
  ]) {
    script(reply);
    await enter("Message", "Hello");
    await see(advice);
    await eventually(async () => (await field("Message").inputValue()) === "Hello");
  }
  await reloadWith((settings) => settings.replace(/127.0.0.1:\d+/, "127.0.0.1:1"));
  await enter("Message", "Hello");
  await see("Check that it is running");
  await reloadWith((settings) => settings.replace("scripted", ""));
  await page.reload();
  await see("set OPENAI_MODEL, or agent.model");
});

const LONG = "A line.\n\n".repeat(40);
const comesIntoSight = (page, text) => eventually(() => isInSight(page.getByText(text).last()));

inConsole("whatever comes last lands in sight", async ({ page, open, go, enter, see, button }) => {
  const failing = { pieces: [calling(0, "calculator", { a: 999, b: 1, operation: "add" })] };
  script(saying(LONG), failing, { pieces: ["wait", { content: "After the failure" }] });
  await open("#chat");
  await enter("Message", "Fill the page");
  await see("A line.");
  await eventually(() => button("Send").isEnabled());
  await enter("Message", "Fail");
  await see("Not allowed");
  await page.getByText("Result").click();
  await page.getByRole("log").evaluate((log) => log.scrollTo(0, 0));
  await go("#connect");
  await see("Agent Studio");
  release();
  await page.getByText("After the failure").waitFor({ state: "attached" });
  await go("#chat");
  await see("After the failure");
  await comesIntoSight(page, "After the failure");
  await page.reload();
  await comesIntoSight(page, "After the failure");
});

inConsole("the model is sent a stopped answer with its question", async ({ page, open, enter, see, button, field }) => {
  script({ pieces: [{ content: `${LONG}So far` }, "wait"] }, saying("Going on"));
  await open("#chat");
  await enter("Message", "Tell me");
  await see("So far");
  await button("Stop").click();
  await comesIntoSight(page, "Stopped.");
  assert.equal(await field("Message").inputValue(), "");
  await enter("Message", "Go on");
  await see("Going on");
  assert.match(
    asked()[1]
      .map((it) => `${it.role}: ${it.content}`)
      .join("|"),
    /^user: Tell me\|assistant: [^|]*So far[^|]*\|user: Go on$/,
  );
});

inConsole("a reload during a turn keeps the question and the draft", async ({ page, open, enter, see, field }) => {
  script({ pieces: ["wait"] });
  await open("#chat");
  await enter("Message", "The question");
  await eventually(() => asked().length === 1);
  await field("Message").fill("A draft");
  await page.reload();
  await see("stopped when the page was left");
  assert.equal(await field("Message").inputValue(), "The question\nA draft");
  assert.doesNotMatch(await page.getByRole("log").innerText(), /network/);
});

inConsole("an answer may stream for longer than the time limit, and has its links", async ({ page, open, enter }) => {
  await reloadWith((settings) => settings.replace('"scripted"', '"scripted", timeout_secs = 3'));
  script({ pieces: [...Array(16).fill("pause"), { content: "See https://example.com/a." }] });
  await open("#chat");
  await page.setViewportSize({ width: 740, height: 340 });
  await enter("Message", "Slowly");
  await page.getByRole("link", { name: "https://example.com/a", exact: true }).waitFor();
  assert.ok((await page.getByRole("log").boundingBox()).height > 200);
});
