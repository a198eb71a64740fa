"""RoCEv2 queue pairs and their congestion control."""
