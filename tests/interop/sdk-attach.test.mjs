// The official SDKs' clients and servers on either side of `reins attach`, over both transports and in both generations of MCP.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Feed } from "./support/feed.mjs";
import { PYTHON_BINARY, REINS_BINARY, installed } from "./support/installed.mjs";
import { NEEDS_PYTHON, robot, sdkFile, sdkWorld } from "./support/sdk.mjs";

const attach = (target, ...flags) => [REINS_BINARY, "attach", "--name", "robot", ...flags, "--", ...target];

async function listening(world, target) {
  // With --robots, reins does not first wait to see whether the server is AgenticROS.
  const runner = world.spawn(attach(target, "--robots", "amr", "--mcp-listen", "127.0.0.1:0"));
  const { line } = await runner.errors.next({ line: /http:\S+\/mcp/ });
  return { runner, url: line.match(/http:\S+\/mcp/)[0] };
}

/** A client of the TypeScript SDK, at a URL or on a command. `heard` has what it was sent unasked. */
async function connect(world, generation, { url, command }) {
  const from = (path) => installed(generation === "session" ? `@modelcontextprotocol/sdk/client/${path}.js` : `@modelcontextprotocol/client${path === "stdio" ? "/stdio" : ""}`);
  const heard = new Feed("the client");
  const listChanged = { tools: { debounceMs: 0, onChanged: (_, tools) => heard.push({ tools: tools?.map(({ name }) => name) }) } };
  const options = { listChanged, capabilities: { elicitation: {} }, versionNegotiation: { mode: { pin: "2026-07-28" } } };
  const client = new (from("index").Client)({ name: "sdk-agent", version: "1" }, options);
  const transport = url
    ? new (from("streamableHttp").StreamableHTTPClientTransport)(new URL(url))
    : new (from("stdio").StdioClientTransport)({ command: command[0], args: command.slice(1), env: world.env, stderr: "pipe" });
  transport.stderr?.on("data", (bytes) => heard.push({ line: String(bytes) }));
  world.beforeEnd(() => client.close());
  await client.connect(transport);
  const call = (name, args = {}, options) => client.callTool({ name, arguments: args }, ...(generation === "session" ? [undefined, options] : [options]));
  return { client, call, heard };
}

const SIDES = [["stdio", "stdio"], ["stdio", "http"], ["http", "stdio"], ["http", "http"]];

for (const generation of ["session", "stateless"]) {
  for (const [agentSide, serverSide] of SIDES) {
    test(`a ${generation} agent on ${agentSide} uses a server on ${serverSide}, until it is halted`, async (t) => {
      const world = sdkWorld(t);
      const { target, server } = await robot(world, generation, serverSide);
      const place = agentSide === "http" ? await listening(world, target) : { command: attach(target) };
      const { client, call, heard } = await connect(world, generation, place);
      const said = (server ?? place.runner)?.errors ?? heard;

      await client.listTools();
      assert.deepEqual((await call("drive", { x: 3, floor: "étage 2" })).structuredContent, { x: 3 });
      const operator = await world.operator("robot");
      assert.equal((await call("camera")).content[0].mimeType, "image/png");
      await operator.events.next({ type: "agent_event", pictures: { 0: { mime_type: "image/png" } } });
      await call("learn");
      await heard.next({ tools: (names) => names?.includes("dance") && !names.includes("sit") });

      const abort = new AbortController();
      const held = assert.rejects(call("hold", {}, { signal: abort.signal }));
      await said.next({ line: /holding/ });
      assert.equal((await call("dance")).content[0].text, "did dance");
      abort.abort();
      await Promise.all([held, said.next({ line: /let go/ })]);

      await world.reins("halt", "--all");
      const refused = await call("drive", { x: 4 });
      assert.deepEqual([refused.isError, /halt/i.test(refused.content[0].text)], [true, true]);
    });
  }

  test(`two ${generation} agents with the same request ids share one server, and each gets its own progress`, async (t) => {
    const world = sdkWorld(t);
    const place = await listening(world, (await robot(world, generation, "stdio")).target);
    const agents = await Promise.all([1, 2].map(() => connect(world, generation, place)));
    const driving = agents.map(async ({ call, heard }, x) => {
      const { structuredContent } = await call("drive", { x }, { onprogress: (progress) => heard.push(progress) });
      return [structuredContent.x, (await heard.next({ progress: Number.isInteger })).progress];
    });
    assert.deepEqual(await Promise.all(driving), [[0, 0], [1, 1]]);
    await agents[0].client.close();
    const later = await connect(world, generation, place);
    await later.call("learn");
    await agents[1].heard.next({ tools: (names) => names?.includes("dance") });
  });

  const [mode, version] = generation === "session" ? ["legacy", "2025-11-25"] : ["auto", "2026-07-28"];
  for (const [agentSide, serverSide] of SIDES.slice(1, 3)) {
    test(`a ${generation} Python agent on ${agentSide} uses a Python server on ${serverSide}`, NEEDS_PYTHON, async (t) => {
      const world = sdkWorld(t);
      const { target } = await robot(world, "python", serverSide);
      const place = agentSide === "http" ? [(await listening(world, target)).url] : attach(target);
      const { seen } = await world.spawn([PYTHON_BINARY, sdkFile("agent.py"), mode, ...place]).messages.next({ seen: {} });
      assert.deepEqual(seen, { version, tools: ["drive", "camera"], drove: { x: 3 }, progress: [3], frame: "image/png" });
    });
  }
}

test("a server's question crosses HTTP on both sides, and the session ends with reins", async (t) => {
  const world = sdkWorld(t);
  const { target, server } = await robot(world, "session", "http");
  const place = await listening(world, target);
  const { client, call } = await connect(world, "session", place);
  client.setRequestHandler(installed("@modelcontextprotocol/sdk/types.js").ElicitRequestSchema, () => ({ action: "decline" }));
  assert.equal((await call("confirm")).content[0].text, "decline");
  place.runner.process.kill();
  await server.errors.next({ line: "session ended" });
});
