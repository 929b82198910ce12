// The official SDKs' servers under `reins serve --mcp`, over both transports and in both generations of MCP.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { REINS_BINARY } from "./support/installed.mjs";
import { NEEDS_PYTHON, robot, sdkWorld } from "./support/sdk.mjs";

async function serve(world, target, env) {
  const runner = world.spawn([REINS_BINARY, "serve", "--mcp", "--", ...target], env);
  await runner.errors.next({ line: /is serving/ });
  /** Runs one step to its end, and returns its result. */
  const step = async (capability, inputs = {}) => {
    const file = join(world.home, `${crypto.randomUUID()}.json`);
    writeFileSync(file, JSON.stringify({ steps: [{ id: "only", capability, inputs }] }));
    const { stdout, stderr } = await world.reins("run", file, "--wait", "--json");
    return (stdout && JSON.parse(stdout).steps?.[0]) || { refused: stdout + stderr };
  };
  return { runner, step, operator: await world.operator("mcp") };
}

async function drivesAndSees({ step, operator }, inputs) {
  assert.deepEqual((await step("drive", inputs)).outputs, { x: 3 });
  const { picture } = await step("camera");
  const { result } = await operator.request("picture", { picture_id: picture.picture_id, max_bytes: 4096 });
  assert.deepEqual([picture.mime_type, Buffer.from(result.data, "base64").length], ["image/png", picture.bytes]);
}

for (const transport of ["stdio", "http"]) {
  for (const generation of ["session", "stateless"]) {
    test(`a ${generation} server on ${transport} runs calls and tasks, changes its tools, and is halted`, async (t) => {
      const world = sdkWorld(t);
      const { target, server } = await robot(world, generation, transport);
      const served = await serve(world, target);
      const { runner, step, operator } = served;
      const said = (server ?? runner).errors;
      await drivesAndSees(served, { x: 3, floor: "étage 2" });

      assert.equal((await step("survey", { end: "completed" })).message, "survey completed");
      assert.match((await step("survey", { end: "failed" })).error, /survey failed/);

      await step("learn");
      const has = (list, name) => list.some(({ id }) => id === name);
      await operator.events.next({ type: "capabilities_listed", capabilities: (list) => has(list, "dance") && !has(list, "sit") });
      assert.equal((await step("dance")).message, "did dance");
      assert.match((await step("sit")).refused, /`sit`/);

      const open = [step("hold"), step("survey", { end: "never" })];
      await said.until(() => said.all({ line: "holding" }).length && said.all({ line: "surveying" }).length === 3);
      await world.reins("halt", "--all");
      await Promise.all([said.next({ line: "let go" }), said.next({ line: "survey cancelled" })]);
      assert.deepEqual((await Promise.all(open)).map(({ status }) => status), ["cancelled", "cancelled"]);
    });
  }

  test(`the Python SDK's server on ${transport} runs calls`, NEEDS_PYTHON, async (t) => {
    const world = sdkWorld(t);
    await drivesAndSees(await serve(world, (await robot(world, "python", transport)).target), { x: 3 });
  });
}

test("a server at a URL needs its token, fails its steps while it is down, and gets a new session when it is back", async (t) => {
  const world = sdkWorld(t);
  const env = { ROBOT_TOKEN: "sesame" };
  const { target, server } = await robot(world, "session", "http", { env });
  const refused = await world.reins("serve", "--mcp", "--", ...target);
  assert.match(refused.stderr, /HTTP 401 Unauthorized: put a token that it accepts in REINS_MCP_TOKEN/);

  const { runner, step, operator } = await serve(world, target, { REINS_MCP_TOKEN: "sesame" });
  await step("learn");
  await operator.events.next({ type: "capabilities_listed", capabilities: (list) => list.some(({ id }) => id === "dance") });
  const cut = step("hold");
  await server.errors.next({ line: "holding" });
  server.process.kill("SIGKILL");
  assert.match((await cut).error, /broke off before it had answered/);
  assert.match((await step("drive", { x: 1 })).error, /cannot be reached/);

  const back = await robot(world, "session", "http", { env, port: new URL(target[0]).port });
  await operator.events.until((events) => events.findLast(({ capabilities }) => capabilities).capabilities.some(({ id }) => id === "sit"));
  assert.equal((await step("sit")).message, "did sit");
  runner.process.kill();
  await back.server.errors.next({ line: "session ended" });
});
