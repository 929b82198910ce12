# shellcheck shell=bash
# Sets up ROS 2 from the folder that install.sh filled. Source it with ROS2_FOLDER set.
: "${ROS2_FOLDER:?set ROS2_FOLDER to the folder that install.sh filled}"
site=$(echo "$ROS2_FOLDER"/venv/lib/python3.*/site-packages)
export PATH="$ROS2_FOLDER/venv/bin:$PATH"
export AMENT_PREFIX_PATH="$ROS2_FOLDER/venv" CMAKE_PREFIX_PATH="$ROS2_FOLDER/venv"
LD_LIBRARY_PATH="$ROS2_FOLDER/venv/lib$(printf ':%s' "$site"/ros_*.libs)"
# Without the second variable, the wheels restart every Python process to set the first.
export LD_LIBRARY_PATH _ROS_WHEELS_BOOTSTRAP_COMPLETE=1
export ROS_DISTRO=jazzy ROS_VERSION=2 ROS_PYTHON_VERSION=3 RMW_IMPLEMENTATION=rmw_fastrtps_cpp
export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST ROS_LOG_DIR="$ROS2_FOLDER/log" ROS_HOME="$ROS2_FOLDER/log"
export NODE_PATH="$ROS2_FOLDER/dds/node_modules"
# The wheels' libraries use Python's symbols, so any other program must preload this.
LIBPYTHON=$(python -c 'from sysconfig import get_config_var as v; print(v("LIBDIR") + "/" + v("INSTSONAME"))')
export LIBPYTHON
