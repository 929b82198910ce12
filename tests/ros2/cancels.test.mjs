// Cancelling an agent's missions, and the other ways in which its goals end.
import assert from "node:assert/strict";
import { test } from "node:test";
import { directGoal, drive, navigate } from "../interop/support/world.mjs";
import { ABORT, OBEY, REFUSE_CANCEL, REJECT, SLOW_ACCEPT } from "./support/nodes.mjs";
import { RosWorld, go } from "./support/world.mjs";

const next = navigate("next", { x: 0.1, y: OBEY });

for (const transport of ["rosbridge", "serial"]) {
  test(`${transport}: a cancel ends the goal and the velocity before it`, async (t) => {
    const { world, robot, agent, operator } = await RosWorld.attached(t, transport);
    agent.run(drive("creep", 0.3), go());
    await robot.saw("goal_started");
    await world.stopAndWait("cancel", await operator.mission());
  });

  test(`${transport}: a cancel while the goal is being accepted still ends it`, async (t) => {
    const { world, robot, agent, operator } = await RosWorld.attached(t, transport);
    agent.run(go(SLOW_ACCEPT));
    await robot.saw("goal_asked");
    await world.stopAndWait("cancel", await operator.mission());
    assert.equal(robot.count("goal_canceled"), 1);
  });

  test(`${transport}: of two agents' goals, a cancel ends only its own`, async (t) => {
    const { world, robot, agent, operator } = await RosWorld.attached(t, transport);
    const second = await world.attach({ name: "agenticros-2" });
    const ids = [];
    world.front.server.on("connection", (client) => client.on("message", (text) => ids.push(JSON.parse(text))));
    agent.run(go(OBEY, 60));
    await robot.saw("goal_started");
    second.agent.run(go(OBEY, 61));
    await operator.robot("amr", ({ movement }) => movement === "moving");
    await robot.saw("goal_started");
    const { status, stderr } = await world.reins("cancel", await operator.mission(), "--wait");
    assert.equal(status, 0, stderr);
    assert.deepEqual([robot.count("goal_canceled", { x: 60 }), robot.count("cancel_asked", { x: 61 })], [1, 0]);
    // rosbridge_suite 2.1.0 keeps one table of these ids for all of its clients.
    assert.equal(new Set(ids.filter(({ op }) => op === "send_action_goal").map(({ id }) => id)).size, 2);
  });

  test(`${transport}: a goal that is aborted, rejected or cancelled by another node fails its step`, async (t) => {
    const { world, robot, agent, operator } = await RosWorld.attached(t, transport);
    for (const [step, error] of [[go(ABORT, 0.2), /aborted/], [go(REJECT), /rejected/], [go(), /cancel/]]) {
      agent.run(step, next);
      const mission_id = await operator.mission();
      if (step.inputs.y === OBEY) await robot.saw("goal_started", { x: 60 }).then(() => world.other.cancel());
      assert.equal((await operator.finished(mission_id)).status, "error");
      assert.match((await world.json("show", mission_id)).steps[0].error, error);
    }
    assert.equal(robot.count("goal_asked", { x: 0.1 }), 0);
    const { text } = await agent.call("ros2_action_goal", directGoal("navigate_to_pose", { goal: { pose: { pose: { position: { x: 0.1, y: ABORT } } } } }));
    assert.equal(JSON.parse(text).success, false);
  });
}

test("a cancel that does not take effect widens to the whole action, and says so", async (t) => {
  const { world, robot, agent, operator } = await RosWorld.attached(t, "serial");
  agent.run(go(REFUSE_CANCEL));
  await robot.saw("goal_started");
  await world.other.goal({ x: 61 });
  await robot.saw("goal_started");
  const { status } = await world.reins("cancel", await operator.mission(), "--wait", "--timeout", "3");
  assert.equal(status, 1);
  await operator.events.next({ type: "notice", robot_id: "amr", message: /every goal of \/amr\/navigate_to_pose/ });
  await robot.saw("goal_canceled", { x: 61 });
  await operator.robot("amr", ({ stop }) => stop.state === "not_taking_effect");
});

test("a stop that is still being repeated spares the work that follows it", async (t) => {
  const { robot, agent, operator } = await RosWorld.attached(t, "serial");
  const first = agent.run(go());
  await robot.saw("goal_started");
  await operator.stop("mission/cancel", { mission_id: await operator.mission() });
  await first;
  agent.run(go(OBEY, 2));
  await robot.saw("goal_succeeded", { x: 2 });
});

test("an action that is left alone keeps its goal through a halt", async (t) => {
  const world = await RosWorld.create(t, "rosbridge", "--action", "grip");
  const { agent, operator } = await world.attach({ flags: ["--leave-action", "grip"] });
  // A goal that is sent before the bridge has discovered the robot is lost.
  await operator.robot("amr", ({ movement }) => movement === "still");
  agent.call("ros2_action_goal", directGoal("grip", { goal: { pose: { pose: { position: { x: 60 } } } } }));
  await world.robot.saw("goal_started", { action: "grip" });
  agent.run(go(OBEY, 61));
  await world.robot.saw("goal_started", { x: 61 });
  await world.stopAndWait("halt", "amr");
  assert.equal(world.robot.count("cancel_asked", { x: 60 }), 0);
});
