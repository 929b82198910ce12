// Approvals, limits and steering on the real AgenticROS, with and without MCP.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gemini, openClaw } from "./support/hosts.mjs";
import { World, directGoal, drive, navigate, twist } from "./support/world.mjs";

const ask = { flags: ["--ask"] };
const waiting = (operator) => operator.events.next({ type: "approval_updated", state: "waiting" });
const goalTo = (x) => directGoal("/navigate_to_pose", { goal: { pose: { pose: { position: { x, y: 1 } } } } });

async function withPolicy(t, policy) {
  const world = await World.create(t);
  const path = join(world.home, "policy.toml");
  writeFileSync(path, policy);
  return { world, ros: world.ros, ...(await world.attach({ flags: ["--policy", path] })) };
}

test("a direct call is sent as edited, and its agent is told so; reads and stops never wait", async (t) => {
  const { ros, agent, operator } = await World.attached(t, ask);
  const answer = agent.call("ros2_publish", twist("/cmd_vel", 0.9));
  const { approval_id, summary, robot_id } = await waiting(operator);
  assert.deepEqual([robot_id, summary], ["amr", "drive at 0.9 m/s"]);
  assert.ok(!(await agent.call("ros2_list_robots")).isError);
  await operator.start("approval/approve", { approval_id, inputs: twist("/cmd_vel", 0.2) });
  assert.match((await answer).text, /^An operator changed the arguments to .*"x":0\.2/);

  const overtaken = agent.call("ros2_publish", twist("/cmd_vel", 0.7));
  await waiting(operator);
  await agent.call("ros2_publish", twist("/cmd_vel", 0));
  assert.match((await overtaken).text, /you sent a stop/);
  await ros.operations.next({ msg: { linear: { x: 0 } } });
  assert.deepEqual(ros.speeds("/amr/cmd_vel"), [0.2, 0]);
});

test("a call that its agent gives up while it waits is never dispatched", async (t) => {
  const { ros, agent, operator } = await World.attached(t, ask);
  for (const call of [() => agent.run(navigate()), () => agent.call("ros2_action_goal", goalTo(1))]) {
    call();
    const { approval_id } = await waiting(operator);
    agent.write({ method: "notifications/cancelled", params: { requestId: agent.lastId } });
    await operator.events.next({ type: "approval_updated", approval_id, state: "withdrawn" });
    assert.equal((await operator.start("approval/approve", { approval_id })).refused, "finished");
  }
  assert.deepEqual(ros.goals, []);
});

test("a request lapses, and the agent may ask again and be allowed its whole mission", async (t) => {
  const { world, ros, agent, operator } = await withPolicy(t, "default = 'ask'\napproval_timeout_seconds = 0.2");
  assert.match((await agent.run(navigate())).text, /within 0\.2 s, so nothing ran\. You may ask again\./);
  await waiting(operator);
  writeFileSync(join(world.home, "policy.toml"), "default = 'ask'");
  await operator.events.next({ type: "policy_updated", rules: (rules) => !rules.approval_timeout_seconds });
  const answer = agent.run(navigate("one"), navigate("two"));
  await operator.start("approval/approve", { approval_id: (await waiting(operator)).approval_id, rest_of_mission: true });
  (await ros.goal()).succeed();
  (await ros.goal()).succeed();
  assert.ok(!(await answer).isError);
  assert.equal(ros.goals.length, 2);
});

test("a mission is refused whole, a template when it is resolved, and a read by its name", async (t) => {
  const { ros, agent } = await withPolicy(t, "max_speed = 0.3\n[[rule]]\ntools = ['*camera*']\ndecision = 'deny'");
  assert.match((await agent.run(navigate(), drive("fast", 0.95))).text, /step 2: max_speed: 0\.95 m\/s is 0\.65 over/);
  assert.deepEqual(ros.goals, []);
  const answer = agent.run(navigate(), drive("fast", "{{go.outputs.speed}}"));
  (await ros.goal()).succeed({ speed: 0.8 });
  assert.match((await answer).text, /step 2: max_speed: 0\.8 m\/s/);
  assert.match((await agent.call("ros2_camera_snapshot")).text, /rule 1 denies `ros2_camera_snapshot`/);
  assert.deepEqual(ros.speeds("/amr/cmd_vel"), []);
});

test("a steered agent reads the words that the operator was shown, and goes on", async (t) => {
  const { ros, agent, operator } = await World.attached(t, { flags: ["--max-rounds", "9"] });
  for (const call of [() => agent.run(navigate()), () => agent.call("ros2_action_goal", goalTo(1))]) {
    const answer = call();
    await ros.goal();
    const { told } = await operator.stop("robot/steer", { robot_id: "amr", reason: "use aisle 2" });
    await ros.aborted();
    assert.ok((await answer).text.includes(told), (await answer).text);
  }
  assert.ok(!(await agent.call("ros2_publish", twist("/cmd_vel", 0.1))).isError);
});

test("the policy stops a call that its agent cancels, and a velocity that stands too long", async (t) => {
  const { ros, agent } = await withPolicy(t, "cancel_abandoned_calls = true\nmax_velocity_seconds = 0.3");
  for (const call of [() => agent.run(navigate()), () => agent.call("ros2_action_goal", goalTo(1))]) {
    call();
    await ros.goal();
    agent.write({ method: "notifications/cancelled", params: { requestId: agent.lastId } });
    await ros.aborted();
  }
  await agent.call("ros2_publish", twist("/cmd_vel", 0.2));
  await ros.zeroed("/amr/cmd_vel");
});

const HOSTS = {
  OpenClaw: (t, flags) => openClaw(t, process.execPath, "import", flags),
  "the Gemini CLI": (t, flags) => gemini(t, process.execPath, flags),
};

for (const [host, start] of Object.entries(HOSTS)) {
  test(`under ${host}, a fast velocity is refused, and steps and direct goals wait for approval`, async (t) => {
    const path = join(new World(t).home, "policy.toml");
    writeFileSync(path, "max_speed = 0.3");
    const { ros, agent, operator } = await start(t, ["--policy", path]);
    assert.match((await agent.call("ros2_publish", twist("/cmd_vel", -0.95))).text, /0\.95 m\/s is 0\.65 over the limit/);

    await operator.stop("approval/require", {});
    const denied = agent.run(navigate());
    const { told } = await operator.stop("approval/deny", { approval_id: (await waiting(operator)).approval_id, reason: "wet floor" });
    assert.ok((await denied).text.includes(told), (await denied).text);
    assert.match((await agent.call("ros2_publish", twist("/cmd_vel", 0.1))).text, /Send it with run_mission/);

    const answer = agent.call("ros2_action_goal", goalTo(9));
    const { approval_id, inputs } = await waiting(operator);
    await operator.start("approval/approve", { approval_id, inputs: { ...inputs, goal: goalTo(3).goal } });
    assert.equal((await ros.goal()).args.pose.pose.position.x, 3);
    await operator.stop("robot/steer", { robot_id: "amr", reason: "use aisle 2" });
    await ros.aborted();
    assert.match((await answer).text, /use aisle 2/);
    assert.deepEqual([ros.goals.length, ros.speeds("/amr/cmd_vel")], [1, []]);
  });
}
