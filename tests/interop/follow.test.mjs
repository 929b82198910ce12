// `reins follow` on what the real AgenticROS writes.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { REINS_BINARY, SERVER } from "./support/installed.mjs";
import { World, drive, navigate } from "./support/world.mjs";

test("the transcripts in AgenticROS's own memory are followed, each once", async (t) => {
  const world = await World.create(t);
  const config = world.env.AGENTICROS_CONFIG_PATH;
  const storePath = join(world.home, "memory.json");
  writeFileSync(config, JSON.stringify({ ...JSON.parse(readFileSync(config, "utf8")), memory: { enabled: true, local: { storePath } } }));
  writeFileSync(storePath, JSON.stringify({ version: 1, records: [] }));
  await world.spawn([REINS_BINARY, "serve", "--name", "memory", "--follow", storePath]).errors.next({ line: /is serving/ });
  const { events } = await world.operator("memory");
  const agent = world.spawn([process.execPath, SERVER]);
  await agent.initialize();

  agent.run(drive("stand", 0), navigate());
  await events.next({ type: "transcript" });
  (await world.ros.goal()).succeed({ reached_x: 4 });
  await events.next({ type: "transcript" });
  const results = events.all({ type: "transcript" }).map(({ entry }) => [entry.step_index, entry.result.id, entry.result.status]);
  assert.deepEqual(results, [[0, "stand", "ok"], [1, "go", "ok"]]);
});
