// The hook's tracking of velocities, tested without AgenticROS.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setLockdown } from "../../assets/hook/gate.mjs";
import { activeMotions } from "../../assets/hook/motion.mjs";
import { publish } from "../../assets/hook/velocities.mjs";

test("a zero that is slow to go out does not end a newer velocity", async () => {
  setLockdown(undefined);
  const connection = { channel: "rosbridge", publish: async () => {} };
  const drive = (x) => publish(connection, { topic: "/cmd_vel", type: "geometry_msgs/msg/Twist", msg: { linear: { x } } });
  await Promise.all([drive(1), drive(0), drive(2)]);
  assert.equal(activeMotions.size, 1);
  await drive(0);
  assert.equal(activeMotions.size, 0);
});
