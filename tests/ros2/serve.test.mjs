// `reins serve --ros`, alone and with `--mcp`; telemetry; and `doctor`.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { SERVER } from "../interop/support/installed.mjs";
import { ABORT } from "./support/nodes.mjs";
import { RosWorld, amr, eventually, go } from "./support/world.mjs";

const BINDINGS = fileURLToPath(new URL("../../assets/bindings/agenticros.toml", import.meta.url));

for (const transport of ["rosbridge", "local"]) {
  test(`${transport}: a runner with no agent shows goals as missions, cancels one, and halts`, async (t) => {
    const world = await RosWorld.create(t, transport);
    const { operator } = await world.watch();
    await world.other.goal({ x: 0.3, y: ABORT });
    assert.equal((await operator.finished(await operator.mission())).status, "error");
    await world.other.goal({ x: 60 });
    const first = await operator.mission();
    await world.other.goal({ x: 61 });
    const second = await operator.mission();
    assert.equal((await world.reins("cancel", first, "--wait")).status, 0);
    assert.deepEqual([world.robot.count("goal_canceled", { x: 60 }), world.robot.count("cancel_asked", { x: 61 })], [1, 0]);
    await world.stopAndWait("halt", "amr");
    assert.equal((await operator.finished(second)).status, "cancelled");
  });

  test(`${transport}: a halt touches no other robot, and reaches one with no namespace`, async (t) => {
    const world = await RosWorld.create(t, transport, "--namespace", "", "--rosapi", "--action", "wave");
    const neighbour = await world.addRobot("--namespace", "amr");
    const { operator } = await world.serve("--ros", world.url, "--robots", "base=/");
    for (const action of ["/wave", "/navigate_to_pose", "/amr/navigate_to_pose"]) await world.other.goal({ action });
    await world.other.drive({ topic: "/cmd_vel" });
    await Promise.all([neighbour.saw("goal_started"), operator.robot("base", ({ goals }) => goals?.length === 2)]);
    await world.stopAndWait("halt", "base");
    assert.equal(world.robot.count("goal_canceled"), 2);
    assert.deepEqual([neighbour.count("cancel_asked"), neighbour.count("velocity")], [0, 0]);
  });

  test(`${transport}: a robot with no odometry gets its stop, and never reads still`, async (t) => {
    const world = await RosWorld.create(t, transport, "--odometry", "");
    const { operator } = await world.serve("--ros", world.url, "--robots", "amr");
    await world.other.goal();
    await world.other.drive();
    await operator.robot("amr", ({ movement }) => movement === "moving");
    assert.equal((await world.reins("halt", "amr")).status, 0);
    await world.robot.stopped();
    const { status, stderr } = await world.reins("halt", "amr", "--wait", "--timeout", "3");
    assert.deepEqual([status, /no odometry comes on \/amr\/odom/.test(stderr)], [1, true], stderr);
    assert.deepEqual(operator.events.all({ movement: "still" }), []);
  });

  test(`${transport}: telemetry comes from the topics that the user names, and stays out of the journal`, async (t) => {
    const world = await RosWorld.create(t, transport, "--odometry", "odometry/filtered", "--battery", "/power");
    const { operator } = await world.watch("--odom-topic", "odometry/filtered", "--battery-topic", "amr=/power");
    await operator.robot("amr", ({ telemetry }) => telemetry?.battery);
    const before = operator.events.items.length;
    await world.other.drive({ x: 1 });
    const { pose, speed, battery } = await eventually(async () => {
      const { telemetry } = await world.json("show", "amr");
      return telemetry.pose.x > 3 && telemetry;
    });
    assert.deepEqual([pose.y, pose.heading, pose.frame, speed.linear, battery.percent], [0, 0, "odom", 1, 42]);
    assert.ok([pose, speed, battery].every(({ age_ms }) => age_ms >= 0));
    assert.ok(operator.events.items.length - before <= 3, JSON.stringify(operator.events.items.slice(before)));
    assert.match((await world.reins("show", "amr")).stdout, /speed +1\.00 m\/s.*\n +position +\(\d.*\n +battery +42%/);
  });

  test(`${transport}: doctor says what the link finds, and that there is no such robot`, async (t) => {
    const world = await RosWorld.create(t, transport, "--rosapi");
    const [{ status, stdout }] = await Promise.all([world.reins("doctor", "--ros", world.url, "--robots", "amr,agv"), world.watch()]);
    assert.equal(status, 1);
    assert.match(stdout, /^ok +robot amr: linked by .*; movement still; battery 42%; actions \/amr\/navigate_to_pose$/m);
    assert.match(stdout, /^FIX +robot agv: (.*\n)*.*check its namespace/m);
    assert.match((await world.reins("doctor")).stdout, /^ok +runner ros, robot amr: linked by/m);
    assert.deepEqual([world.robot.count("cancel_asked"), world.robot.count("velocity")], [0, 0]);
  });
}

test("a goal that began before the bridge had found its server is seen, even with no odometry", async (t) => {
  const world = await RosWorld.create(t, "rosbridge", "--odometry", "");
  await world.other.goal();
  await Promise.all([world.robot.saw("goal_started"), world.killBridge()]);
  world.robot.process.kill("SIGSTOP");
  await world.startBridge();
  const { operator } = await world.serve("--ros", world.url, "--robots", "amr");
  await operator.robot("amr", ({ caveat }) => /no odometry/.test(caveat));
  world.robot.process.kill("SIGCONT");
  await operator.robot("amr", ({ movement }) => movement === "moving");
});

test("a goal that does not move the base reads moving for as long as its server lives", async (t) => {
  const world = await RosWorld.create(t, "rosbridge");
  const arm = await world.addRobot("--odometry", "", "--action", "wave");
  const { operator } = await world.watch("--action", "wave");
  await world.other.goal({ action: "/amr/wave", x: 7 });
  assert.equal((await operator.finished(await operator.mission())).status, "ok");
  await world.other.goal({ action: "/amr/wave" });
  const mission_id = await operator.mission();
  arm.process.kill("SIGINT");
  await operator.events.next({ type: "mission_lost", mission_id });
  await operator.robot("amr", ({ movement }) => movement === "still");
});

test("the end of a runner with no agent stops nothing, and an unconfirmed halt is taken up by the next", async (t) => {
  const world = await RosWorld.create(t, "rosbridge");
  const first = await world.watch();
  await world.other.drive();
  await first.operator.robot("amr", ({ movement }) => movement === "moving");
  first.runner.process.kill();
  await first.runner.exit;
  assert.equal(world.robot.count("velocity", { x: 0 }), 0);

  const unreached = await world.serve("--ros", "ws://127.0.0.1:1", "--robots", "amr");
  const { status, stderr } = await world.reins("halt", "amr");
  assert.deepEqual([status, /is rosbridge listening there/.test(stderr)], [1, true], stderr);
  await unreached.operator.robot("amr", ({ stop, link }) => stop.state === "undelivered" && link === "down");
  await unreached.operator.request("history", {});
  unreached.runner.process.kill("SIGKILL");
  await unreached.runner.exit;
  await world.serve("--ros", world.url, "--robots", "amr");
  await world.robot.stopped();
});

test("--ros gives serve --mcp stops that get past a serial bridge", async (t) => {
  const world = await RosWorld.create(t, "serial");
  const { operator } = await world.serve("--mcp", "--bindings", BINDINGS, "--ros", world.url, "--", process.execPath, SERVER);
  await operator.robot("amr", ({ movement }) => movement === "still");
  const file = join(world.home, "mission.json");
  writeFileSync(file, JSON.stringify({ steps: [go()] }));
  for (const stop of ["cancel", "halt"]) {
    const { mission_id } = await world.json("run", file);
    await world.robot.saw("goal_started");
    await world.stopAndWait(stop, stop === "halt" ? amr.robot_id : mission_id);
  }
});
