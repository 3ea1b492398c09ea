"""Training: settings, losses, the step, the loop and checkpoints."""
