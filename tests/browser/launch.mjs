// Starts the browser for a script. The script's arguments: the folder that holds playwright-core, the browser's name,
// the page's address, and optionally a folder for screenshots.

import { createRequire } from "node:module";

const [modules, name, address, folder] = process.argv.slice(2);
const { chromium, firefox } = createRequire(`${modules}/`)("playwright-core");

// Playwright cannot set a page's colour scheme in Firefox, so all its pages are dark.
const dark = { "layout.css.prefers-color-scheme.content-override": 0 };

export const url = address;
export const browser = await (name === "firefox"
  ? firefox.launch({ channel: "moz-firefox", executablePath: "/usr/bin/firefox-esr", firefoxUserPrefs: dark })
  : chromium.launch({ executablePath: "/usr/bin/chromium" }));
export const photograph = (page, view, fullPage) => folder && page.screenshot({ path: `${folder}/${view}-${name}.png`, fullPage });

// Firefox reports the empty style that Playwright adds for a screenshot, which the page's policy blocks.
const SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA=";
export const onError = (page, listener) => page.on("pageerror", (error) => error.message.includes(SCREENSHOT_STYLE) || listener(error));
