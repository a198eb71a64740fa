"""What a scenario will do, worked out without a lab."""
