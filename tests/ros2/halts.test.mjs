// Halts of an agent's robot.
import assert from "node:assert/strict";
import { test } from "node:test";
import { REFUSE_CANCEL, SLOW_ACCEPT, SLOW_STOP } from "./support/nodes.mjs";
import { RosWorld, TRANSPORTS, amr, eventually, go } from "./support/world.mjs";

for (const transport of ["rosbridge", "serial"]) {
  test(`${transport}: a halt ends the agent's goal, and the robot goes from moving to still`, async (t) => {
    const { world, robot, agent, operator } = await RosWorld.attached(t, transport);
    agent.run(go());
    await operator.robot("amr", ({ movement, goals }) => movement === "moving" && goals?.[0] === "/amr/navigate_to_pose");
    assert.match(await world.stopAndWait("halt", "amr"), /amr: still/);
    assert.equal(robot.count("goal_canceled"), 1);
    const shown = await world.json("show", "amr");
    assert.deepEqual([shown.movement, shown.stop.state, shown.motion], ["still", "confirmed", []]);
  });

  test(`${transport}: a halt while the goal is being accepted still ends it`, async (t) => {
    const { world, robot, agent } = await RosWorld.attached(t, transport);
    agent.run(go(SLOW_ACCEPT));
    await robot.saw("goal_asked");
    await world.stopAndWait("halt", "amr");
    assert.equal(robot.count("goal_canceled"), 1);
  });
}

for (const transport of TRANSPORTS) {
  test(`${transport}: a halt ends another node's goal`, async (t) => {
    const { world, robot } = await RosWorld.attached(t, transport);
    await world.other.goal();
    await robot.saw("goal_started");
    await world.stopAndWait("halt", "amr");
  });

  test(`${transport}: a halt zeroes another node's stamped velocity, and the agent can drive afterwards`, async (t) => {
    const { world, robot, agent } = await RosWorld.attached(t, transport, "--stamped");
    await world.other.drive({ stamped: true });
    await robot.saw("velocity", { x: 0.3 });
    await world.stopAndWait("halt", "amr");
    await world.reins("release", "amr");
    await world.drive(agent, { topic: "/cmd_vel", type: "geometry_msgs/msg/TwistStamped", message: { twist: { linear: { x: 0.2 } } } });
  });
}

test("a halt gets past connections that have gone silent", async (t) => {
  const { world, robot, agent } = await RosWorld.attached(t, "rosbridge");
  await world.drive(agent);
  world.front.silenceConnections();
  assert.equal((await world.reins("halt", "amr")).status, 0);
  await robot.stopped();
});

test("a goal that refuses its cancel reads moving after a restart of the bridge, and is an alert", async (t) => {
  const { world, robot, agent, operator } = await RosWorld.attached(t, "serial");
  agent.run(go(REFUSE_CANCEL));
  await robot.saw("goal_started");
  await world.killBridge();
  await operator.robot("amr", ({ movement }) => movement === "unknown");
  await world.startBridge();
  const { status, stderr } = await world.reins("halt", "amr", "--wait", "--timeout", "8");
  assert.equal(status, 1);
  assert.match(stderr, /amr.*NOT TAKING EFFECT/);
  await operator.robot("amr", ({ movement, stop }) => movement === "moving" && stop.state === "not_taking_effect");
  await operator.events.next({ type: "notice", level: "alert", robot_id: "amr", message: /not taking effect/ });
  await robot.lines.until(() => robot.count("cancel_asked") > 5, "that the cancel is repeated");
  assert.ok(robot.isMoving);
});

test("a slow stop is not confirmed before the robot has stopped", async (t) => {
  const { world, robot, agent } = await RosWorld.attached(t, "serial");
  agent.run(go(SLOW_STOP));
  await robot.saw("goal_started");
  await world.stopAndWait("halt", "amr");
});

test("a robot that is driven after its halt is an alert, is not fought, and stops at another halt", async (t) => {
  const { world, robot, operator } = await RosWorld.attached(t, "rosbridge");
  await world.stopAndWait("halt", "amr");
  await world.other.drive();
  await operator.events.next({ type: "notice", level: "alert", robot_id: "amr", message: /moving while halted/ });
  assert.match((await world.reins("ls")).stdout, /MOVING WHILE HALTED/);
  await eventually(async () => (await world.json("show", "amr")).telemetry.pose.x > 0.5);
  assert.ok(robot.isMoving);
  await world.stopAndWait("halt", "amr");
});

test("a node that keeps publishing a velocity is not taken for stopped", async (t) => {
  const { world, robot } = await RosWorld.attached(t, "rosbridge");
  await world.other.drive({ every: 0.05 });
  await robot.saw("velocity", { x: 0.3 });
  assert.equal((await world.reins("halt", "amr", "--wait", "--timeout", "4")).status, 1);
});

test("local: a halt before anything has connected stops the robot", async (t) => {
  const world = await RosWorld.create(t, "local");
  await world.other.drive();
  await world.robot.saw("velocity", { x: 0.3 });
  const { operator } = await world.attach();
  await operator.stop("robot/halt", amr);
  await world.robot.stopped();
});

test("local: halt, release, drive and halt again, with the hook's stop alone", async (t) => {
  const world = await RosWorld.create(t, "local");
  const { agent, operator } = await world.attach({ flags: ["--ros", "off"] });
  await operator.stop("robot/halt", amr);
  await operator.events.next({ type: "stop_sent", ok: true });
  await operator.start("robot/release", amr);
  await world.drive(agent);
  // The hook closes its own transport after 5 idle seconds, so wait longer than that.
  const { uptime_ms } = (await operator.request("ping", {})).result;
  await eventually(async () => (await operator.request("ping", {})).result.uptime_ms > uptime_ms + 7000);
  await operator.stop("robot/halt", amr);
  await world.robot.stopped();
  assert.deepEqual(operator.events.all({ type: "stop_sent", ok: false }), []);
  assert.match((await world.reins("show", "amr")).stdout, /only the hook/);
});
