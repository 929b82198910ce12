// A start command that reaches a frozen AgenticROS too late moves nothing.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { World, navigate } from "./support/world.mjs";

test("a start that waited for a frozen AgenticROS past its expiry moves nothing", async (t) => {
  const world = await World.create(t);
  const pidFile = join(world.home, "server.pid");
  const env = world.preload(`require("node:fs").writeFileSync(${JSON.stringify(pidFile)}, String(process.pid));`);
  const { operator } = await world.attach({ env });
  const pid = Number(readFileSync(pidFile, "utf8"));
  const uptime = async () => (await operator.request("ping", {})).result.uptime_ms;

  process.kill(pid, "SIGSTOP");
  const expires_at_uptime_ms = (await uptime()) + 1000;
  const { mission_id } = await operator.start("mission/run", { mission: { steps: [navigate()] }, expires_at_uptime_ms });
  while ((await uptime()) <= expires_at_uptime_ms);
  process.kill(pid, "SIGCONT");

  const result = await operator.finished(mission_id);
  assert.equal(result.status, "cancelled");
  assert.match(result.cancellation_reason, /start expired/);
  assert.deepEqual(operator.events.all({ type: "step_started", mission_id }), []);
});
