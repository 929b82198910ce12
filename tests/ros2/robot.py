"""A ROS 2 robot that prints one JSON line for everything that it sees.

A goal of `navigate_to_pose` drives for pose.x seconds, and pose.y chooses how it behaves. A
velocity lasts until the next one, as with a driver that has no watchdog. Odometry is accurate.
"""

import argparse
import contextlib
import json
import time

import rclpy
from geometry_msgs.msg import Twist, TwistStamped
from nav2_msgs.action import NavigateToPose
from nav_msgs.msg import Odometry
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.executors import ExternalShutdownException
from rclpy.task import Future
from rosapi_msgs.srv import Topics
from sensor_msgs.msg import BatteryState
from std_msgs.msg import String

OBEY, REFUSE_CANCEL, SLOW_STOP, REJECT, ABORT, SLOW_ACCEPT = range(6)
DRIVING_ACTION = "navigate_to_pose"

parser = argparse.ArgumentParser()
parser.add_argument("--namespace", default="amr")
parser.add_argument("--stamped", action="store_true", help="cmd_vel takes TwistStamped")
parser.add_argument("--rosapi", action="store_true", help="answer /rosapi/topics")
parser.add_argument("--odometry", default="odom", help="its topic; empty for none")
parser.add_argument("--battery", default="battery_state")
parser.add_argument("--action", action="append", default=[], help="one more, which does not drive")
options = parser.parse_args()

goals, velocities = {}, {}
travelled, reported_speed = 0.0, 0.0


def say(event, **fields):
    line = {"at": time.time() * 1000, "event": event, "moving": speed() != 0, **fields}
    print(json.dumps(line), flush=True)


def speed():
    driving = sum(goal["action"] == DRIVING_ACTION for goal in goals.values())
    return 0.5 * driving + sum(velocities.values())


def manner(request):
    return int(request.pose.pose.position.y)


def on_goal(request):
    say("goal_asked", x=request.pose.pose.position.x)
    if manner(request) == SLOW_ACCEPT:
        time.sleep(0.5)
    return GoalResponse.REJECT if manner(request) == REJECT else GoalResponse.ACCEPT


def on_cancel(handle):
    say("cancel_asked", x=handle.request.pose.pose.position.x)
    refuses = manner(handle.request) == REFUSE_CANCEL
    return CancelResponse.REJECT if refuses else CancelResponse.ACCEPT


def serve(action):
    async def execute(handle):
        key, done = bytes(handle.goal_id.uuid), Future()
        x = handle.request.pose.pose.position.x
        ends = time.time() + x
        goals[key] = {"action": action, "handle": handle, "done": done, "ends": ends, "stops": None}
        say("goal_started", action=action, x=x)
        outcome = await done
        del goals[key]
        end = {"canceled": handle.canceled, "aborted": handle.abort, "succeeded": handle.succeed}
        end[outcome]()
        say("goal_" + outcome, action=action, x=x)
        return NavigateToPose.Result(error_code=104 if outcome == "aborted" else 0)

    return ActionServer(
        node, NavigateToPose, action, execute, goal_callback=on_goal, cancel_callback=on_cancel
    )


def end_due_goals():
    now = time.time()
    for goal in goals.values():
        how = manner(goal["handle"].request)
        if goal["handle"].is_cancel_requested and goal["stops"] is None:
            goal["stops"] = now + (3 if how == SLOW_STOP else 0)
        if goal["done"].done():
            continue
        if goal["stops"] is not None and now >= goal["stops"]:
            goal["done"].set_result("canceled")
        elif now >= goal["ends"]:
            goal["done"].set_result("aborted" if how == ABORT else "succeeded")


def on_velocity(topic, message):
    velocities[topic] = getattr(message, "twist", message).linear.x
    say("velocity", topic=topic, x=velocities[topic])


def publish_odometry():
    global travelled, reported_speed
    travelled += speed() * 0.1
    message = Odometry()
    message.header.stamp = node.get_clock().now().to_msg()
    message.header.frame_id = "odom"
    message.pose.pose.position.x = travelled
    message.twist.twist.linear.x = float(speed())
    if speed() != reported_speed:
        reported_speed = speed()
        say("odometry")
    odometry.publish(message)


def on_topics(_, response):
    # The real rosapi node needs ros2cli, which has no wheel.
    for name, types in node.get_topic_names_and_types():
        response.topics.append(name)
        response.types.append(types[0])
    return response


rclpy.init()
node = rclpy.create_node("robot", namespace=options.namespace)
servers = [serve(action) for action in [DRIVING_ACTION, *options.action]]
# AgenticROS rewrites /amr/cmd_vel to /robotamr/cmd_vel.
for namespace in {options.namespace, options.namespace and "robot" + options.namespace}:
    name = f"/{namespace}/cmd_vel".replace("//", "/")
    kind = TwistStamped if options.stamped else Twist
    node.create_subscription(kind, name, lambda message, name=name: on_velocity(name, message), 10)
node.create_subscription(String, "follow_me/cmd", lambda m: say("follow", **json.loads(m.data)), 10)
if options.rosapi:
    node.create_service(Topics, "/rosapi/topics", on_topics)
if options.odometry:
    odometry = node.create_publisher(Odometry, options.odometry, 10)
    node.create_timer(0.1, publish_odometry)
battery = node.create_publisher(BatteryState, options.battery, 10)
node.create_timer(1, lambda: battery.publish(BatteryState(percentage=0.42)))
node.create_timer(0.02, end_due_goals)
say("ready")
with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
