// Reads the live page of an `improve` that is held up, and checks that the reader never loses their place.
// It prints what the test is to do next, and goes on once the page shows that.

import assert from "node:assert/strict";
import { browser, onError, photograph, url } from "./launch.mjs";

const page = await browser.newPage({ viewport: { width: 390, height: 500 }, colorScheme: "dark" });
page.setDefaultTimeout(180_000);
onError(page, (error) => assert.fail(error));
const drawn = () => page.waitForFunction(() => document.querySelector("main").dataset.view === location.hash.slice(1));
const sees = async (words) => {
  await page.getByText(words).first().waitFor();
  await photograph(page, `live-${words.replaceAll(/\W/g, "-")}`, false);
};
const press = async (target) => {
  await target.focus();
  await page.keyboard.press("Enter");
  await drawn();
};
const tab = (name) => press(page.locator("nav a", { hasText: name }));
const place = () => page.evaluate(() => [document.activeElement.textContent, Math.round(document.activeElement.getBoundingClientRect().top), document.querySelectorAll("details[open]").length]);

await page.goto(url);
await sees("the work is under way");
console.log("interrupt");
await sees("To resume it");
assert.match(await page.locator("header pre").innerText(), /^harness2 improve /);
assert.doesNotMatch(await page.locator("body").innerText(), /harness2 judge/);

await tab("Climb");
await press(page.getByText("The edit").first());
await page.evaluate(() => document.activeElement.scrollIntoView({ block: "center" }));
const before = await place();
console.log("resume");
await page.locator("nav a", { hasText: "Tasks" }).waitFor();
await sees("Round 2");
const after = await place();
assert.deepEqual([after[0], after[2]], ["The edit", 1]);
assert.ok(Math.abs(after[1] - before[1]) < 30, `the focus moved from ${before[1]} to ${after[1]}`);

await tab("Overview");
await sees("harness2 apply best");
await sees("tokens for a task");
await tab("Tasks");
await page.getByLabel("Find a task").pressSequentially("work/");
await page.locator("td a").last().scrollIntoViewIfNeeded();
const [task, scroll] = [await page.locator("td a").last().innerText(), await page.evaluate(() => scrollY)];
await press(page.locator("td a").last());
await sees("Every try");
await sees("trips over");
await sees("$ echo fine");
await page.getByLabel("Rollout on the right").selectOption({ label: "After, try 2" });
await drawn();
await page.reload();
await drawn();
assert.equal(await page.locator("h1").innerText(), task);
assert.equal(await page.getByLabel("Rollout on the right").inputValue(), "3");
assert.doesNotMatch(await page.locator("main").innerText(), /[0-9a-f]{16}|\{"/);
await page.goBack();
await drawn();
assert.equal(await page.getByLabel("Rollout on the right").inputValue(), "1");
await page.goBack();
await drawn();
assert.deepEqual([await page.getByLabel("Find a task").inputValue(), await page.evaluate(() => scrollY)], ["work/", scroll]);

await tab("Overview");
console.log("begin again");
await sees("from an earlier command");
assert.equal(await page.getByText("harness2 apply").count(), 0);
console.log("end the server");
await sees("The server is gone");
await browser.close();
