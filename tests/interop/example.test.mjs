// The example runner in Python, driven through the protocol.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { NEEDS_PYTHON, exampleRunner } from "./support/example.mjs";
import { WebSocket } from "./support/installed.mjs";
import { World } from "./support/world.mjs";

const NEVER_ENDS = 3600;

async function patrolling(t, secondsPerStep) {
  const [world, runner] = await Promise.all([World.create(t), exampleRunner(t, secondsPerStep)]);
  const operator = await world.operatorAt(runner);
  return { world, runner, operator, mission_id: await operator.mission() };
}

test("reins watches, pauses, resumes and cancels the Python runner", NEEDS_PYTHON, async (t) => {
  const { world, runner, operator, mission_id } = await patrolling(t, 2);
  const reins = world.reinsAt(runner);
  const json = async (...args) => {
    const { status, stdout, stderr } = await reins(...args, "--json");
    assert.equal(status, 0, stderr);
    return JSON.parse(stdout);
  };
  assert.equal((await json("pause", mission_id, "--reason", "a spill")).changed, true);
  const { step_index } = (await operator.held(mission_id)).entry;
  const { runners, missions: [held] } = await json("ls");
  assert.deepEqual(
    [runners[0].kind, held.mission_id, held.status, held.may_be_moving, held.robots, held.step, held.reason],
    ["python", mission_id, "paused", false, ["cart"], step_index + 1, "a spill"],
  );
  assert.deepEqual(operator.events.all({ type: "step_started", step_index }), []);

  assert.equal((await json("resume", mission_id)).changed, true);
  await operator.events.next({ type: "step_started", mission_id, step_index });
  assert.equal((await json("cancel", mission_id)).changed, true);
  assert.equal((await operator.finished(mission_id)).status, "cancelled");
  assert.equal((await operator.stop("mission/pause", { mission_id })).refused, "finished");
});

test("reins never points to the halt that it lacks", NEEDS_PYTHON, async (t) => {
  const { world, runner, mission_id } = await patrolling(t, NEVER_ENDS);
  const reins = world.reinsAt(runner);
  const halt = await reins("halt", "--all");
  assert.equal(halt.status, 1);
  assert.ok(halt.stderr.includes(`\`reins cancel ${mission_id}\``), halt.stderr);
  assert.doesNotMatch((await reins("pause", mission_id)).stdout, /halt/);
});

test("its missions run to their end, one after another", NEEDS_PYTHON, async (t) => {
  const { operator, mission_id } = await patrolling(t, 0.02);
  const { status, steps_run } = await operator.finished(mission_id);
  assert.deepEqual([status, steps_run], ["ok", 8]);
  assert.notEqual(await operator.mission(), mission_id);
});

test("it acts once on a repeat, refuses late starts, and logs each command", NEEDS_PYTHON, async (t) => {
  const { operator, mission_id } = await patrolling(t, NEVER_ENDS);
  const pause = (command_id) => operator.stop("mission/pause", { mission_id, command_id });
  const resume = (params) => operator.start("mission/resume", { mission_id, ...params });
  assert.deepEqual(await pause("first"), { changed: true });
  const seen = { stream: operator.hello.stream, seq: (await operator.events.next({ command_id: "first" })).seq };
  assert.deepEqual(await pause("second"), { changed: false });
  await resume({ seen });
  await resume({ seen: { stream: "another", seq: 1000 } });
  await resume({ expires_at_uptime_ms: 0 });
  await resume({ mission_id: "mn_none" });
  assert.deepEqual(await resume(), { changed: true });
  assert.deepEqual(await pause("first"), { changed: true });
  assert.equal((await resume({ seen: 7 })).refused, "invalid");
  await operator.stop("mission/cancel", { mission_id });
  await resume();

  const logged = operator.events.all({ type: "command_logged" }).map(({ refused, result }) => refused ?? result.changed);
  assert.deepEqual(logged, [true, false, "stale", "stale", "expired", "not_found", true, true, "finished"]);
  const tokens = operator.events.all({ type: "control_changed" }).map(({ token }) => [token.paused, token.cancelled]);
  assert.deepEqual(tokens, [[true, false], [false, false], [false, true]]);
});

test("it lets in no web page, and nobody without its token", NEEDS_PYTHON, async (t) => {
  const { url, token } = await exampleRunner(t, NEVER_ENDS);
  const refusal = async (headers) => (await once(new WebSocket(url, "reins.v1", { headers }), "error"))[0].message;
  assert.match(await refusal({}), /401/);
  assert.match(await refusal({ Authorization: "Bearer wröng" }), /401/);
  assert.match(await refusal({ Authorization: `Bearer ${token}`, Origin: "http://localhost" }), /403/);
});
