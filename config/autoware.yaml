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
    # Autoware deletes lidar points by class. What is not listed goes as unknown, and keeps them.
    autoware_classes:
      # These always keep their points. A fence is not sent as a wall: it may stand across the road.
      - "person: person"
      - "car: vehicle"
      - "bike: bike"
      - "car_stop: obstacle"
      - "guardrail: obstacle"
      - "color_cone: obstacle"
      - "pole: obstacle"
      - "fence: obstacle"
      # Autoware's filter deletes these as it comes.
      - "road: road"
      - "bump: road"
      - "building: building"
      - "vegetation: vegetation"
      # It deletes these if you add them to filter_semantic_label_target.
      - "sidewalk: sidewalk"
      - "curve: curbstone"
      - "sign: traffic_sign"
      - "sky: sky"
    autoware_min_confidence: 0.95
