// Pausing, resuming and cancelling an attached agent's missions.
import assert from "node:assert/strict";
import { test } from "node:test";
import { World, directGoal, drive, navigate, pick, twist } from "./support/world.mjs";

const AN_HOUR_APART = { max_attempts: 4, backoff_ms: 3_600_000 };

test("a cancel really aborts a navigation goal, 20 times of 20", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  for (let round = 0; round < 20; round++) {
    const answer = agent.run(navigate(), navigate("never"));
    await ros.goal();
    assert.deepEqual(await operator.stop("mission/cancel", { mission_id: await operator.mission(), reason: "aisle" }), { changed: true });
    await ros.aborted();
    assert.match((await answer).text, /"cancellation_reason":"aisle"/);
  }
  assert.equal(ros.goals.length, 20);
  await operator.robot("amr", ({ motion }) => !motion);
});

test("a cancel lets an uninterruptible attempt finish, and sends no retry", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  agent.run(pick({ max_attempts: 4 }));
  const [mission_id, goal] = [await operator.mission(), await ros.goal()];
  await operator.stop("mission/cancel", { mission_id });
  await operator.events.next({ type: "stop_sent", robot_id: "arm", ok: true });
  goal.fail();
  assert.equal((await operator.finished(mission_id)).status, "cancelled");
  assert.deepEqual(ros.operations.items.map(({ op }) => op), ["send_action_goal"]);
  assert.equal(operator.events.all({ type: "transcript" })[0].entry.result.attempts, 1);
});

test("a cancel cuts a backoff short", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  agent.run(pick(AN_HOUR_APART));
  (await ros.goal()).fail();
  const { mission_id } = await operator.events.next({ type: "attempt_failed" });
  await operator.stop("mission/cancel", { mission_id });
  assert.equal((await operator.finished(mission_id)).status, "cancelled");
  assert.equal(ros.goals.length, 1);
});

test("a pause holds at once in a backoff", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  agent.run(pick(AN_HOUR_APART));
  (await ros.goal()).fail();
  const { mission_id } = await operator.events.next({ type: "attempt_failed" });
  await operator.stop("mission/pause", { mission_id });
  assert.equal((await operator.held(mission_id)).entry.step_index, 0);
});

test("a pause holds a retry against the agent until the operator resumes", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  agent.run(pick({ max_attempts: 4 }));
  const [mission_id, goal] = [await operator.mission(), await ros.goal()];
  await operator.stop("mission/pause", { mission_id, reason: "hand in the cell" });
  goal.fail();
  await operator.held(mission_id);

  for (const [tool, args] of [["mission_resume", { mission_id }], ["ros2_action_goal", directGoal("/arm/wave")]]) {
    const { text, isError } = await agent.call(tool, args);
    assert.ok(isError);
    assert.match(text, /paused by tester: hand in the cell.*human/);
  }
  assert.ok(!(await agent.call("ros2_publish", twist("/cmd_vel", 0.1))).isError, "the other robot is free");
  assert.equal(ros.goals.length, 1);

  assert.deepEqual(await operator.start("mission/resume", { mission_id }), { changed: true });
  (await ros.goal()).succeed();
  assert.equal((await operator.finished(mission_id)).status, "ok");
});

test("a pause that takes hold zeroes the velocity that the mission left active", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  agent.run(drive("go", 0.3), pick(), drive("stop", 0));
  const [mission_id, goal] = [await operator.mission(), await ros.goal()];
  await operator.stop("mission/pause", { mission_id });
  assert.deepEqual(ros.speeds("/amr/cmd_vel"), [0.3]);
  goal.succeed();
  await ros.zeroed("/amr/cmd_vel");
  await operator.events.next({ type: "stop_sent", robot_id: "amr", detail: "zero sent to /amr/cmd_vel" });
});

for (const [how, end] of [
  ["ends before it can hold", ({ goal }) => goal.succeed()],
  ["is cancelled by its own agent", ({ agent, mission_id }) => agent.call("mission_cancel", { mission_id })],
]) {
  test(`a pause becomes a halt if the mission ${how}`, async (t) => {
    const { ros, agent, operator } = await World.attached(t);
    const answer = agent.run(navigate());
    const [mission_id, goal] = [await operator.mission(), await ros.goal()];
    await operator.stop("mission/pause", { mission_id });
    await end({ agent, goal, mission_id });
    await answer;
    assert.match((await agent.run(navigate())).text, /amr was halted by tester/);
  });
}

test("the agent can pause, resume and cancel its own mission", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  agent.run(navigate("a"), navigate("b"));
  const [mission_id, goal] = [await operator.mission(), await ros.goal()];
  await agent.call("mission_pause", { mission_id, reason: "thinking" });
  await operator.events.next({ type: "control_changed", by: "agent", token: { paused: true, reason: "thinking" } });
  goal.succeed();
  await operator.held(mission_id);
  await agent.call("mission_resume", { mission_id });
  await ros.goal();
  await agent.call("mission_cancel", { mission_id });
  await ros.aborted();
  assert.equal((await operator.finished(mission_id)).status, "cancelled");
});

test("a failed step that skips the braking step gets the stop sequence", async (t) => {
  const { ros, agent } = await World.attached(t);
  agent.run(drive("go", 0.3), pick(), drive("stop", 0));
  (await ros.goal()).fail();
  await ros.zeroed("/amr/cmd_vel");
});

test("a goal that times out is cancelled before its retry", async (t) => {
  const world = await World.create(t);
  const env = world.preload(`const real = setTimeout;
    globalThis.setTimeout = (run, ms, ...rest) => real(run, ms === 120000 ? 50 : ms, ...rest);`);
  const { agent, operator } = await world.attach({ env });
  assert.match((await agent.run({ ...navigate(), retry: { max_attempts: 2 } })).text, /timed out/);
  await operator.robot("amr", ({ motion }) => !motion);
  const seen = world.ros.operations.items.map(({ op }) => op).filter((op) => op !== "cancel_action_goal");
  assert.deepEqual(seen, ["send_action_goal", "goal_aborted", "send_action_goal", "goal_aborted"]);
});

test("a stop sequence that fails is an alert, and is retried until the robot is back", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  agent.run(drive("go", 0.3), navigate());
  await ros.goal();
  await ros.close();
  await operator.robot("amr", ({ link, motion }) => link === "down" && motion?.length === 2);
  await operator.events.next({ type: "stop_sent", robot_id: "amr", ok: false });
  await operator.events.next({ type: "notice", level: "alert", robot_id: "amr" });

  await ros.listen(ros.port);
  await ros.zeroed("/amr/cmd_vel");
  await ros.operations.next({ op: "call_service", service: "/amr/navigate_to_pose/_action/cancel_goal" });
  await operator.events.next({ type: "stop_sent", robot_id: "amr", ok: true });
  await operator.robot("amr", ({ link, motion }) => link === "up" && !motion);
});
