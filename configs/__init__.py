"""The configs, installed as `prrn_jax.configs`."""
