"""What the shipped apps decide, with no switch and no os-ken. Both engines run it."""
