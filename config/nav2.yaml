# Feeds Nav2's semantic_segmentation_layer from an RGB-D camera. Needs vision_msgs.
#
#   ros2 launch rgbt_seg_ros segment.launch.py config:=nav2.yaml \
#       rgb_topic:=/camera/camera/color/image_raw \
#       depth_topic:=/camera/camera/aligned_depth_to_color/image_raw
#
# docs/integration.md has the costmap's side.
/**:
  ros__parameters:
    model: indoor
    backend: tensorrt  # fails to start without a GPU, where auto would take the CPU
