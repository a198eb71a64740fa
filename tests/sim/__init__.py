"""Tests of the model. They run in this process, on the engine sim, and need no root."""
