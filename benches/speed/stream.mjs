// Times halts of the real ros-mcp in mid-stream: `tests/ros2/run.sh node stream.mjs rosbridge`.
// Each sample runs from the halt until the robot gets a zero that no other velocity follows.
import { setTimeout as sleep } from "node:timers/promises";
import { RosWorld, amr, stream } from "../../tests/ros2/support/world.mjs";

const ROUNDS = 20;
const RATE_HZ = 100;
const DRIVE_MS = 300;

/** @type {(() => Promise<void>)[]} */
const endings = [];
try {
  const world = await RosWorld.create({ after: (/** @type {() => Promise<void>} */ end) => endings.push(end) }, process.argv[2]);
  const [{ robot }, { agent, operator }] = [world, await world.attachRosMcp()];
  const took = [];
  while (took.length < ROUNDS) {
    const answer = agent.call("publish_for_durations", stream([0.2], 20, RATE_HZ));
    await robot.saw("odometry", { moving: true });
    await sleep(DRIVE_MS * (1 + Math.random()));
    robot.lines.items.length = operator.events.items.length = 0;
    const sent = performance.timeOrigin + performance.now();
    await operator.stop("robot/halt", amr);
    await Promise.all([answer, operator.events.next({ type: "robot_updated", stop: { state: "confirmed" } })]);
    const velocities = robot.lines.all({ event: "velocity" });
    took.push(velocities[velocities.findLastIndex(({ x }) => x !== 0) + 1].at - sent);
    await operator.start("robot/release", amr);
  }
  console.log(JSON.stringify(took));
} finally {
  for (const end of endings) await end();
}
