# The shipped RGB-depth model.
network: realtime
backbone: mobilenetv3_large_100.ra_in1k
modality: depth
options: {widths: [48, 64, 96, 96]}
freeze_stems: auto
input_size: [384, 288]
crop_size: [352, 256]

max_steps: 9000
batch_size: 8
learning_rate: 0.002
encoder_rate: 0.4
weight_decay: 0.05
average: 0.05
int8_tuning: 0.03
loss: {dice: 0.5, class_balance: 0.4}
augment:
  zoom: [0.8, 1.6]
  roll_degrees: 5
  colour_jitter: 0.35
  rare_class_crops: 0.5
  other_cameras: 0.3
  harsh_conditions: 0.35
  copy_paste: 0.2
  sensor_dropout: 0.05
