# The node's defaults. Copy this file, change it, and pass it as config:=FILE.
# docs/node.md describes every parameter. Times are in seconds.
/**:
  ros__parameters:
    # cameras: [front, rear]  # several pairs: see two_cameras.yaml
    # rgb_topic: /camera/image_raw
    # thermal_topic: /boson/image_raw
    # depth_topic: /camera/depth/image_rect_raw

    # model: street  # or indoor, which a depth topic selects, or a model file
    backend: auto  # or tensorrt, openvino, onnxruntime
    precision: auto
    threads: 0

    rig: ""  # otherwise from CameraInfo and TF, or else from the images
    aligned: false
    # roi: [0, 120, 1920, 840]  # x, y, width, height
    rgb_bit_depth: 16  # a camera that fills 10, 12 or 14 is noticed
    rgb_transport: auto  # or raw, compressed
    aux_transport: auto

    sync: nearest  # or approximate, exact
    slop: 0.05
    time_offset: 0.0  # added to thermal or depth stamps
    max_age: 0.2
    skip_repeats: true  # use_sim_time turns it off
    steady_masks: true  # false makes each mask depend on its own frame alone

    base_frame: base_link
    ground_height: 0.0  # metres: the ground's z in base_frame
    # drivable: [road, bump]
    bonnet: 0.0  # the share of the image's height that shows the vehicle

    jpeg_quality: 80
    # autoware_classes: ["car_stop: obstacle"]
    autoware_min_confidence: 0.9
    inference_timeout: 10.0
    autostart: true
    # use_sim_time: true  # for a simulator
