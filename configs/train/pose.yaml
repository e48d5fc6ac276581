# The pose network: crosscam train pose MARKET --joints joints.npz --recipe configs/train/pose.yaml --out runs/pose
# Use the result with `pose_from:` in an embedder's recipe.
stages:
  - {steps: 2000, learning_rate: 4e-3, decay_share: 0.9}
