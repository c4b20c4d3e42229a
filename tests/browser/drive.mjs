// Opens a report, goes through every view wide and narrow, and prints what it met as JSON.

import { browser, onError, photograph, url } from "./launch.mjs";

const met = { problems: [], texts: {}, requests: [], seconds: [] };

for (const [size, width, colorScheme] of [["wide", 1200, "light"], ["narrow", 390, "dark"]]) {
  const page = await browser.newPage({ viewport: { width, height: 800 }, colorScheme });
  page.on("console", (message) => met.problems.push(`console: ${message.text()}`));
  onError(page, (error) => met.problems.push(`error: ${error.message}`));
  page.on("dialog", (dialog) => met.problems.push("a script ran") && dialog.dismiss());
  page.on("request", (request) => met.requests.push(request.url()));

  const look = async (name) => {
    await page.waitForFunction(() => document.querySelector("main").dataset.view === location.hash.slice(1));
    await page.evaluate(() => document.querySelectorAll("details").forEach((it) => (it.open = true)));
    met.texts[name] = await page.locator("body").innerText();
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) met.problems.push(`${name} overflows when ${size}`);
    if (await page.locator("main script, main [onerror]").count()) met.problems.push(`${name} holds markup from the data`);
    await photograph(page, `${name}-${size}`, true);
  };
  const started = performance.now();
  await page.goto(url);
  await page.waitForSelector("main section");
  met.seconds.push((performance.now() - started) / 1000);
  await look("overview");
  for (const tab of (await page.locator("nav a").allInnerTexts()).slice(1)) {
    await page.locator("nav a", { hasText: tab }).click();
    await look(tab.toLowerCase());
  }
  for (const which of ["first", "last"]) {
    if (!(await page.locator("nav a", { hasText: "Tasks" }).count())) break;
    await page.locator("nav a", { hasText: "Tasks" }).click();
    await look("tasks");
    await page.locator("td a")[which]().click();
    await look(`${which}-task`);
  }
  if (await page.locator(".node").count()) {
    await page.locator(".node", { hasText: "proposer" }).first().click();
    await look("proposal");
  }
  await page.close();
}
await browser.close();
met.problems.push(...met.requests.filter((address) => !address.startsWith(url) && !address.startsWith("data:")).map((address) => `request: ${address}`));
console.log(JSON.stringify(met));
