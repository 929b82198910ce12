// The test's own ROS nodes: robot.py, other.py and scenery.py.
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Feed } from "../../interop/support/feed.mjs";

/** A goal's `y`, which tells robot.py how to treat it. */
export const [OBEY, REFUSE_CANCEL, SLOW_STOP, REJECT, ABORT, SLOW_ACCEPT] = [0, 1, 2, 3, 4, 5];

class PythonNode {
  constructor(world, script, flags) {
    this.lines = new Feed(script);
    this.process = world.start(["python", fileURLToPath(new URL(`../${script}`, import.meta.url)), ...flags]);
    createInterface({ input: this.process.stdout }).on("line", (line) => this.lines.push(JSON.parse(line)));
  }
}

/** The robot's own account of what happened. Tests trust this, never what reins says. */
export class Robot extends PythonNode {
  constructor(world, flags) {
    super(world, "robot.py", flags);
  }

  saw(event, fields) {
    return this.lines.next({ event, ...fields });
  }

  count(event, fields) {
    return this.lines.all({ event, ...fields }).length;
  }

  get isMoving() {
    return this.lines.items.at(-1).moving;
  }

  stopped() {
    return this.lines.until(() => !this.isMoving, "that it had stopped");
  }
}

export function startScenery(world) {
  return new PythonNode(world, "scenery.py", []).lines.next({ event: "ready" });
}

export class OtherNode extends PythonNode {
  constructor(world) {
    super(world, "other.py", []);
  }

  #order(order) {
    this.process.stdin.write(`${JSON.stringify(order)}\n`);
    return this.lines.next({ done: true });
  }

  goal({ action = "/amr/navigate_to_pose", x = 60, y = OBEY } = {}) {
    return this.#order({ goal: action, x, y });
  }

  cancel() {
    return this.#order({ cancel: "/amr/navigate_to_pose" });
  }

  drive({ topic = "/amr/cmd_vel", x = 0.3, ...more } = {}) {
    return this.#order({ drive: topic, x, ...more });
  }
}
