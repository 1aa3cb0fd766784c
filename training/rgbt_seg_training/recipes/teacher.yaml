# A head on a frozen DINOv2, which labels frames for other networks. For depth, pass modality=depth.
network: teacher
backbone: vit_base_patch14_dinov2.lvd142m
modality: thermal
thermal_scale: contrast
options:
  scenery: [unlabeled, road, sidewalk, building, vegetation, sky, pole, sign, fence]
input_size: [640, 480]
crop_size: [320, 256]

max_steps: 1400
batch_size: 8
learning_rate: 0.003
weight_decay: 0.05
average: 0.1
loss: {dice: 0.5, people: 6}
teacher: self
augment:
  rare_class_crops: 0.5
  sensor_dropout: 0.25
