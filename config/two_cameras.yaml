# Two pairs in one process: colour and thermal ahead, and an RGB-D camera behind.
#
#   ros2 launch rgbt_seg_ros segment.launch.py config:=two_cameras.yaml
#
# They publish under front/segmentation/ and rear/segmentation/. Pairs with the same model share
# one engine. docs/node.md has the rest.
/**:
  ros__parameters:
    cameras: [front, rear]

    # For every pair.
    base_frame: base_link
    ground_height: 0.0

    # For one.
    front:
      model: street
      rgb_topic: /camera/image_raw  # without this, front/rgb/image
      thermal_topic: /flir_boson/image_raw
      bonnet: 0.0  # the share of the image's height that shows the vehicle
    rear:
      model: indoor
      rgb_topic: /rear/camera/color/image_raw
      depth_topic: /rear/camera/aligned_depth_to_color/image_raw
