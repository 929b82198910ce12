// Bad bridges, TLS, and the two faults of rustdds.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { test } from "node:test";
import { Front } from "./support/front.mjs";
import { RosWorld, amr, eventually } from "./support/world.mjs";

async function driven(world) {
  await world.other.goal();
  await world.other.drive();
  await world.robot.saw("goal_started");
  await world.robot.saw("velocity", { x: 0.3 });
}

test("a bridge that answers nothing still gets the stop, and the robot never reads still", async (t) => {
  const world = await RosWorld.create(t, "rosbridge");
  world.front.tamper = () => [];
  const { operator } = await world.serve("--ros", world.url, "--robots", "amr");
  await driven(world);
  assert.equal((await world.reins("halt", "amr", "--wait", "--timeout", "3")).status, 1);
  await world.robot.stopped();
  assert.deepEqual(operator.events.all({ movement: "still" }), []);
});

for (const [what, junk, told] of [
  ["malformed", ["{", "[]", '{"op":"publish","topic":"/amr/odom","msg":{"pose":7}}', Buffer.from([255])], /not of its protocol/],
  ["huge", [`"${"x".repeat(5 << 20)}"`], /over the limit of 4 MiB/],
]) {
  test(`${what} messages from the bridge are named, and stop no stop`, async (t) => {
    const world = await RosWorld.create(t, "rosbridge");
    const { operator } = await world.watch();
    await driven(world);
    world.front.tamper = (text) => [...junk, text];
    await operator.robot("amr", ({ caveat }) => told.test(caveat));
    await operator.stop("robot/halt", amr);
    await world.robot.stopped();
  });
}

test("wss:// works with the bridge's certificate, and says what it lacks without it", async (t) => {
  const world = await RosWorld.create(t, "rosbridge");
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(world.home, name));
  const subject = ["-subj", "/CN=bridge", "-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, ...subject], { stdio: "ignore" });
  const front = await new Front().listen(world.bridgeUrl, false, createServer({ key: readFileSync(key), cert: readFileSync(cert) }));
  t.after(() => front.close());
  assert.match((await world.reins("doctor", "--ros", front.url, "--robots", "amr")).stdout, /FIX.*--ros-ca/);
  await world.serve("--ros", front.url, "--robots", "amr", "--ros-ca", cert);
  await driven(world);
  await world.stopAndWait("halt", "amr");
});

test("DDS survives signals, which would end the threads of rustdds", async (t) => {
  const world = await RosWorld.create(t, "local");
  const { runner, operator } = await world.watch();
  const tasks = `/proc/${runner.process.pid}/task`;
  const ddsThreads = () => readdirSync(tasks).filter((id) => readFileSync(join(tasks, id, "comm"), "utf8").startsWith("RustDDS"));
  const before = ddsThreads();
  assert.equal(before.length, 2);
  // A signal sent to a thread's id goes to that thread, unless it blocks it.
  for (const id of before) for (const signal of ["SIGCHLD", "SIGWINCH"]) process.kill(Number(id), signal);
  await driven(world);
  await operator.robot("amr", ({ movement }) => movement === "moving");
  assert.deepEqual(ddsThreads(), before);

  runner.process.kill("SIGSTOP");
  await eventually(() => before.every((id) => /^State:\sT/m.test(readFileSync(join(tasks, id, "status"), "utf8"))));
  runner.process.kill("SIGCONT");
  await operator.events.next({ type: "robot_updated", caveat: /the DDS library has stopped/ });
  await world.stopAndWait("halt", "amr");
  await eventually(() => ddsThreads().length === 2);
});

test("DDS finds robots again after an outage longer than their lease", async (t) => {
  const world = await RosWorld.create(t, "local");
  // This robot has no odometry, so only its expired lease shows that it has gone.
  const blind = await world.addRobot("--namespace", "arm", "--odometry", "");
  const { operator } = await world.serve("--ros", "dds", "--robots", "amr,arm");
  await driven(world);
  await world.other.drive({ topic: "/arm/cmd_vel" });
  await Promise.all([blind.saw("velocity", { x: 0.3 }), operator.robot("arm", ({ link }) => link === "up")]);
  await operator.robot("amr", ({ movement }) => movement === "moving");
  const robots = [world.robot, blind];
  for (const robot of robots) robot.process.kill("SIGSTOP");
  await operator.robot("amr", ({ movement, link }) => movement === "unknown" && link === "down");
  await operator.robot("arm", ({ link }) => link === "down");
  assert.equal((await world.reins("halt", "--all")).status, 1);
  for (const robot of robots) robot.process.kill("SIGCONT");
  await Promise.all(robots.map((robot) => robot.stopped()));
  await operator.robot("amr", ({ stop }) => stop.state === "confirmed");
});

test("DDS keeps to its domain", async (t) => {
  const world = await RosWorld.create(t, "local");
  world.env.ROS_DOMAIN_ID = "101";
  const { operator } = await world.serve("--ros", "dds", "--robots", "amr");
  await operator.robot("amr", ({ caveat }) => /DDS domain 101: no robot was found under \/amr/.test(caveat));
});
