# A short run for comparing settings on people held out of training.
# `crosscam reproduce pse-1` trains all four combinations of `pose` and `views`.
network: {pose: true, views: true}
held_out: 75
optimiser: orthogonal
batch_size: 32
stages:
  - {steps: 200, learning_rate: 1e-3, augmentation: 0.7}
