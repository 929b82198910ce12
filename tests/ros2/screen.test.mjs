// The console in tmux, as an operator sees it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { REINS_BINARY } from "../interop/support/installed.mjs";
import { RosWorld, eventually, go } from "./support/world.mjs";

test("an agent's robot is seen moving, H stops it, and the screen says still on the robot's word", async (t) => {
  const { world, robot, agent } = await RosWorld.attached(t, "serial");
  const tmux = (...args) => execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", join(world.home, "tmux"), ...args], { env: world.env, encoding: "utf8" });
  const shows = (pattern) => eventually(() => pattern.test(tmux("capture-pane", "-p")), pattern);
  tmux("new", "-d", "-x", "80", "-y", "24", REINS_BINARY);
  agent.run(go());
  await shows(/amr +► 1\/1 test +moving/);
  await shows(/amr moving · 0\.50 m\/s · battery 42% · at \(/);
  tmux("send-keys", "H");
  await shows(/amr +■ halted +still/);
  assert.ok(!robot.isMoving);
  await world.other.drive();
  await shows(/^ ! amr MOVING WHILE HALTED/);
  tmux("send-keys", "H");
  await shows(/amr +■ halted +still/);
  assert.ok(!robot.isMoving);
  tmux("kill-server");
});
