"""PRRN and the atmosphere network, in Flax NNX."""
