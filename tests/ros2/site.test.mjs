// A real robot whose runner the operators reach only through mosquitto, with the shipped ACL.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Site } from "./support/site.mjs";
import { RosWorld, eventually, go } from "./support/world.mjs";

for (const transport of ["rosbridge", "local"]) {
  test(`${transport}: a halt of the site stops an agent's robot, and a lock holds against another operator`, async (t) => {
    const world = await RosWorld.create(t, transport);
    const site = await Site.start(world);
    const { agent, operator } = await world.attach({ flags: site.runnerFlags });
    await operator.robot("amr", ({ movement }) => movement === "still");
    await site.joined();
    const move = () => {
      // AgenticROS's goals do not reach a robot over DDS.
      if (transport === "local") return world.drive(agent);
      agent.run(go());
      return eventually(() => world.robot.isMoving);
    };
    await move();
    const halt = await site.as("technician", "halt", "--all", "--wait");
    assert.deepEqual([halt.status, world.robot.isMoving], [0, false], halt.stderr);
    assert.match(halt.stdout, /1 of 1 robots? confirmed/);

    assert.equal((await site.as("technician", "halt", "amr", "--lock")).status, 0);
    for (const release of [["amr"], ["--all"]]) {
      const { status, stderr } = await site.as("lead", "release", ...release);
      assert.deepEqual([status, /technician \(verified\)/.test(stderr)], [1, true], stderr);
    }
    const refused = await agent.run(go());
    assert.deepEqual([refused.isError, /halted/.test(refused.text), world.robot.isMoving], [true, true, false], refused.text);

    assert.equal((await site.as("technician", "unlock", "amr")).status, 0);
    assert.equal((await site.as("lead", "release", "amr")).status, 0);
    await move();
  });
}

test("a runner that was away during a halt of the site stops its robot when it returns", async (t) => {
  const world = await RosWorld.create(t, "local");
  const site = await Site.start(world);
  const { runner } = await world.watch(...site.runnerFlags);
  await site.joined();
  runner.process.kill("SIGKILL");
  await once(runner.process, "exit");
  await world.other.goal();
  await world.robot.saw("goal_started");
  assert.equal((await site.as("lead", "halt", "--all")).status, 3);
  assert.ok(world.robot.isMoving);
  await world.serve("--ros", world.url, "--robots", "amr", ...site.runnerFlags);
  await world.robot.saw("goal_canceled");
  await world.robot.stopped();
});

test("a console halts the site, counts the robot once it is still, and locks it", async (t) => {
  const world = await RosWorld.create(t, "rosbridge");
  const site = await Site.start(world);
  await world.watch(...site.runnerFlags);
  await site.joined();
  await world.other.goal();
  const { shows, press } = world.console(site.url("technician"));
  await shows(/amr .*moving/);
  await press(["F9", "F9"], /yard halted by technician: 1 of 1 runner answered, 1 of 1 robot confirmed/);
  assert.deepEqual([world.robot.isMoving, world.robot.count("goal_canceled")], [false, 1]);
  await press("L", /amr LOCKED by technician \(verified\)/);
  assert.equal((await site.as("lead", "release", "amr")).status, 1);
});

test("a console approves an agent's work through the site, and shows an override of a lock", async (t) => {
  const world = await RosWorld.create(t, "rosbridge");
  const site = await Site.start(world);
  const { agent, operator } = await world.attach({ flags: ["--ask", ...site.runnerFlags] });
  await operator.robot("amr", ({ movement }) => movement === "still");
  await site.joined();
  const { shows, press } = world.console(site.url("lead"));
  agent.run(go());
  await shows(/amr asks to/);
  await press("v", /with no answer, nothing runs/);
  assert.equal(world.robot.count("goal_asked"), 0);
  await press("y", /accepted by yard/);
  await world.robot.saw("goal_started");

  assert.equal((await site.as("technician", "halt", "amr", "--lock")).status, 0);
  await world.robot.stopped();
  assert.equal((await site.as("lead", "release", "amr", "--override", "--reason", "cleared")).status, 0);
  await shows(/LOCK OVERRIDDEN by lead \(verified\): cleared/);
  assert.deepEqual([world.robot.isMoving, world.robot.count("goal_started")], [false, 1]);
});
