"""Another ROS node, of which reins and AgenticROS know nothing.

Each line of its input is a JSON order: {"goal": ACTION, "x", "y"}, {"cancel": ACTION}, or
{"drive": TOPIC, "x", "stamped", "every"}, where `every` repeats the velocity that many seconds
apart. It prints a line once it has carried one out, with the time at which it began.
"""

import functools
import json
import sys
import threading
import time

import rclpy
from action_msgs.srv import CancelGoal
from geometry_msgs.msg import Twist, TwistStamped
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient

rclpy.init()
node = rclpy.create_node("other")
threading.Thread(target=rclpy.spin, args=[node], daemon=True).start()


def matched(is_ready):
    while not is_ready():
        time.sleep(0.02)
    # ROS reports only this side's match, and the other side drops messages until it has matched.
    time.sleep(0.5)


@functools.cache
def goal_client(action):
    client = ActionClient(node, NavigateToPose, action)
    matched(client.server_is_ready)
    return client


@functools.cache
def cancel_client(action):
    client = node.create_client(CancelGoal, action + "/_action/cancel_goal")
    matched(client.service_is_ready)
    return client


@functools.cache
def publisher(topic, kind):
    created = node.create_publisher(kind, topic, 10)
    matched(created.get_subscription_count)
    return created


def carry_out(order):
    if "goal" in order:
        goal = NavigateToPose.Goal()
        goal.pose.pose.position.x, goal.pose.pose.position.y = float(order["x"]), float(order["y"])
        goal_client(order["goal"]).send_goal_async(goal)
    elif "cancel" in order:
        cancel_client(order["cancel"]).call_async(CancelGoal.Request())
    else:
        twist = Twist()
        twist.linear.x = float(order["x"])
        message = TwistStamped(twist=twist) if order.get("stamped") else twist
        publish = functools.partial(publisher(order["drive"], type(message)).publish, message)
        publish()
        if "every" in order:
            node.create_timer(order["every"], publish)


for line in sys.stdin:
    order, at = json.loads(line), time.time() * 1000
    carry_out(order)
    print(json.dumps({"done": True, "at": at}), flush=True)
