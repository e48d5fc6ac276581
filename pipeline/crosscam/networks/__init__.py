"""The pose-sensitive networks (Sarfraz et al., CVPR 2018), in torch."""
