// Approval and the policy on a real robot, which itself says what reached it.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { twist } from "../interop/support/world.mjs";
import { ABORT, OBEY } from "./support/nodes.mjs";
import { RosWorld, eventually, go } from "./support/world.mjs";

async function attached(t, policy, ...flags) {
  const world = await RosWorld.create(t, "rosbridge");
  const path = join(world.home, "policy.toml");
  writeFileSync(path, `on_alert = ["tee", "-a", "alerts.jsonl"]\n${policy}`);
  const scene = await world.attach({ flags: ["--policy", path, ...flags] });
  await scene.operator.robot("amr", ({ movement }) => movement === "still");
  const log = join(world.home, "alerts.jsonl");
  const alerted = (pattern) => eventually(() => existsSync(log) && pattern.test(readFileSync(log, "utf8")), pattern);
  return { world, robot: world.robot, alerted, ...scene };
}

test("at 80 by 24 a step is edited and allowed, and the next is denied with a reason that the agent reads", async (t) => {
  const { world, robot, agent } = await attached(t, "max_speed = 0.5", "--ask");
  const { shows, press } = world.console();
  const answer = agent.run({ ...go(OBEY, 9), id: "far" }, go(OBEY, 7));
  await shows(/amr +\? asks to drive to \(9, 0\)/);
  await press("v", /then +drive to \(7, 0\)/);
  await press("e", /"x": 9/);
  await press(["BSpace", "1", "Enter"], /x = 1 \(was 9\)/);
  await press("y", /left: amr asks to drive to \(7, 0\)/);
  await press("v", /this is the last step/);
  await press(["d", "wet floor", "Enter"], /The agent is told/);
  assert.match((await answer).text, /changed the inputs of step 1 to \{"x":1,"y":0\}.*denied this, and says: "wet floor"/);
  assert.deepEqual(robot.lines.all({ event: "goal_asked" }).map(({ x }) => x), [1]);
});

test("a fast velocity never reaches the robot, and a robot that drives into a zone is halted", async (t) => {
  const zone = "[[keep_out]]\nname = 'stairs'\npolygon = [[0.4, -1], [9, -1], [9, 1], [0.4, 1]]";
  const { world, robot, agent, operator, alerted } = await attached(t, `max_speed = 0.3\nmin_battery = 40\n${zone}`);
  await operator.robot("amr", ({ telemetry }) => telemetry?.battery);
  assert.match((await agent.call("ros2_publish", twist("/amr/cmd_vel", 0.95))).text, /At most 0\.3 m\/s would pass/);
  await world.drive(agent);
  await operator.robot("amr", ({ halted, movement }) => halted?.by === "policy" && movement === "still");
  assert.ok(!robot.isMoving);
  assert.ok(robot.lines.all({ event: "velocity" }).every(({ x }) => x <= 0.3));
  await alerted(/keep_out `stairs`.* in frame `odom`/);
});

test("with no console open, a runaway halts itself and the alert program runs", async (t) => {
  const { robot, agent, operator, alerted } = await attached(t, "halt_after_same_failure = 3");
  operator.socket.terminate();
  const answers = [];
  for (let round = 0; round < 5; round++) answers.push((await agent.run(go(ABORT, 0.1))).text);
  assert.match(answers[3], /amr was halted by policy: navigate_to failed 3 times/);
  assert.equal(robot.lines.all({ event: "goal_asked" }).length, 3);
  await alerted(/"robot_id":"amr".*failed 3 times in the same way/);
});
