// One person's visit to the console in real Chromium. It prints the token that they ended up with.
// Arguments: the URL, a key or "company:NAME", and "disconnect", "refused", "look" or their name at the upstream.
import { launch, withPage } from "./chromium.js";

const [url, credential, wish] = process.argv.slice(2);

const browser = await launch();
await withPage(browser, async (page, enter) => {
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const state = (name) => page.getByRole("cell", { name, exact: true }).waitFor();
  await page.goto(url);
  if (credential.startsWith("company:")) {
    await press("Use your company login");
    await enter("Employee", credential.slice("company:".length));
  } else {
    await enter("Access token", credential);
  }

  if (wish === "look") {
    await state("Not connected");
  } else if (wish === "disconnect") {
    await press("Disconnect notes");
    await state("Not connected");
  } else if (wish === "refused") {
    await press("Connect notes");
    await page.getByText("This link is not for").waitFor();
  } else {
    await press("Connect notes");
    await enter("Person", wish);
    await state("Connected");
  }
  console.log(await page.evaluate("Object.entries(sessionStorage).find(([key]) => key.includes('token'))[1]"));
});
await browser.close();
