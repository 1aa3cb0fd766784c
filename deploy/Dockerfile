# docker build -f deploy/Dockerfile --build-arg DISTRO=humble -t rgbt_seg_ros .
ARG DISTRO=jazzy
FROM ros:${DISTRO}-ros-base

# `[tensorrt]` for an RTX card.
ARG EXTRAS=""
WORKDIR /ws
COPY package.xml src/rgbt_seg_ros/
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rosdep update --rosdistro "$ROS_DISTRO" \
    && rosdep install --from-paths src --ignore-src --dependency-types exec -y \
    && rm -rf /var/lib/apt/lists/*

COPY . src/rgbt_seg_ros
RUN python3 -m venv --system-site-packages /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --upgrade pip 'setuptools<80' \
    && /opt/venv/bin/pip install --no-cache-dir "./src/rgbt_seg_ros${EXTRAS}" \
    && /ros_entrypoint.sh /opt/venv/bin/python -m colcon build

ENV PATH=/opt/venv/bin:$PATH XDG_CACHE_HOME=/cache
VOLUME /cache
STOPSIGNAL SIGINT
ENTRYPOINT ["/ws/src/rgbt_seg_ros/deploy/in-workspace", "/ws"]
CMD ["ros2", "launch", "rgbt_seg_ros", "segment.launch.py"]
