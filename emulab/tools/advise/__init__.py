"""The advisor: what holds a design back, which remedies fit, and how they rank."""
