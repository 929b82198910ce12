// Robots are stopped when reins, the agent or AgenticROS ends.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { REINS_BINARY, SERVER } from "./support/installed.mjs";
import { World, drive, navigate, twist } from "./support/world.mjs";

/** Starts the server as Claude Code does. The trailing command keeps the shell from replacing itself with Node.js. */
const WRAPPED = ["sh", "-c", `echo "shell $$" >&2; "${process.execPath}" "${SERVER}" 2>>"$HOME/log"; :`];

const WITHOUT_OWN_LINK = ["--ros", "off"];

async function driving(t, flags) {
  const world = await World.create(t);
  const env = world.preload(`require("fs").writeFileSync(process.env.HOME + "/pid", String(process.pid))`);
  const { agent, operator } = await world.attach({ command: WRAPPED, env, flags });
  agent.run(drive("go", 0.3), navigate(), drive("stop", 0));
  await world.ros.goal();
  const shell = Number((await agent.errors.next({ line: /^shell/ })).line.split(" ")[1]);
  const server = Number(readFileSync(join(world.home, "pid"), "utf8"));
  const stopped = () => Promise.all([world.ros.aborted(), world.ros.zeroed("/amr/cmd_vel")]);
  return { world, agent, operator, shell, server, stopped };
}

for (const [how, end] of [
  ["the end of its input", ({ agent }) => agent.process.stdin.end()],
  ["SIGTERM", ({ agent }) => agent.process.kill("SIGTERM")],
  ["SIGHUP", ({ agent }) => agent.process.kill("SIGHUP")],
  ["the death of the shell around the server", ({ shell }) => process.kill(shell, "SIGKILL")],
]) {
  test(`${how} cancels the mission, stops the robot and ends the server`, async (t) => {
    const scene = await driving(t);
    end(scene);
    await scene.stopped();
    await scene.operator.events.next({ type: "mission_finished", result: { status: "cancelled" } });
    await scene.operator.events.next({ type: "runner_updated", state: "exited" });
    await Promise.all([scene.agent.exit, scene.world.ros.unused()]);
    assert.ok(!existsSync(join(scene.world.home, "runners/agenticros/listing.json")));
  });
}

test("a hook that loses reins stops the robot by itself, and the next run says what was lost", async (t) => {
  const { world, agent, operator, stopped } = await driving(t);
  const mission_id = await operator.mission();
  // A request for history is answered only after every earlier event has been written.
  await operator.request("history", {});
  agent.process.kill("SIGKILL");
  await Promise.all([stopped(), world.ros.unused()]);
  const again = await world.attach();
  await again.operator.events.next({ type: "mission_lost", mission_id });
  assert.notEqual(again.operator.hello.stream, operator.hello.stream);
});

test("a hook whose reins has frozen stops the robot, and works again when reins does", async (t) => {
  const { world, agent, operator, stopped } = await driving(t);
  agent.process.kill("SIGSTOP");
  await stopped().finally(() => agent.process.kill("SIGCONT"));
  await operator.events.next({ type: "notice", level: "alert", message: /has not answered/ });
  await operator.events.next({ type: "mission_finished" });
  agent.run(navigate());
  await world.ros.goal();
});

test("a server that has frozen reads NOT SUPERVISED, and a stop through it is not claimed", async (t) => {
  const { world, operator, server, stopped } = await driving(t, WITHOUT_OWN_LINK);
  process.kill(server, "SIGSTOP");
  try {
    await operator.stop("robot/halt", { robot_id: "amr" });
    await operator.events.next({ type: "stop_sent", ok: false });
    await operator.events.next({ type: "runner_updated", state: "not_supervised", detail: /stopped answering/ });
    assert.match((await world.reins("ls")).stdout, /^arm +agenticros +NOT SUPERVISED; movement unknown$/m);
  } finally {
    process.kill(server, "SIGCONT");
  }
  await stopped();
});

test("a stop that the server dies on is answered as failed", async (t) => {
  const { operator, server } = await driving(t, WITHOUT_OWN_LINK);
  process.kill(server, "SIGSTOP");
  await operator.stop("robot/halt", { robot_id: "amr" }).finally(() => process.kill(server, "SIGKILL"));
  await operator.events.next({ type: "stop_sent", ok: false, detail: /ended before it answered/ });
});

test("a signal straight to the server still stops the robot", async (t) => {
  const { server, stopped } = await driving(t);
  process.kill(server, "SIGTERM");
  await stopped();
});

test("a server that is killed with the robot moving is an alert", async (t) => {
  const { operator, server } = await driving(t, WITHOUT_OWN_LINK);
  await operator.robot("amr", ({ motion }) => motion?.length === 2);
  process.kill(server, "SIGKILL");
  await operator.events.next({ type: "notice", level: "alert", message: /died with .* still active on amr/ });
  await operator.events.next({ type: "stop_sent", robot_id: "amr", ok: false });
  await operator.events.next({ type: "mission_lost" });
});

test("what a killed server left active shows after a restart, and a halt ends it", async (t) => {
  const { world, agent, operator, server } = await driving(t);
  await agent.call("ros2_publish", twist("/amr/base/vel", 0.2));
  await operator.robot("amr", ({ motion }) => motion?.length === 3);
  process.kill(server, "SIGKILL");
  await agent.exit;
  const again = (await world.attach()).operator;
  await again.robot("amr", ({ motion }) => motion?.length === 3);
  await again.stop("robot/halt", { robot_id: "amr" });
  await world.ros.operations.next({ op: "call_service", service: "/amr/navigate_to_pose/_action/cancel_goal" });
  await Promise.all([world.ros.zeroed("/amr/cmd_vel"), world.ros.zeroed("/amr/base/vel")]);
  await again.robot("amr", ({ motion }) => !motion);
});

test("where the hook cannot take hold, that is loud and only reads and stops pass", async (t) => {
  const world = await World.create(t);
  const agent = world.spawn([REINS_BINARY, "attach", "--", "env", "-u", "NODE_OPTIONS", process.execPath, SERVER]);
  await agent.initialize();
  assert.match((await agent.call("ros2_publish", twist("/cmd_vel", 0.3))).text, /NOT SUPERVISED/);
  await agent.errors.next({ line: /^reins: NOT SUPERVISED.*NODE_OPTIONS/ });
  assert.ok(!(await agent.call("ros2_list_robots")).isError);
  assert.ok(!(await agent.call("ros2_publish", twist("/cmd_vel", 0))).isError);
  await (await world.operator()).events.next({ type: "runner_updated", state: "not_supervised" });
  await world.ros.operations.next({ op: "publish" });
  assert.deepEqual(world.ros.speeds("/amr/cmd_vel"), [0]);
});

test("the token is accepted and never reaches the command", async (t) => {
  const world = await World.create(t);
  const command = ["sh", "-c", `echo "token=[$REINS_TOKEN]" >&2; exec "${process.execPath}" "${SERVER}"`];
  const { agent, operator } = await world.attach({ command, env: { REINS_TOKEN: "sesame" } });
  await agent.errors.next({ line: "token=[]" });
  assert.doesNotMatch(JSON.stringify(world.listing()), /sesame/);
  operator.socket.terminate();
  assert.equal((await operator.connect(world.listing().url, "sesame")).hello.role, "control");
});

test("a command that does not exist is named", async (t) => {
  const { status, stderr } = await (await World.create(t)).reins("attach", "--", "no-such-server");
  assert.equal(status, 2);
  assert.match(stderr, /cannot run `no-such-server`/);
});
