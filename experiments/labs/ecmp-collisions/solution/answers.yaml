no_collision: 22%
