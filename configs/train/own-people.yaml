# Adapts the shipped weights to your own people, one directory of crops for each.
start_from: shipped
optimiser: orthogonal
stages:
  - {steps: 100, train: [head], learning_rate: 1e-3}
  - {steps: 600, train: [middle, late, units, head], learning_rate: 3e-4}
