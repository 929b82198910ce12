// Starts examples/runner.py.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Feed } from "./feed.mjs";
import { PYTHON_BINARY } from "./installed.mjs";

const RUNNER = fileURLToPath(new URL("../../../examples/runner.py", import.meta.url));
export const NEEDS_PYTHON = { skip: !PYTHON_BINARY && "needs Python" };

/** Resolves to its `url` and `token`. It ends with the test. */
export async function exampleRunner(test, secondsPerStep) {
  const token = crypto.randomUUID();
  const runner = spawn(PYTHON_BINARY, [RUNNER, "0", String(secondsPerStep)], { env: { REINS_TOKEN: token }, stdio: ["ignore", "pipe", "inherit"] });
  const exit = once(runner, "exit");
  test.after(() => runner.kill() && exit);
  const output = new Feed("the example runner");
  createInterface({ input: runner.stdout }).on("line", (line) => output.push(line));
  return { url: await output.next(/^ws:\/\/127\.0\.0\.1:\d+$/), token };
}
