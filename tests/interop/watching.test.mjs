// What an operator sees of an attached agent, whose own traffic stays unchanged.
import assert from "node:assert/strict";
import { test } from "node:test";
import { SERVER } from "./support/installed.mjs";
import { World, directGoal, drive, navigate, pick, twist } from "./support/world.mjs";

test("a mission is seen live, with each attempt on the robot that runs it", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  const answer = agent.run(navigate("shelf"), pick({ max_attempts: 2, backoff_ms: 5 }), navigate("home", { x: "{{shelf.outputs.at}}" }));
  const id = await operator.mission();
  await operator.robot("amr", ({ motion, link }) => motion?.[0] === "/amr/navigate_to_pose" && link === "up");
  (await ros.goal()).succeed({ at: 7 });
  (await ros.goal("/arm/pick")).fail();
  (await ros.goal("/arm/pick")).succeed();
  (await ros.goal()).succeed();

  assert.equal((await operator.finished(id)).status, "ok");
  assert.match((await answer).text, /completed 3\/3/);
  const attempts = operator.events.all({ type: "step_started" });
  assert.deepEqual(
    attempts.map(({ step_index, attempt, robot_id }) => [step_index, attempt, robot_id]),
    [[0, 1, "amr"], [1, 1, "arm"], [1, 2, "arm"], [2, 1, "amr"]],
  );
  assert.deepEqual(attempts[3].inputs, { x: 7, y: 1 });
  assert.deepEqual(operator.events.all({ type: "attempt_failed" }).map((event) => event.retry_in_ms), [5]);
  assert.deepEqual(operator.events.all({ type: "stop_sent" }), []);
});

test("the agent's traffic is the same with reins as without", async (t) => {
  const world = await World.create(t);
  const converse = async (agent) => {
    await agent.request("tools/list", {});
    await agent.call("ros2_list_robots");
    await agent.call("ros2_publish", twist("/cmd_vel", 0.1));
    await agent.call("no_such_tool");
    return agent.messages.items.map(({ line }) => line);
  };
  const alone = world.spawn([process.execPath, SERVER]);
  await alone.initialize();
  assert.deepEqual(await converse((await world.attach()).agent), await converse(alone));
});

test("a mission from a natural-language goal shows like any other", async (t) => {
  const { agent, operator } = await World.attached(t, { flags: ["--max-rounds", "3"] });
  await agent.call("run_mission", { goal: "drive forward" });
  const started = await operator.events.next({ type: "mission_started" });
  assert.deepEqual([started.mission.goal, started.round, started.by], ["drive forward", 1, "test-agent"]);
  assert.equal((await operator.finished(started.mission_id)).status, "ok");
  // The mission has ended, but its velocity is still active.
  await operator.robot("amr", ({ motion }) => motion?.[0] === "/amr/cmd_vel");
});

test("a direct call lies on the lane of the robot that it really addresses", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  const answer = agent.call("ros2_action_goal", directGoal("/amr/navigate_to_pose", { robot_id: "arm" }));
  const use = await operator.events.next({ type: "agent_event", event: { type: "tool_use" } });
  assert.deepEqual([use.robot_id, JSON.parse(use.event.content).tool], ["amr", "ros2_action_goal"]);
  (await ros.goal()).succeed();
  const result = await operator.events.next({ type: "agent_event", event: { type: "tool_result" } });
  assert.deepEqual([result.event.toolCallId, result.event.content], [use.event.toolCallId, (await answer).text]);
});

test("a template that AgenticROS cannot fill is a warning on its step, and stops an operator's run", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  const steps = [navigate("go-far"), navigate("b", { x: "{{go-far.outputs.at}}" }), navigate("c", { x: "{{b.outputs.att}}" })];
  agent.run(...steps);
  for (let step = 0; step < steps.length; step++) (await ros.goal()).succeed({ at: 1 });
  await operator.events.next({ type: "notice", level: "warning", step_index: 1, message: /go-far/ });
  await operator.events.next({ type: "notice", level: "warning", step_index: 2, message: /att/ });
  assert.equal((await operator.start("mission/run", { mission: { steps } })).refused, "invalid");
});

test("a mission carries on when its agent stops waiting, and its round still ends", async (t) => {
  const { ros, agent, operator } = await World.attached(t, { flags: ["--max-rounds", "1"] });
  agent.run(navigate());
  const [id, goal] = [await operator.mission(), await ros.goal()];
  agent.write({ method: "notifications/cancelled", params: { requestId: agent.lastId } });
  await operator.events.next({ type: "notice", mission_id: id, message: /stopped waiting/ });
  goal.succeed();
  assert.equal((await operator.finished(id)).status, "ok");
  await operator.objective(({ blockedReason }) => blockedReason?.code === "round_cap");
});

test("a step that AgenticROS throws on loses the mission and stops the robot", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  assert.ok((await agent.run(drive("go", 0.3), null)).isError);
  await operator.events.next({ type: "mission_lost", reason: /threw/ });
  await ros.zeroed("/amr/cmd_vel");
});

test("an operator's run is linked to its original, costs no round, and is hidden from the agent", async (t) => {
  const { ros, agent, operator } = await World.attached(t, { flags: ["--max-rounds", "2"] });
  await agent.run(drive("still", 0.1));
  const rerun_of = await operator.mission();
  const mission = { name: "again", steps: [pick()] };
  const { mission_id } = await operator.start("mission/run", { mission, rerun_of });
  (await ros.goal("/arm/pick")).succeed();
  assert.equal((await operator.finished(mission_id)).status, "ok");
  await operator.events.next({ type: "mission_started", mission_id, rerun_of, by: "tester", round: undefined });
  await agent.request("ping", {});
  assert.equal((await operator.objective()).roundsStarted, 1);
  assert.deepEqual(agent.messages.items.map(({ id }) => id), [1, 2, 3]);
});
