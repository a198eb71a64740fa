"""What is built on runs: acceptance, advice, sweeps, export, the course and validation."""
