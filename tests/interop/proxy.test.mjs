// `reins attach` around a server that is not AgenticROS, with the proxy alone.
import assert from "node:assert/strict";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { REINS_BINARY, SERVER } from "./support/installed.mjs";
import { ROVER, World } from "./support/world.mjs";

const robot = { robot_id: "robot" };
const TOOLS = 'robot_argument = "who"\nfailed_if = { state = "jammed" }\n[[stop]]\ntool = "brake"\n';

async function attached(t, flags = [], files = {}) {
  const world = new World(t);
  for (const [flag, text] of Object.entries(files)) {
    writeFileSync(join(world.home, flag), text);
    flags = [...flags, `--${flag}`, join(world.home, flag)];
  }
  const scene = await world.attach({ flags, command: ROVER, name: "rover" });
  const calls = (tool) => scene.agent.errors.all({ line: new RegExp(`^${tool} `) }).map(({ line }) => JSON.parse(line.slice(tool.length)));
  return { world, calls, ...scene };
}

const result = (fields) => ({ type: "agent_event", event: { type: "tool_result", ...fields } });

test("calls, results, failures in a body and pictures reach the timeline, and the robot says what cannot be stopped", async (t) => {
  const { agent, operator } = await attached(t);
  assert.deepEqual(await agent.call("drive", { reply: { error: "stuck" } }), { text: '{"error":"stuck"}', isError: false });
  await operator.events.next(result({ content: /stuck/, toolError: true }));
  await agent.call("look", { picture: true });
  await operator.events.next({ type: "agent_event", robot_id: "robot", pictures: (all) => all?.length === 1 });
  await operator.robot("robot", ({ caveat }) => /can only refuse new calls, and CANNOT STOP it/.test(caveat));
});

test("a halt answers the running call, and refuses what acts until the release", async (t) => {
  const { world, agent, operator, calls } = await attached(t);
  const running = agent.call("drive", { forever: true });
  await operator.robot("robot", ({ motion }) => motion?.includes("drive"));
  const halt = await world.reins("halt", "robot");
  assert.match(halt.stdout + halt.stderr, /no stop sequence/);
  assert.match((await running).text, /robot was halted by .* may still be moving/);
  await agent.errors.next({ line: "cancelled" });
  assert.match((await world.reins("ls")).stdout, /reins CANNOT STOP IT; halted, MAY BE MOVING/);
  for (const tool of ["drive", "brake", "a_tool_from_next_year"]) assert.match((await agent.call(tool)).text, /robot was halted/);
  assert.ok(!(await agent.call("look")).isError);
  await agent.call("relabel");
  assert.match((await agent.call("look")).text, /robot was halted/);
  await operator.start("robot/release", robot);
  await operator.robot("robot", ({ motion }) => !motion);
  assert.match((await world.reins("ls")).stdout, /robot +rover +idle/);
  assert.ok(!(await agent.call("drive", { speed: 1 })).isError);
  assert.deepEqual(calls("drive"), [{ forever: true }, { speed: 1 }]);
});

test("only acting calls use the budget, and its pause holds the agent", async (t) => {
  const { agent, operator } = await attached(t, ["--max-rounds", "2"]);
  const { id: objective_id } = await operator.objective();
  for (const tool of ["look", "drive", "look"]) assert.ok(!(await agent.call(tool)).isError);
  await operator.stop("objective/pause", { objective_id });
  assert.match((await agent.call("drive")).text, /must resume it/);
  await operator.start("objective/resume", { objective_id });
  assert.ok(!(await agent.call("drive")).isError);
  assert.match((await agent.call("drive")).text, /all 2 rounds/);
});

test("the policy refuses a fast call, and an operator edits one that waits", async (t) => {
  const { agent, operator, calls } = await attached(t, ["--ask"], { policy: "max_speed = 0.5" });
  assert.match((await agent.call("drive", { speed: 2 })).text, /At most 0\.5 m\/s/);
  const answer = agent.call("drive", { speed: 0.4 });
  const { approval_id } = await operator.events.next({ type: "approval_updated", state: "waiting" });
  await operator.start("approval/approve", { approval_id, inputs: { speed: 0.1 } });
  assert.match((await answer).text, /An operator changed the arguments/);
  await agent.errors.next({ line: /^drive/ });
  assert.deepEqual(calls("drive"), [{ speed: 0.1 }]);
});

test("a tools file names the robot, the stop and the shape of a failure", async (t) => {
  const { agent, operator } = await attached(t, ["--robots", "r-1,r-2"], { tools: TOOLS });
  await agent.call("drive", { who: "r-1", reply: { state: "jammed" } });
  await operator.events.next({ ...result({ toolError: true }), robot_id: "r-1" });
  await operator.stop("robot/halt", { robot_id: "r-1" });
  await agent.errors.next({ line: 'brake {"who":"r-1"}' });
  await operator.events.next({ type: "stop_sent", robot_id: "r-1", ok: true, detail: "called brake" });
  assert.match((await agent.call("drive", { who: "r-1" })).text, /r-1 was halted/);
  assert.match((await agent.call("drive", { who: "R-1" })).text, /cannot be attributed/);
  assert.ok(!(await agent.call("brake", { who: "r-1" })).isError);
  assert.ok(!(await agent.call("drive", { who: "r-2" })).isError);
  await agent.end();
  await agent.errors.next({ line: 'brake {"who":"r-2"}' });
});

test("a name in the tools file that the server does not have raises an alert", async (t) => {
  for (const [right, wrong] of [["brake", "break"], ["who", "Who"]]) {
    const { agent } = await attached(t, ["--robots", "a"], { tools: TOOLS.replace(right, wrong) });
    await agent.errors.next({ line: new RegExp(`^reins: --tools .*\`${wrong}\``) });
  }
});

test("an operator runs a tool as a step, which obeys halts and cancels", async (t) => {
  const { agent, operator } = await attached(t, ["--robots", "r-1,r-2"], { tools: TOOLS });
  const run = async (inputs) => (await operator.start("mission/run", { mission: { robot_id: "r-1", steps: [{ id: "a", capability: "drive", inputs }] } })).mission_id;
  assert.equal((await operator.finished(await run({ speed: 1 }))).status, "ok");
  await agent.errors.next({ line: 'drive {"speed":1,"who":"r-1"}' });
  const mission_id = await run({ forever: true });
  await agent.errors.next({ line: /forever/ });
  await operator.stop("mission/cancel", { mission_id });
  assert.equal((await operator.finished(mission_id)).status, "cancelled");
  await agent.errors.next({ line: 'brake {"who":"r-1"}' });
  await operator.stop("robot/halt", { robot_id: "r-2" });
  assert.equal((await operator.finished(await run({ who: "r-2" }))).status, "cancelled");
  assert.deepEqual(agent.errors.all({ line: /^drive.*r-2/ }), []);
});

test("AgenticROS keeps its runner's name under any command, and is not supervised without its hook", async (t) => {
  const world = await World.create(t);
  const script = join(world.home, "index.js");
  symlinkSync(SERVER, script);
  const { operator } = await world.attach({ command: [process.execPath, script] });
  assert.equal(operator.hello.traits.agenticros, true);
  for (const flags of [[], ["--robots", "amr"]]) {
    const agent = world.spawn([REINS_BINARY, "attach", ...flags, "--", "env", "-u", "NODE_OPTIONS", process.execPath, script]);
    await agent.initialize();
    assert.match((await agent.run({ id: "a", capability: "pick_object" })).text, /NOT SUPERVISED/);
  }
});
