oversubscription:   # of a leaf: write 2 for 2:1
