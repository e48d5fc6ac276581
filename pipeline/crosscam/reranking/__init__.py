"""Re-ranking by shared neighbours (ECN, k-reciprocal) and by patch distances (DPML)."""
