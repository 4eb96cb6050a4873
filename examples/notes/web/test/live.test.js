// Chromium and the device see each other's edits as they happen. Build `notes-app` first.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { chromium } from "playwright-core";

const app = process.env.NOTES_APP ?? "../../../target/debug/notes-app";
const browserPath =
  process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();

test("a page and a device edit the same notes", { timeout: 120_000 }, async (context) => {
  const folder = mkdtempSync(join(tmpdir(), "notes-"));
  const children = [];
  context.after(() => {
    for (const child of children) child.kill("SIGKILL");
    rmSync(folder, { recursive: true, maxRetries: 5 });
  });
  const start = (role, ...rest) => {
    const child = spawn(app, [role, join(folder, role), ...rest], {
      stdio: ["pipe", "pipe", "ignore"],
    });
    children.push(child);
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const prints = async (pattern) => {
      for (;;) {
        const { value, done } = await lines.next();
        assert(!done, `the ${role} has ended before ${pattern}`);
        if (pattern.test(value)) return value;
      }
    };
    return { prints, type: (line) => child.stdin.write(`${line}\n`) };
  };

  const link = await start("server", "127.0.0.1:0").prints(/^http/);
  const device = start("device", link);
  const browser = await chromium.launch({ executablePath: browserPath });
  context.after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(link);
  const row = (text) => page.getByRole("listitem").filter({ hasText: text });
  const add = async (title) => {
    await page.getByLabel("Title").fill(title);
    await page.getByRole("button", { name: "Add" }).click();
  };

  device.type("add <b>Milk</b>");
  await row("<b>Milk</b> (0)").waitFor();
  await add("Øl");
  await device.prints(/^notes: <b>Milk<\/b> \(0\), Øl \(0\)$/);

  const like = row("Øl").getByRole("button", { name: "Like" });
  for (let round = 0; round < 3; round++) {
    device.type("like Øl");
    await like.click();
  }
  await row("Øl (6)").waitFor();
  await device.prints(/Øl \(6\)$/);

  await row("Milk").getByRole("button", { name: "Delete" }).click();
  await device.prints(/^notes: Øl \(6\)$/);
  device.type("delete Øl");
  await row("Øl").waitFor({ state: "detached" });

  await add("x".repeat(81));
  await page.getByRole("status").getByText("a title can have 80 characters").waitFor();
});
