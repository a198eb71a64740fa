"""A private Open vSwitch, and the process of the controller that programs it."""
