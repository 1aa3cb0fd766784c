# CAINet on PST900. The paper gives the optimiser, rate, batch, losses and order of stages;
# the authors' code gives the decays, epochs and augmentation. docs/networks.md lists our choices.
network: cainet
backbone: mobilenetv2_100.ra_in1k
modality: thermal
input_size: [1280, 720]
crop_size: [640, 480]
epochs: 300
stages: {branches: 50, gcm: 50, all: 200}
batch_size: 8
optimizer: adam
learning_rate: 5.0e-4
weight_decay: 5.0e-4
decay_power: 0.9
warmup: 0
patience: 20
loss: {cross_entropy: 1, class_balance: 1}
augment: {zoom: [0.5, 2.0], flip: 0.5, colour_jitter: 1}
