// Lets tests/support/browser.py drive Chromium. Each line of input calls a method of Playwright's
// Page, and a line of output answers it.
//
// usage: node driver.js CHROMIUM
"use strict";
const { createInterface } = require("node:readline");
const { chromium } = require("playwright-core");

/** @typedef {import("playwright-core").Page} Page */

const PATIENCE_MS = 90_000;

/**
 * Opens a file without a network. Errors and attempts to load anything else become complaints.
 * @param {import("playwright-core").Browser} browser @param {string[]} complaints
 * @param {string} url @param {import("playwright-core").BrowserContextOptions} options
 */
async function openPage(browser, complaints, url, options) {
  const page = await browser.newPage({ ...options, offline: true });
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => complaints.push(String(error.stack)));
  page.on("console", (message) => {
    if (message.type() === "error")
      complaints.push(message.text());
  });
  page.on("request", (request) => {
    if (!request.isNavigationRequest() || !request.url().startsWith("file:"))
      complaints.push(`asked for ${request.url()}`);
  });
  await page.goto(url);
  return page;
}

/** @param {any} page @param {string} method Such as "mouse.move". @param {unknown[]} values */
function callMethod(page, method, values) {
  const [first, second] = method.split(".");
  return second ? page[first][second](...values) : page[first](...values);
}

async function serve() {
  const browser = await chromium.launch({ executablePath: process.argv[2], timeout: PATIENCE_MS,
    args: ["--host-resolver-rules=MAP * ~NOTFOUND"] });
  /** @type {string[]} */
  const complaints = [];
  /** @type {Page | undefined} */
  let page;
  for await (const line of createInterface({ input: process.stdin })) {
    const [method, ...values] = JSON.parse(line);
    let result = null;
    try {
      if (method === "open") {
        await page?.close();
        page = await openPage(browser, complaints, values[0], values[1]);
      } else {
        result = await callMethod(page, method, values) ?? null;
      }
    } catch (error) {
      complaints.push(String(error));
    }
    console.log(JSON.stringify({ result, complaints: complaints.splice(0) }));
  }
  await browser.close();
}

serve();
