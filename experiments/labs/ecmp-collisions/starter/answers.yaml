no_collision:   # the chance that a hash sends a leaf's three flows to three different spines
