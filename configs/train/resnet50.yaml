# The paper's ResNet-50, trained in its stages (section 3.3). For a GPU.
# `crosscam reproduce pse-1` switches `pose` and `views` for the paper's baseline, views-only and pose-only rows.
network: {architecture: resnet50, height: 224, width: 224, pose: true, views: true}
stages:
  - {steps: 500, train: [view], learning_rate: 3e-4}
  - {steps: 1000, train: [input, head], learning_rate: 1e-3}
  - {steps: 1000, train: [units, head], learning_rate: 3e-4}
  - {steps: 10000, learning_rate: 3e-4}
