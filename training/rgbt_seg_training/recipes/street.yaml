# The shipped RGB-thermal model.
network: realtime
backbone: mobilenetv4_conv_small.e2400_r224_in1k
modality: thermal
thermal_scale: contrast
freeze_stems: auto
stem_filters: [24, 16]
input_size: [640, 480]
crop_size: [320, 256]

max_steps: 19000
batch_size: 8
learning_rate: 0.002
encoder_rate: 0.06
weight_decay: 0.05
average: 0.05
loss: {dice: 1.0, class_balance: 0.4, people: 15}
balance_until: 0.6
augment:
  zoom: [0.6, 1.5]
  roll_degrees: 4
  colour_jitter: 0.4
  rare_class_crops: 0.6
  copy_paste: 0.35
  crowds: 0.6
  other_cameras: 0.2
  harsh_conditions: 0.25
  unknown_objects: 0.12
  made_up_thermal: 0.4
  sensor_dropout: 0.13
  generated_scenes: 0.015
  other_renderings: [thermal_original]
