// The console in tmux, as an operator sees it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { RosWorld, go } from "./support/world.mjs";

test("an agent's robot is seen moving, H stops it, and the screen says still on the robot's word", async (t) => {
  const { world, robot, agent } = await RosWorld.attached(t, "serial");
  const { shows, press } = world.console();
  agent.run(go());
  await shows(/amr +► 1\/1 test +moving/);
  await shows(/amr moving · 0\.50 m\/s · battery 42% · at \(/);
  await press("H", /amr +■ halted +still/);
  assert.ok(!robot.isMoving);
  await world.other.drive();
  await shows(/^ ! amr MOVING WHILE HALTED/);
  await press("H", /amr +■ halted +still/);
  assert.ok(!robot.isMoving);
});
