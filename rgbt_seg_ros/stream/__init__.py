"""Two streams of messages to masks, for the node and bag replay alike. No ROS, and no clock."""
