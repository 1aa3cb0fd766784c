# Feeds Autoware's segmentation_pointcloud_fusion from segmentation/autoware_mask.
#
#   ros2 launch rgbt_seg_ros segment.launch.py config:=autoware.yaml rig:=rig.yaml \
#       rgb_topic:=/sensing/camera/camera0/image_rect_color thermal_topic:=/flir_boson/image_raw
#
# Autoware expects the rectified image, so calibrate the rig on that topic too.
/**:
  ros__parameters:
    model: street
    backend: tensorrt  # fails to start without a GPU, where auto would take the CPU
    # Autoware deletes lidar points by class. These classes keep theirs; the rest go as unknown.
    autoware_classes:
      - "person: person"
      - "car: vehicle"
      - "bike: bike"
      - "car_stop: obstacle"
      - "guardrail: obstacle"
      - "color_cone: obstacle"
    autoware_min_confidence: 0.9
