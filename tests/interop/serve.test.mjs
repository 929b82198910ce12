// AgenticROS's server under `reins serve --mcp`.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { REINS_BINARY, SERVER } from "./support/installed.mjs";
import { World, drive, navigate, pick } from "./support/world.mjs";

const BINDINGS = fileURLToPath(new URL("../../assets/bindings/agenticros.toml", import.meta.url));
const CANCEL = { op: "call_service", service: "/amr/navigate_to_pose/_action/cancel_goal" };

/** AgenticROS's server under `reins serve --mcp`, and a way to run steps on it to their end. */
async function served(t, flags = ["--bindings", BINDINGS]) {
  const world = await World.create(t);
  const server = ["sh", "-c", 'echo $$ >"$HOME/server.pid"; exec "$0" "$1"', process.execPath, SERVER];
  const runner = world.spawn([REINS_BINARY, "serve", "--mcp", ...flags, "--", ...server]);
  await runner.errors.next({ line: /is serving/ });
  const run = async (...steps) => {
    const file = join(world.home, "mission.json");
    writeFileSync(file, JSON.stringify({ steps }));
    const { status, stdout, stderr } = await world.reins("run", file, "--wait", "--json");
    assert.ok(stdout, stderr);
    return { exit: status, ...JSON.parse(stdout) };
  };
  return { world, runner, ros: world.ros, operator: await world.operator("mcp"), run };
}

test("run --wait --json drives the robots through the shipped bindings", async (t) => {
  const { ros, runner, run } = await served(t);
  assert.deepEqual(runner.errors.all({ line: /unavailable/ }), []);
  const ended = run(navigate(), drive("creep", "{{go.outputs.speed}}"), drive("stand", 0));
  const goal = await ros.goal("/amr/navigate_to_pose");
  assert.deepEqual(goal.args.pose.pose.position, { x: 4, y: 1, z: 0 });
  goal.succeed({ speed: 0.2 });
  const { exit, status, steps } = await ended;
  assert.deepEqual([exit, status, steps[0].outputs], [0, "ok", { speed: 0.2 }]);
  await ros.operations.until(() => ros.speeds("/amr/cmd_vel").join() === "0.2,0");
});

test("a goal that fails fails its mission, and the velocity before it is zeroed", async (t) => {
  const { ros, run } = await served(t);
  const ended = run(drive("creep", 0.3), navigate(), drive("stand", 0));
  (await ros.goal()).fail();
  const { exit, steps } = await ended;
  assert.deepEqual([exit, steps.map((step) => step.status)], [1, ["ok", "error", "skipped"]]);
  await ros.operations.until(() => ros.speeds("/amr/cmd_vel").join().startsWith("0.3,0"));
});

test("a cancel asks the action server to drop the goal", async (t) => {
  const { ros, operator, run } = await served(t);
  const ended = run(navigate(), navigate("back"));
  await ros.goal();
  await operator.stop("mission/cancel", { mission_id: await operator.mission() });
  await ros.operations.next(CANCEL);
  assert.equal((await ended).status, "cancelled");
  assert.equal(ros.goals.length, 1);
});

test("a server that is killed in mid-goal is started again, and the goal is cancelled through the new one", async (t) => {
  const { world, ros, run } = await served(t);
  const ended = run(navigate());
  await ros.goal();
  process.kill(Number(readFileSync(join(world.home, "server.pid"), "utf8")), "SIGKILL");
  assert.match((await ended).steps[0].error, /the MCP server ended during the call/);
  await ros.operations.next(CANCEL);
  assert.equal((await run(drive("creep", 0.1))).status, "ok");
});

test("a signal stops the robots before the server is ended", async (t) => {
  const { ros, runner, run } = await served(t);
  const ended = run(drive("creep", 0.3), navigate());
  await ros.goal();
  runner.process.kill();
  await Promise.all([ros.operations.next(CANCEL), runner.exit, ros.unused()]);
  assert.equal(ros.speeds("/amr/cmd_vel").at(-1), 0);
  assert.equal((await ended).status, "cancelled");
});

test("without bindings each tool is a capability", async (t) => {
  const { ros, run } = await served(t, []);
  const inputs = { robot_id: "arm", topic: "/say", type: "std_msgs/msg/String", message: { data: "hi" } };
  const { steps } = await run({ id: "say", capability: "ros2_publish", inputs });
  assert.equal(steps[0].outputs.topic, "/arm/say");
  await ros.operations.next({ op: "publish", topic: "/arm/say", msg: { data: "hi" } });
});

test("the headless commands control an attached agent's mission, and rerun it", async (t) => {
  const { world, ros, agent, operator } = await World.attached(t, { flags: ["--max-rounds", "5"] });
  const json = async (...args) => JSON.parse((await world.reins(...args, "--json")).stdout);
  agent.run(navigate(), pick());
  const [goal, id] = await Promise.all([ros.goal(), operator.mission()]);
  assert.match((await world.reins("pause", id.slice(0, 9))).stdout, /accepted/);
  goal.succeed();
  await operator.held(id);
  assert.equal((await json("ls")).missions[0].status, "paused");
  assert.equal((await json("cancel", id)).outcome, "accepted");
  await operator.finished(id);

  const rerun = json("rerun", id, "--from", "pick", "--wait");
  (await ros.goal("/arm/pick")).succeed();
  assert.deepEqual([(await rerun).status, ros.goals.length], ["ok", 2]);
  const [{ phase, roundsStarted }] = (await json("ls")).objectives;
  assert.deepEqual([phase, roundsStarted], ["paused", 1]);
});
