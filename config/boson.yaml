# A FLIR Boson beside a machine-vision camera, on a vehicle.
#
#   ros2 launch rgbt_seg_ros segment.launch.py config:=boson.yaml \
#       rgb_topic:=/camera/image_raw thermal_topic:=/flir_boson/image_raw
#
# The Boson's driver publishes no calibration, so the node finds the rig from the first seconds of
# driving. Set the Boson to raw 16-bit output, or to white-hot grey.
/**:
  ros__parameters:
    model: street
    backend: tensorrt  # fails to start without a GPU, where auto would take the CPU
    time_offset: 0.0  # `rgbt-seg doctor` measures it
    max_age: 0.2
