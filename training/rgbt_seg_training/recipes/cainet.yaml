# CAINet with the paper's modules and losses, trained as `street` is.
network: cainet
backbone: mobilenetv2_100.ra_in1k
modality: thermal
thermal_scale: contrast
options: {scenery: [road, sidewalk, building, vegetation, sky]}
input_size: [640, 480]
crop_size: [448, 320]

max_steps: 14000
stages: {branches: 1, gcm: 1, all: 58}
batch_size: 24
learning_rate: 0.0015
encoder_rate: 0.15
weight_decay: 0.05
average: 0.15
int8_tuning: 0.015
loss: {cross_entropy: 2.0, dice: 2.0, class_balance: 0.4, people: 30}
balance_until: 0.5
augment:
  zoom: [0.65, 1.45]
  roll_degrees: 4
  colour_jitter: 0.4
  rare_class_crops: 0.6
  copy_paste: 0.5
  crowds: 0.45
  other_cameras: 0.16
  harsh_conditions: 0.2
  unknown_objects: 0.08
  made_up_thermal: 0.4
  sensor_dropout: 0.1
  generated_scenes: 0.015
  other_renderings: [thermal_original]
