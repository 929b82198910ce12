// The real ros-mcp under `reins attach`, on a real robot that itself says what reached it.
import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ABORT, OBEY } from "./support/nodes.mjs";
import { ROS_MCP, ROS_MCP_ENV, RosWorld, amr, eventually, listening, stream } from "./support/world.mjs";

const goal = (x, y, timeout) => ({
  action_name: "/amr/navigate_to_pose",
  action_type: "nav2_msgs/action/NavigateToPose",
  goal: { pose: { pose: { position: { x, y } } } },
  timeout,
});

test("ros-mcp needs no file", async (t) => {
  const world = await RosWorld.create(t, "rosbridge", "--rosapi");
  const policy = join(world.home, "policy.toml");
  writeFileSync(policy, "max_speed = 0.3");
  const { agent, operator } = await world.attachRosMcp(["--policy", policy]);
  const { robot } = world;
  const speeds = () => robot.lines.all({ event: "velocity" }).map(({ x }) => x);
  const confirmed = () => operator.robot("amr", ({ halted, stop, movement }) => halted && stop?.state === "confirmed" && movement === "still");
  const { shows, press } = world.console();

  await t.test("connect_to_robot cannot lead round the relay", async () => {
    const elsewhere = await agent.call("connect_to_robot", { port: Number(new URL(world.bridgeUrl).port) });
    assert.match(elsewhere.text, /already go to the robot/);
    assert.match((await agent.call("connect_to_robot", { port: new URL(world.url).port })).text, /through the relay of reins/);
  });

  await t.test("it is seen driving, held to the limit, halted in mid-stream, and stays halted", async () => {
    assert.match((await agent.call("publish_for_durations", stream([0.2, 0.9], 1))).text, /At most 0\.3 m\/s/);
    const answer = agent.call("publish_for_durations", stream([0.2, 0.25], 10));
    await shows(/amr +► publish_for_durations[^]*0\.20 m\/s/);
    await press("H", /halted/);
    assert.match((await answer).text, /Stopped by reins: amr was halted by /);
    await confirmed();
    assert.ok(!robot.isMoving);
    const before = speeds().length;
    assert.match((await agent.call("publish_for_durations", stream([0.1], 1))).text, /amr was halted/);
    assert.match((await agent.call("send_action_goal", goal(9, OBEY))).text, /amr was halted/);
    assert.ok(!(await agent.call("publish_for_durations", stream([0], 0.2))).isError);
    assert.deepEqual(speeds().slice(before).filter(Boolean), []);
    assert.deepEqual(new Set(speeds()), new Set([0, 0.2]));
    await operator.start("robot/release", amr);
  });

  await t.test("a release resumes nothing of a stream that was asleep between two messages", async () => {
    robot.lines.items.length = 0;
    const answer = agent.call("publish_for_durations", stream([0.1, 0.15], 2, 0));
    await robot.saw("velocity", { x: 0.1 });
    await operator.stop("robot/halt", amr);
    await Promise.all([answer, confirmed()]);
    await operator.start("robot/release", amr);
    await eventually(async () => !(await agent.call("publish_for_durations", stream([0.3, 0], 0.3))).isError);
    await robot.stopped();
    assert.deepEqual(new Set(speeds()), new Set([0, 0.1, 0.3]));
  });

  await t.test("a goal that fails or times out reads failed, and one that was left running can be cancelled", async () => {
    const failure = (content) => operator.events.next({ type: "agent_event", event: { content, toolError: true } });
    await agent.call("send_action_goal", goal(0.1, ABORT, 10));
    await failure(/"status":6/);
    const { goal_id } = JSON.parse((await agent.call("send_action_goal", goal(60, OBEY, 0.5))).text);
    await failure(/timed out/);
    await robot.saw("goal_started", { x: 60 });
    await agent.call("cancel_action_goal", { action_name: "/amr/navigate_to_pose", goal_id });
    await robot.saw("goal_canceled", { x: 60 });
  });

  await t.test("a call is edited and run again from the console, and a halt cancels its goal", async () => {
    await agent.call("send_action_goal", goal(0.2, OBEY, 100));
    await shows(/send_action_goal/);
    await press("e", /"capability": "send_action_goal"/);
    await press("C-s", /amr/);
    await press("y", /send_action_goal/);
    await robot.lines.until(() => robot.count("goal_succeeded", { x: 0.2 }) === 2);
    const answer = agent.call("send_action_goal", goal(70, OBEY, 100));
    await robot.saw("goal_started", { x: 70 });
    await world.stopAndWait("halt", "amr");
    assert.match((await answer).text, /Stopped by reins/);
    await operator.start("robot/release", amr);
  });

  await t.test("the agent's zero ends a stream that it has given up", async () => {
    robot.lines.items.length = 0;
    agent.call("publish_for_durations", stream([0.12], 600));
    await robot.saw("velocity", { x: 0.12 });
    agent.write({ method: "notifications/cancelled", params: { requestId: agent.lastId } });
    await agent.call("publish_for_durations", stream([0], 0.2));
    await robot.stopped();
  });

  await t.test("a velocity that the agent leaves standing is zeroed when the agent quits", async () => {
    await agent.call("publish_for_durations", stream([0.22], 0.5));
    await robot.saw("velocity", { x: 0.22 });
    await agent.end();
    await robot.stopped();
  });
});

