"""A ROS 2 node that latches a walled map, as a map server does, and has a camera that sees red."""

import contextlib
import struct
import zlib

import rclpy
from nav_msgs.msg import OccupancyGrid
from rclpy.executors import ExternalShutdownException
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage

WIDTH, HEIGHT = 400, 240


def walls():
    grid = OccupancyGrid()
    grid.header.frame_id = "map"
    grid.info.resolution, grid.info.width, grid.info.height = 0.025, WIDTH, HEIGHT
    grid.info.origin.position.x, grid.info.origin.position.y = -2.0, -3.0
    grid.data = [
        100 if row in (0, HEIGHT - 1) or column in (0, WIDTH - 1) else 0
        for row in range(HEIGHT)
        for column in range(WIDTH)
    ]
    return grid


def red_png(width, height):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + b"\xff\0\0" * width) * height))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


rclpy.init()
node = rclpy.create_node("scenery")
latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_publisher(OccupancyGrid, "/map", latched).publish(walls())
camera = node.create_publisher(CompressedImage, "/amr/camera/compressed", 1)
frame = CompressedImage(format="png", data=red_png(64, 48))
node.create_timer(0.2, lambda: camera.publish(frame))
print('{"event": "ready"}', flush=True)
with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
