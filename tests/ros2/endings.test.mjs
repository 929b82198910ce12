// The agent or its server goes away while the robot moves.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { RosWorld, TRANSPORTS, go } from "./support/world.mjs";

/** AgenticROS can send no goal over DDS, so there the robot moves by a velocity. */
async function moving(t, transport) {
  const scene = await RosWorld.attached(t, transport);
  if (transport === "local") await scene.world.drive(scene.agent);
  else scene.agent.run(go());
  await scene.operator.robot("amr", ({ movement }) => movement === "moving");
  await scene.robot.lines.until(() => scene.robot.isMoving);
  return scene;
}

for (const transport of TRANSPORTS) {
  test(`${transport}: the robot is stopped when its agent quits`, async (t) => {
    const { robot, agent } = await moving(t, transport);
    await agent.end();
    await robot.stopped();
  });

  test(`${transport}: the robot is stopped when AgenticROS is killed`, async (t) => {
    const { robot, operator, server } = await moving(t, transport);
    process.kill(server, "SIGKILL");
    await robot.stopped();
    await operator.events.next({ type: "runner_updated", state: "exited" });
  });

  test(`${transport}: the robot is stopped when AgenticROS freezes`, async (t) => {
    const { robot, operator, server } = await moving(t, transport);
    process.kill(server, "SIGSTOP");
    await robot.stopped().finally(() => process.kill(server, "SIGCONT"));
    await operator.robot("amr", ({ stop }) => stop?.state === "confirmed");
  });
}

test("a halt needs nothing of a frozen AgenticROS, and says that it has not answered", async (t) => {
  const { world, server } = await moving(t, "serial");
  process.kill(server, "SIGSTOP");
  try {
    await world.stopAndWait("halt", "amr");
    const { status, stderr } = await world.reins("halt", "amr");
    assert.equal(status, 1);
    assert.match(stderr, /amr: still.*no word/);
  } finally {
    process.kill(server, "SIGCONT");
  }
});

test("a second agent window shows the goal that a killed one left, and its halt stops it", async (t) => {
  const { world, robot, agent, server } = await moving(t, "serial");
  // Freeze the first reins, so that it keeps its name and cannot stop the robot itself.
  agent.process.kill("SIGSTOP");
  process.kill(server, "SIGKILL");
  const { operator } = await world.attach({ name: "agenticros-2" }).finally(() => agent.process.kill("SIGKILL"));
  await agent.exit;
  await operator.robot("amr", ({ movement, goals }) => movement === "moving" && goals?.length === 1);
  assert.ok(robot.isMoving);
  assert.match((await world.reins("ls")).stdout, /amr .*moving \(\/amr\/navigate_to_pose\)/);
  await world.stopAndWait("halt", "--all");
});

test("the hook stops the robot past a serial bridge when reins is killed", async (t) => {
  const { robot, agent } = await moving(t, "serial");
  agent.process.kill("SIGKILL");
  await Promise.all([robot.stopped(), once(agent.process, "exit")]);
});

test("a robot's own following is ended when AgenticROS is killed", async (t) => {
  const { robot, agent, operator, server } = await RosWorld.attached(t, "serial");
  await agent.call("ros2_follow_me_start", { mode: "node" });
  await operator.robot("amr", ({ motion }) => motion?.includes("following (node)"));
  process.kill(server, "SIGKILL");
  await robot.saw("follow", { action: "stop" });
});
