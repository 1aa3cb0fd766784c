# Feeds Nav2 from an RGB-D camera.
#
#   ros2 launch rgbt_seg_ros segment.launch.py config:=nav2.yaml \
#       rgb_topic:=/camera/camera/color/image_raw \
#       depth_topic:=/camera/camera/aligned_depth_to_color/image_raw
#
# Nav2's own side is nav2/scan.yaml. docs/integration.md explains both.
/**:
  ros__parameters:
    model: indoor
    backend: tensorrt  # fails to start without a GPU, where auto would take the CPU
