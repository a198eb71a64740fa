"""The fabric, the jobs and the plan: what a scenario will do, worked out without running it."""
