"""What the networks share: layers and the training loop."""
