// An attached agent's budget of rounds, and calls that are held until their round is stored.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { NEEDS_PYTHON } from "./support/example.mjs";
import { PYTHON_BINARY } from "./support/installed.mjs";
import { World, directGoal, navigate, twist } from "./support/world.mjs";

const budget = (rounds) => ({ flags: ["--max-rounds", String(rounds)] });
const nudge = (agent) => agent.call("ros2_publish", twist("/cmd_vel", 0.1));

test("the call past the budget is refused, also after a restart, until the operator raises it", async (t) => {
  const { world, ros, agent, operator } = await World.attached(t, budget(2));
  assert.ok(!(await agent.call("ros2_list_robots")).isError && !(await nudge(agent)).isError && !(await nudge(agent)).isError);
  const { id, roundsStarted } = await operator.objective(({ blockedReason }) => blockedReason?.code === "round_cap");
  assert.equal(roundsStarted, 2);
  await ros.zeroed("/amr/cmd_vel");
  assert.match((await nudge(agent)).text, /all 2 rounds.*human operator must raise the budget/);
  assert.ok(!(await agent.call("ros2_publish", twist("/cmd_vel", 0))).isError);
  await agent.end();

  const again = await world.attach(budget(99));
  assert.ok((await nudge(again.agent)).isError);
  assert.equal((await again.operator.start("objective/resume", { objective_id: id })).refused, "invalid");
  await again.operator.start("objective/resume", { objective_id: id, max_rounds: 3 });
  assert.ok(!(await nudge(again.agent)).isError);
  assert.ok((await nudge(again.agent)).isError);
});

test("two windows calling at once share one budget, and never pass it", async (t) => {
  const { world, agent } = await World.attached(t, budget(7));
  const second = await world.attach({ name: "agenticros-2" });
  const answers = await Promise.all(Array.from({ length: 20 }, (_, call) => nudge(call % 2 ? agent : second.agent)));
  assert.equal(answers.filter(({ isError }) => !isError).length, 7);
});

test("cancelling a round's mission pauses its objective", async (t) => {
  const { ros, agent, operator } = await World.attached(t, budget(5));
  const answer = agent.run(navigate());
  await ros.goal();
  await operator.stop("mission/cancel", { mission_id: await operator.mission() });
  await answer;
  assert.match((await agent.run(navigate())).text, /paused.*human operator must resume/);
  const { id } = await operator.objective(({ phase }) => phase === "paused");
  await operator.start("objective/resume", { objective_id: id });
  agent.run(navigate());
  await ros.goal();
  await operator.objective(({ roundsStarted }) => roundsStarted === 2);
});

test("pausing an objective lets its round finish, and cancelling it does not", async (t) => {
  const { ros, agent, operator } = await World.attached(t, budget(5));
  const objective_id = (await operator.objective()).id;
  const first = agent.run(navigate("a"), navigate("b"));
  const goal = await ros.goal();
  await operator.stop("objective/pause", { objective_id });
  goal.succeed();
  (await ros.goal()).succeed();
  assert.match((await first).text, /completed 2\/2/);

  await operator.start("objective/resume", { objective_id });
  const calls = [agent.run(navigate()), agent.call("ros2_action_goal", directGoal("/arm/wave"))];
  await Promise.all([ros.goal(), ros.goal()]);
  await operator.stop("objective/cancel", { objective_id });
  await Promise.all([ros.aborted("/amr/navigate_to_pose"), ros.aborted("/arm/wave"), ...calls]);
  await operator.objective(({ blockedReason }) => blockedReason?.code === "external");
});

test("the operator can give a running agent a budget, and then a fresh one", async (t) => {
  const { agent, operator } = await World.attached(t);
  for (const objective of ["first", "fresh"]) {
    await operator.start("objective/create", { objective, max_rounds: 1 });
    assert.ok(!(await nudge(agent)).isError);
    assert.match((await nudge(agent)).text, new RegExp(`"${objective}"`));
  }
});

test("a zero that follows a velocity at once does not overtake it", async (t) => {
  const { ros, agent } = await World.attached(t, budget(5));
  await agent.call("ros2_publish", twist("/cmd_vel", 0));
  const [, zero] = await Promise.all([nudge(agent), agent.call("ros2_publish", twist("/cmd_vel", 0))]);
  assert.ok(!zero.isError);
  await agent.call("ros2_param_get", { node: "/amr/controller", parameter: "speed" });
  assert.equal(ros.speeds("/amr/cmd_vel").at(-1), 0);
});

test("a call that waits for the ledger blocks nothing, and never runs once its agent has cancelled it", NEEDS_PYTHON, async (t) => {
  const { world, ros, agent, operator } = await World.attached(t, budget(5));
  await operator.objective();
  const lock = `import sqlite3, sys
ledger = sqlite3.connect(sys.argv[1]); ledger.execute("BEGIN IMMEDIATE"); print(flush=True); sys.stdin.read()`;
  const locker = spawn(PYTHON_BINARY, ["-c", lock, join(world.home, "runners", "agenticros", "ledger.db")]);
  t.after(() => locker.kill());
  await once(locker.stdout, "data");

  agent.call("ros2_publish", twist("/cmd_vel", 0.7));
  const requestId = agent.lastId;
  await agent.request("ping", {});
  assert.ok(!(await agent.call("ros2_list_robots")).isError);
  agent.write({ method: "notifications/cancelled", params: { requestId } });
  const overtaken = agent.call("ros2_publish", twist("/cmd_vel", 0.8));
  assert.ok(!(await agent.call("ros2_publish", twist("/cmd_vel", 0))).isError);
  assert.match((await overtaken).text, /you sent a stop/);

  locker.stdin.end();
  assert.ok(!(await nudge(agent)).isError);
  await agent.call("ros2_param_get", { node: "/amr/controller", parameter: "speed" });
  assert.deepEqual(ros.speeds("/amr/cmd_vel").filter((speed) => speed !== 0), [0.1]);
  assert.deepEqual(agent.messages.all({ id: requestId }), []);
});

for (const [loss, lose] of [["emptied", (path) => writeFileSync(path, "")], ["deleted", rmSync]]) {
  test(`a spent budget is still spent when the ledger has been ${loss}`, async (t) => {
    const { world, agent, operator } = await World.attached(t, budget(1));
    assert.ok(!(await nudge(agent)).isError);
    await operator.objective(({ blockedReason }) => blockedReason?.code === "round_cap");
    await agent.end();
    lose(join(world.home, "runners", "agenticros", "ledger.db"));

    const again = await world.attach(budget(1));
    assert.match((await nudge(again.agent)).text, /human operator must raise the budget/);
  });
}
