// Halting and releasing robots under `reins attach`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { World, directGoal, drive, navigate, pick, twist } from "./support/world.mjs";

const amr = { robot_id: "amr" };

test("a halt aborts a direct goal, tells the agent, and zeroes the topic that carried a velocity", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  await agent.call("ros2_publish", twist("/amr/cmd_vel", 0.3));
  const stamped = { topic: "/amr/base/twist", type: "geometry_msgs/msg/TwistStamped", message: { header: { frame_id: "base" }, twist: { linear: { x: 0.2 } } } };
  await agent.call("ros2_publish", stamped);
  await agent.call("ros2_publish", twist("/cmd_vel", 0.1, { robot_id: "arm" }));
  const answer = agent.call("ros2_action_goal", directGoal("navigate_to_pose"));
  await ros.goal();

  assert.deepEqual(await operator.stop("robot/halt", amr), { changed: true });
  await Promise.all([ros.aborted(), ros.zeroed("/robotamr/cmd_vel"), ros.zeroed(stamped.topic)]);
  assert.ok((await answer).isError);
  assert.match((await answer).text, /halted amr.*human/);
  await operator.robot("amr", ({ motion, halted }) => !motion && halted?.by === "tester");
  await ros.linkOperations.next({ op: "publish", topic: "/amr/cmd_vel" });
  const last = ros.operations.all({ topic: stamped.topic }).at(-1);
  assert.deepEqual([last.type, last.msg.header.frame_id], [stamped.type, "base"]);
  assert.deepEqual(ros.speeds("/arm/cmd_vel"), [0.1]);
  await agent.request("ping", {});
  assert.equal(agent.messages.all({ id: agent.lastId - 1 }).length, 1, "one answer to the halted call");
});

test("a halt aborts even an uninterruptible step", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  agent.run(pick({ max_attempts: 3 }));
  await ros.goal();
  await operator.stop("robot/halt", { robot_id: "arm" });
  await ros.aborted("/arm/pick");
  assert.equal((await operator.finished(await operator.mission())).status, "cancelled");
  assert.equal(ros.goals.length, 1);
});

test("a halted robot gets nothing but zeroes, however it is addressed, until its release", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  await operator.stop("robot/halt", amr);
  await operator.events.next({ type: "stop_sent", ok: true });
  const viaArm = { robot_id: "arm" };
  for (const [tool, args] of [
    ["run_mission", { mission: { steps: [navigate()] } }],
    ["run_mission", { goal: "drive forward" }],
    ["ros2_action_goal", directGoal("/amr/navigate_to_pose", viaArm)],
    ["ros2_publish", twist("amr/cmd_vel", 0.3, viaArm)],
    ["ros2_publish", twist("/a-m-r/cmd_vel", 0.3, viaArm)],
    ["ros2_publish", twist("/someones/base/velocity", 0.3, viaArm)],
    ["ros2_service_call", { service: "/amr/dock", type: "std_srvs/srv/Trigger", ...viaArm }],
    ["ros2_param_set", { node: "/amr/controller", parameter: "speed", value: 9, ...viaArm }],
    ["ros2_follow_me_start", { mode: "node" }],
  ]) {
    const { text, isError } = await agent.call(tool, args);
    assert.ok(isError && /halted.*human/.test(text), `${tool} ${JSON.stringify(args)}: ${text}`);
  }
  assert.equal((await operator.start("mission/run", { mission: { steps: [navigate()] } })).refused, "halted");
  assert.ok(!(await agent.call("ros2_publish", twist("/cmd_vel", 0))).isError);
  assert.ok(!(await agent.run(drive("brake", 0))).isError);
  assert.ok(!(await agent.call("ros2_param_get", { node: "/amr/controller", parameter: "speed" })).isError);
  assert.deepEqual(ros.operations.items.filter(({ msg, service }) => msg?.linear.x !== 0 && !service?.endsWith("get_parameters")), []);

  assert.ok(!(await agent.call("ros2_publish", twist("/cmd_vel", 0.1, viaArm))).isError);
  assert.deepEqual(await operator.start("robot/release", amr), { changed: true });
  agent.run(navigate());
  await ros.goal("/amr/navigate_to_pose");
});

test("a robot that only a template names is checked when its step comes", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  await operator.stop("robot/halt", amr);
  const answer = agent.run(pick(), navigate("go", { robot_id: "{{pick.outputs.carrier}}" }));
  (await ros.goal()).succeed({ carrier: "amr" });
  assert.match((await answer).text, /"cancellation_reason":"amr was halted by tester"/);
  assert.equal(ros.goals.length, 1);
});

test("a halt binds a second window, running or started later, and survives a kill", async (t) => {
  const { world, ros, agent, operator } = await World.attached(t);
  const second = await world.attach({ name: "agenticros-2" });
  second.agent.run(navigate());
  await ros.goal();
  await operator.stop("robot/halt", amr);
  await ros.aborted();
  assert.match((await second.agent.run(navigate())).text, /halted/);

  agent.process.kill("SIGKILL");
  await agent.exit;
  const restarted = await world.attach();
  assert.match((await restarted.agent.run(navigate())).text, /halted/);
  await restarted.operator.start("robot/release", amr);
  await second.operator.robot("amr", ({ halted }) => !halted);
  assert.equal(ros.goals.length, 1);
});

test("a halt ends following, in the mode in which it was started", async (t) => {
  const { ros, agent, operator } = await World.attached(t);
  await agent.call("ros2_follow_me_start", { mode: "node" });
  await agent.call("ros2_follow_me_start", {});
  await operator.robot("amr", ({ motion }) => motion?.includes("following (node)") && motion.includes("following (depth)"));
  await operator.stop("robot/halt", amr);
  await ros.operations.next({ topic: "/amr/follow_me/cmd", msg: { data: /stop/ } });
  await operator.events.next({ type: "stop_sent", ok: true, detail: /following \(depth\)/ });
  assert.match((await agent.call("ros2_follow_me_status")).text, /"enabled":false/);
  await operator.robot("amr", ({ motion }) => !motion);
});
