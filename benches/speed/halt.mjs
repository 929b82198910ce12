// Times halts of a real ROS 2 robot: `tests/ros2/run.sh node halt.mjs rosbridge|serial|local`.
// It prints three lists of samples: a bare client's cancels, reins's halts, and odometry to `still`.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Feed } from "../../tests/interop/support/feed.mjs";
import { REINS_BINARY, WebSocket } from "../../tests/interop/support/installed.mjs";
import { RosWorld, amr, go } from "../../tests/ros2/support/world.mjs";

const ROUNDS = 30;
/** The robot drives for this long, and then until a random point of its odometry's period. */
const DRIVE_MS = 500;
const ODOMETRY_MS = 100;

/** The time in milliseconds since the epoch, which is the clock that the robot reports in. */
const now = () => performance.timeOrigin + performance.now();

/**
 * Stops the robot, and returns the time at which the command was sent.
 * @typedef {() => Promise<number>} Stop
 */

/**
 * @param {RosWorld} world
 * @returns {Promise<Stop>}
 */
async function bareClient(world) {
  const overDds = async () => (await world.other.cancel()).at;
  const socket = world.transport === "local" ? undefined : new WebSocket(world.url);
  if (!socket) return overDds().then(() => overDds);
  await once(socket, "open");
  socket.on("error", () => {});
  const call = { op: "call_service", service: "/amr/navigate_to_pose/_action/cancel_goal", type: "action_msgs/srv/CancelGoal", args: {} };
  return async () => {
    const at = now();
    socket.send(JSON.stringify(call));
    await once(socket, "message");
    return at;
  };
}

/**
 * The times at which a console, in a terminal of its own, draws `still`.
 * @param {RosWorld} world
 */
function watchScreen(world) {
  const drawn = new Feed("the screen");
  const terminal = world.start(["script", "--quiet", "--flush", "--command", 'stty cols 80 rows 24; exec "$REINS"', "/dev/null"], { REINS: REINS_BINARY, TERM: "xterm-256color" });
  terminal.stdout.on("data", (bytes) => bytes.includes("still") && drawn.push({ at: now() }));
  return drawn;
}

/** @type {(() => Promise<void>)[]} */
const endings = [];
try {
  const { world, robot, agent, operator } = await RosWorld.attached({ after: (/** @type {() => Promise<void>} */ end) => endings.push(end) }, process.argv[2]);
  const screen = watchScreen(world);
  await screen.next({});

  /** @param {Stop} stop */
  const time = async (stop) => {
    // AgenticROS 0.5.9 can send no goal over DDS.
    const answer = world.transport === "local" ? world.other.goal() : agent.run(go());
    await robot.saw("odometry", { moving: true });
    await sleep(DRIVE_MS + Math.random() * ODOMETRY_MS);
    robot.lines.items.length = operator.events.items.length = 0;
    const sent = await stop();
    const [asked, rested] = [await robot.saw("cancel_asked"), await robot.saw("odometry", { moving: false })];
    const drawn = await screen.next({ at: (/** @type {number} */ at) => at > rested.at });
    await answer;
    return { toCallback: asked.at - sent, toScreen: drawn.at - rested.at };
  };
  const halt = async () => {
    const at = now();
    await operator.stop("robot/halt", amr);
    return at;
  };
  const bare = await bareClient(world);
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    rounds.push({ bare: await time(bare), halt: await time(halt) });
    await operator.events.next({ type: "robot_updated", stop: { state: "confirmed" } });
    await operator.start("robot/release", amr);
  }
  console.log(JSON.stringify(rounds.map((round) => round.bare.toCallback)));
  console.log(JSON.stringify(rounds.map((round) => round.halt.toCallback)));
  console.log(JSON.stringify(rounds.map((round) => round.halt.toScreen)));
} finally {
  for (const end of endings) await end();
}
