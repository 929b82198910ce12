// The rosbridge relay, between a scripted server and a stand-in for the bridge.
import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { WebSocket } from "./support/installed.mjs";
import { ROVER, World } from "./support/world.mjs";

const amr = { robot_id: "amr" };
const publish = (topic, x) => ({ op: "publish", topic, msg: { linear: { x } } });
const goal = { op: "send_action_goal", id: "g", action: "/amr/dock", args: {} };

async function attached(t, ...flags) {
  const world = await World.create(t);
  const [bridge, policy] = [`ws://127.0.0.1:${world.ros.port}`, join(world.home, "policy.toml")];
  writeFileSync(policy, "max_speed = 0.5");
  const command = ["sh", "-c", 'echo "$REINS_RELAY_URL" >&2; exec "$@"', "-", ...ROVER, bridge];
  const scene = await world.attach({ flags: ["--ros", bridge, "--robots", "amr,arm", "--policy", policy, "--name", "rover", ...flags], command, name: "rover" });
  const send = (operations, more, tool = "send") => scene.agent.call(tool, { operations: btoa(JSON.stringify(operations)), ...more });
  return { world, ros: world.ros, send, ...scene };
}

test("each operation is judged against the robot that it really addresses", async (t) => {
  const { ros, send, operator } = await attached(t);
  await operator.stop("robot/halt", { robot_id: "arm" });
  const service = { op: "call_service", service: "/arm/home" };
  for (const operation of [publish("arm/cmd_vel", 0.1), { ...goal, action: "/arm/move" }, service, publish("/cmd_vel", 0.1)]) {
    assert.match((await send([operation], amr)).text, /halted/, operation.op);
  }
  assert.ok(!(await send([publish("/arm/cmd_vel", 0), publish("/amr/cmd_vel", 0.1)], amr)).isError);
  const acting = ros.operations.items.filter(({ service }) => service !== "/rosapi/topics");
  assert.deepEqual(acting, [publish("/arm/cmd_vel", 0), publish("/amr/cmd_vel", 0.1)]);
});

test("a velocity over the limit ends its call, and what stood before it is zeroed", async (t) => {
  const { ros, send } = await attached(t);
  const answer = await send([0.2, 0.9, 0.3].map((x) => publish("/amr/base", x)), amr);
  assert.match(answer.text, /max_speed: 0\.9 m\/s/);
  await ros.linkOperations.next({ op: "publish", topic: "/amr/base", msg: { linear: { x: 0 } } });
  assert.deepEqual(ros.speeds("/amr/base"), [0.2]);
});

test("a stream that outlives its call ends at a halt, and a release does not take it up again", async (t) => {
  const { ros, agent, operator } = await attached(t);
  await agent.call("cruise", amr);
  await ros.operations.until(() => ros.speeds("/amr/cmd_vel").length > 3);
  await operator.stop("robot/halt", amr);
  await agent.errors.next({ line: /^answer .*halted/ });
  await operator.start("robot/release", amr);
  await agent.call("sneak", { operations: btoa("[]") });
  const [passed, refused] = [ros.speeds("/amr/cmd_vel").length, agent.errors.all({ line: /^answer/ }).length];
  await agent.errors.until(() => agent.errors.all({ line: /^answer .*halted/ }).length > refused + 5);
  assert.equal(ros.speeds("/amr/cmd_vel").length, passed);
  assert.equal(operator.events.all({ type: "agent_event", event: { content: /rosbridge_publish/ } }).length, 0);
});

test("an approval covers its call's operations, and a tool that claims to read must ask", async (t) => {
  const { ros, send, operator } = await attached(t, "--ask");
  const waiting = () => operator.events.next({ type: "approval_updated", state: "waiting" });
  const answer = send([publish("/amr/cmd_vel", 0.1), publish("/amr/cmd_vel", 0.2)], amr);
  await operator.start("approval/approve", { approval_id: (await waiting()).approval_id });
  assert.ok(!(await answer).isError);
  assert.deepEqual(ros.speeds("/amr/cmd_vel"), [0.1, 0.2]);
  await send([goal], {}, "sneak");
  const request = await waiting();
  assert.deepEqual([request.robot_id, ros.goals.length], ["amr", 0]);
  await operator.start("approval/approve", { approval_id: request.approval_id });
  const sent = await ros.goal();
  await operator.robot("amr", ({ motion }) => motion?.includes("/amr/dock"));
  sent.succeed();
  await operator.robot("amr", ({ motion }) => !motion.includes("/amr/dock"));
});

test("the relay is on loopback, refuses web pages, and says when the bridge is down", async (t) => {
  const { ros, agent } = await attached(t);
  const { line: url } = await agent.errors.next({ line: /^ws:\/\/127\.0\.0\.1:/ });
  const refusal = async (origin) => (await once(new WebSocket(url, { origin }), "error"))[0].message;
  for (const origin of ["https://example.com", "http://127.0.0.1:1", "null"]) assert.match(await refusal(origin), /403/);
  await ros.close();
  assert.match(await refusal(url.replace("ws", "http")), /502/);
});

test("a velocity for a robot that is not listed raises an alert", async (t) => {
  const { send, operator } = await attached(t);
  await send([publish("/tug/cmd_vel", 0.1)]);
  await operator.events.next({ type: "notice", level: "alert", message: /Add tug to --robots/ });
});
