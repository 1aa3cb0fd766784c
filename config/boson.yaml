# A FLIR Boson beside a machine-vision camera, on a vehicle.
#
#   rgbt-seg calibrate BAG --out rig.yaml
#   ros2 launch rgbt_seg_ros segment.launch.py config:=boson.yaml rig:=rig.yaml \
#       rgb_topic:=/camera/image_raw thermal_topic:=/flir_boson/image_raw
#
# Set the Boson to raw 16-bit output, or to white-hot grey.
/**:
  ros__parameters:
    model: street
    backend: tensorrt  # fails to start without a GPU, where auto would take the CPU
    rgb_bit_depth: 16  # 12 for a camera that leaves 12-bit values unscaled in bayer_*16
    time_offset: 0.0  # `rgbt-seg doctor` measures it
    max_age: 0.2
