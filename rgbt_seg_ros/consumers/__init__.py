"""A mask in the forms that other software wants. No ROS."""
