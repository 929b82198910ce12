// The console in tmux, as an operator sees it.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { startScenery } from "./support/nodes.mjs";
import { RosWorld, go } from "./support/world.mjs";

test("an agent's robot is seen moving, H stops it, and the screen says still on the robot's word", async (t) => {
  const { world, robot, agent } = await RosWorld.attached(t, "serial");
  const { shows, press } = world.console();
  agent.run(go());
  await shows(/amr +► test, step 1\/1 +moving/);
  await shows(/amr moving · 0\.50 m\/s · battery 42% · at \(/);
  await press("H", /amr +■ halted +still/);
  assert.ok(!robot.isMoving);
  await world.other.drive();
  await shows(/^ ! amr MOVING WHILE HALTED/);
  await press("H", /amr +■ halted +still/);
  assert.ok(!robot.isMoving);
});

for (const transport of ["rosbridge", "local"]) {
  test(`${transport}: the map has the robot's occupancy grid, though it was published before reins came`, async (t) => {
    const world = await RosWorld.create(t, transport, "--rosapi");
    await startScenery(world);
    const { operator } = await world.watch();
    const { x, y, width, runs } = await operator.events.next({ type: "map_updated" });
    assert.deepEqual([x, y, width, runs.slice(0, 3)], [-2, -3, 200, [0, 201, 198]]);
    const { shows, press } = world.console();
    await shows(/amr/);
    await press("7", /█ +→amr +█/);
  });
}

test("a camera frame that an agent saw is drawn and saved, and a velocity that it leaves is an alert", async (t) => {
  const { world, agent } = await RosWorld.attached(t, "rosbridge");
  await startScenery(world);
  const { shows, press } = world.console();
  const { isError, text } = await agent.call("ros2_camera_snapshot", { topic: "/amr/camera/compressed" });
  assert.ok(!isError, text);
  await shows(/▀{10}[^]*64×48 pixels/);
  await press("D", /saved the picture/);
  assert.equal(readdirSync(world.home).filter((name) => /^reins-pic_.*\.png$/.test(name)).length, 1);

  await world.drive(agent);
  await shows(/! amr was left moving/);
  const call = agent.call("ros2_action_goal", { action: "/amr/navigate_to_pose", actionType: "nav2_msgs/action/NavigateToPose", goal: { pose: { pose: { position: { x: 60 } } } } });
  await world.robot.saw("goal_started");
  await press("H", /ros2_action_goal · ⊘ cancelled/);
  await Promise.all([call, world.robot.stopped()]);
});
