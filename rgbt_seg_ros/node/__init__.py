"""The ROS 2 node and `doctor`: the only code that imports rclpy."""