test("when ros-mcp at a URL dies the robot stops, and the next one uses the relay too", async (t) => {
  const world = await RosWorld.create(t, "rosbridge");
  const start = async () => {
    const server = world.start([ROS_MCP, "--transport", "streamable-http", "--host", "127.0.0.1", "--port", "8700"], { ...ROS_MCP_ENV, FASTMCP_STATELESS_HTTP: "true" });
    server.stdout.resume();
    await listening(8700);
    return server;
  };
  const server = await start();
  const { agent, operator } = await world.attachRosMcp(["--name", "ros-mcp"], ["http://127.0.0.1:8700/mcp"]);
  agent.request("tools/call", { name: "publish_for_durations", arguments: stream([0.1], 600) });
  await world.robot.saw("velocity", { x: 0.1 });
  server.kill("SIGKILL");
  await Promise.all([once(server, "exit"), world.robot.stopped()]);
  await start();
  await operator.robot("amr", ({ stop }) => stop?.state === "confirmed");
  await eventually(async () => {
    await agent.request("tools/call", { name: "publish_for_durations", arguments: stream([0.2], 0.3) });
    return world.robot.isMoving;
  }, "the robot drives");
  await operator.robot("amr", ({ motion }) => motion?.includes("/amr/cmd_vel"));
  const steps = [{ id: "a", capability: "publish_for_durations", inputs: stream([0.15], 0.2) }];
  assert.equal((await operator.finished((await operator.start("mission/run", { mission: { steps } })).mission_id)).status, "ok");
  await world.robot.saw("velocity", { x: 0.15 });
});

test("every velocity that stands for too long is zeroed, and the agent is told why", async (t) => {
  const world = await RosWorld.create(t, "rosbridge");
  const policy = join(world.home, "policy.toml");
  writeFileSync(policy, "max_velocity_seconds = 0.5");
  const { agent, operator } = await world.attachRosMcp(["--policy", policy]);
  for (const speed of [0.1, 0.2]) {
    operator.events.items.length = 0;
    await agent.call("publish_for_durations", stream([speed], 1));
    await world.robot.saw("velocity", { x: speed });
    await operator.robot("amr", ({ stop, motion }) => stop?.state === "confirmed" && !motion);
    assert.ok(!world.robot.isMoving);
  }
  assert.match((await agent.call("publish_for_durations", stream([0.3], 2, 0))).text, /max_velocity_seconds.*Renew or zero/);
});
