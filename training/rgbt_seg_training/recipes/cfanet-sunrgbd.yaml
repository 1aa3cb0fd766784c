# CFANet on SUN RGB-D, as in the paper's section 4.2. docs/networks.md lists our choices.
network: cfanet
backbone: resnet50.tv_in1k
modality: depth
input_size: [640, 480]
epochs: 200
batch_size: 4
optimizer: sgd
learning_rate: 0.009
weight_decay: 4.0e-4
decay_power: 0.9
warmup: 0
loss: {cross_entropy: 1}
augment: {zoom: [0.75, 1.5], flip: 0.5, colour_jitter: 1}
