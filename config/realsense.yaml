# An Intel RealSense indoors, with the driver's depth aligned to colour.
#
#   ros2 launch realsense2_camera rs_launch.py align_depth.enable:=true
#   ros2 launch rgbt_seg_ros segment.launch.py config:=realsense.yaml \
#       rgb_topic:=/camera/camera/color/image_raw \
#       depth_topic:=/camera/camera/aligned_depth_to_color/image_raw
#
# The unaligned /camera/camera/depth/image_rect_raw works too, through CameraInfo and TF.
/**:
  ros__parameters:
    model: indoor
    backend: auto
