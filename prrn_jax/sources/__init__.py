"""What fills the slots of a training batch, and the mixture of several such sources."""
