"""Exercises: their files, a student's work, and how it is judged and graded."""
